// Shows the overview's episodes a page at a time, as thumbnails or as a table of every column.

import { getJson, oneAtATime } from "../api.js";
import { $, button, div, element, released, roving, span } from "../dom.js";
import { changeQuery } from "../navigation.js";
import { enqueue } from "../queue.js";
import { state, watch } from "../state.js";
import { cellText, counted, grouped } from "../words.js";
import { isFalling, sortColumn } from "./filters.js";
import { badges, episodeLink, highlight } from "./rows.js";
import { playOnHover, wantThumbnails } from "./thumbnails.js";

const PAGE = 60;
const MILLISECONDS_A_POLL = 500;
const FIRST = ["task", "length", "score", "flags", "findings", "success"];
const IN_BADGES = ["episode", "reviewed", "dropped", "trimmed", "proposed"];

let offset = 0;
let asTable = null;
let drawn = "";
let poll = 0;

function cards(rows) {
  const holders = rows.map(({ number }) => [number, span("image")]);
  const card = (row, at) => {
    const { length, task, error } = row.values;
    const steps = span("value faint", length !== null && counted(length, "step"));
    const heading = div("heading", element("strong", {}, `${row.number}`), ...badges(row), steps);
    const words = div(`task ${error ? "error" : "faint"}`, error ? "Cannot be read" : task);
    const link = episodeLink("card", row, holders[at][1], heading, words);
    link.title = error ?? task ?? "";
    playOnHover(link, holders[at][1], row.number);
    return link;
  };
  wantThumbnails("grid", holders);
  return roving(div("cards", ...rows.map(card)));
}

function table(rows) {
  const { columns } = state.status;
  const ordered = new Set([...FIRST, ...Object.keys(columns)]);
  const names = [...ordered].filter((name) => name in columns && !IN_BADGES.includes(name));
  const heading = (name) => {
    const sorted = name === sortColumn();
    const sort = () =>
      enqueue(() => changeQuery({ sort: sorted && !isFalling() ? `-${name}` : name }));
    const arrow = sorted && (isFalling() ? " ↓" : " ↑");
    return element(
      "th",
      { className: columns[name] },
      button("", "Sort by this column", sort, name, arrow),
    );
  };
  const line = (row) => {
    const link = episodeLink(
      "heading",
      row,
      element("strong", {}, `${row.number}`),
      ...badges(row),
    );
    const cell = (name, text = cellText(row.values[name])) =>
      element("td", { className: columns[name], title: text }, text);
    return element("tr", {}, element("td", {}, link), ...names.map((name) => cell(name)));
  };
  wantThumbnails("grid", []);
  const head = roving(
    element("thead", {}, element("tr", {}, ...["episode", ...names].map(heading))),
  );
  return div("table", element("table", {}, head, roving(element("tbody", {}, ...rows.map(line)))));
}

const refresh = oneAtATime(
  async () => {
    clearTimeout(poll);
    if (state.episode || state.opening !== null) return wantThumbnails("grid", []);
    const wide = (asTable ??= !state.dataset.hasCameras);
    const { total, rows, unread } = await getJson("episodes", {
      ...state.query,
      offset,
      count: PAGE,
      ...(wide && { wide }),
    });
    await released($("grid"));
    if (offset && offset >= total) return turnTo(0);
    const end = offset + rows.length;
    $("grid-place").textContent = total
      ? `${grouped(offset + 1)}–${grouped(end)} of ${grouped(total)}`
      : "None matches";
    [$("grid-back").disabled, $("grid-on").disabled] = [!offset, end >= total];
    [$("as-cards").ariaPressed, $("as-table").ariaPressed] = [!wide, wide];
    if (unread || rows.some((row) => !row.known)) poll = setTimeout(refresh, MILLISECONDS_A_POLL);
    const key = JSON.stringify([rows, state.query, wide && state.status.columns]);
    if (key !== drawn) draw((wide ? table : cards)(rows));
    drawn = key;
  },
  () => {}, // The list and the banner report a wrong query and a server that is gone.
);

function draw(content) {
  const controls = () => [...$("grid").querySelectorAll("a, button")];
  const [focused, scrolled] = [
    controls().indexOf(document.activeElement),
    $("grid").firstChild?.scrollLeft,
  ];
  $("grid").replaceChildren(content);
  content.scrollLeft = scrolled;
  controls()[focused]?.focus({ preventScroll: true });
  highlight($("grid"));
}

function turnTo(first) {
  offset = first;
  refresh();
}

$("grid-back").onclick = () => turnTo(Math.max(0, offset - PAGE));
$("grid-on").onclick = () => turnTo(offset + PAGE);
for (const id of ["as-cards", "as-table"]) {
  $(id).onclick = () => {
    asTable = id === "as-table";
    refresh();
  };
}
watch(["query"], () => (offset = 0));
watch(["episode"], () => (drawn = ""));
watch(["episode", "opening", "query", "status"], () => setTimeout(refresh));
watch(["selection"], () => highlight($("grid")));
