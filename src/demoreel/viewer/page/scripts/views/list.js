// Draws the episode list. The server filters and sorts, and only the rows in sight exist.

import { getJson, oneAtATime } from "../api.js";
import { $, clamp, div, element, span } from "../dom.js";
import { state, update, watch } from "../state.js";
import { cellText, counted, facts, grouped } from "../words.js";
import { sortColumn } from "./filters.js";
import { badges, episodeLink, highlight } from "./rows.js";
import { wantThumbnails } from "./thumbnails.js";

const ROW = 52;
const SPARE_ROWS = 12;
// Browsers limit an element's height. Past this, the scroll bar moves faster than the rows.
const TALLEST_EXTENT = 8e6;
const MILLISECONDS_A_POLL = 300;

let page = { total: 0, offset: 0, rows: [] };
let made = new Map();
let poll = 0;

function scale() {
  const [whole, inSight] = [page.total * ROW, $("list").clientHeight];
  return whole > TALLEST_EXTENT ? (whole - inSight) / (TALLEST_EXTENT - inSight) : 1;
}

const topRow = () => ($("list").scrollTop * scale()) / ROW;

const refresh = oneAtATime(
  async () => {
    if (!state.dataset) return;
    clearTimeout(poll);
    const { query } = state;
    const offset = Math.max(0, Math.floor(topRow()) - SPARE_ROWS);
    const count = Math.ceil($("list").clientHeight / ROW) + 2 * SPARE_ROWS;
    const reply = await getJson("episodes", { ...query, offset, count });
    if (query !== state.query) return;
    page = reply;
    update({ queryError: null });
    draw();
    if (page.rows.some((row) => !row.known)) refresh();
    else if (page.unread) poll = setTimeout(refresh, MILLISECONDS_A_POLL);
  },
  (error) => {
    if (state.offline) return;
    page = { total: 0, offset: 0, rows: [] };
    update({ queryError: error.message });
    draw();
  },
);

async function scrollTo(number) {
  const at = page.rows.findIndex((row) => row.number === number);
  let offset = page.offset + at;
  if (at < 0) {
    const reply = await getJson("episodes", { ...state.query, near: number, count: 0 });
    if (number !== state.episode?.number) return;
    [offset, page.total] = [reply.offset, reply.total];
    draw(); // The list must have its height before it can scroll.
  }
  const [top, inSight] = [topRow(), $("list").clientHeight / ROW];
  const far = offset < top - 2 || offset > top + inSight + 1;
  const wanted = far ? offset - inSight / 2 : clamp(top, offset + 2 - inSight, offset);
  if (wanted !== top) $("list").scrollTop = (wanted * ROW) / scale();
}

function draw() {
  const { total, offset, rows, unread } = page;
  $("list-extent").style.height = `${Math.min(total * ROW, TALLEST_EXTENT)}px`;
  $("list-rows").style.top = `${$("list").scrollTop + (offset - topRow()) * ROW}px`;

  // A row that has not changed stays in the page, so that a click on it is not lost.
  const keys = rows.map((row) => JSON.stringify([row, state.query]));
  made = new Map(keys.map((key, at) => [key, made.get(key) ?? rowLink(rows[at])]));
  const [links, shown] = [[...made.values()], $("list-rows").children];
  for (const link of [...shown]) if (!links.includes(link)) link.remove();
  links.forEach((link, at) => link === shown[at] || $("list-rows").insertBefore(link, shown[at]));
  highlight($("list-rows"));

  const top = Math.max(0, Math.floor(topRow()) - offset);
  const holders = links.map((link, at) => [rows[at].number, link.firstChild]);
  wantThumbnails("list", [...holders.slice(top), ...holders.slice(0, top)]);

  const { episodes } = state.dataset;
  $("list-status").textContent = facts(
    total < episodes && !state.queryError && `${grouped(total)} of ${counted(episodes, "episode")}`,
    unread && `reading, ${Math.floor(100 * (1 - unread / episodes))}% done`,
  );
}

/** Beside its number, a row shows the value that the list is sorted by. */
function rowLink(row) {
  const { length, task, error, [sortColumn()]: sorted } = row.values;
  const byLength = ["episode", "length", "task"].includes(sortColumn());
  const value = byLength ? length !== null && counted(length, "step") : cellText(sorted);
  const heading = div(
    "heading",
    element("strong", {}, `${row.number}`),
    ...badges(row),
    span("value faint", value),
  );
  const words = div(
    "words",
    heading,
    div(`task ${error ? "error" : "faint"}`, error ? "Cannot be read" : task),
  );
  words.title = error ?? task ?? "";
  return episodeLink("row", row, span("image"), words);
}

$("list").style.setProperty("--row", `${ROW}px`);
$("list").addEventListener("scroll", () => {
  draw();
  refresh();
});
new ResizeObserver(refresh).observe($("list"));

watch(["query"], () => ($("list").scrollTop = 0));
watch(["query", "status", "offline"], refresh);
watch(["opening", "episode", "selection"], () => highlight($("list-rows")));
watch(["episode"], ({ episode }) => {
  if (!episode) return;
  // `refresh` reports a query that cannot be answered.
  scrollTo(episode.number).catch(() => {});
  if (page.rows.some((row) => row.number === episode.number && row.values.error)) refresh();
});
