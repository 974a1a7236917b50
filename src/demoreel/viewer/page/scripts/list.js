// The episode list. The server searches and sorts, and only the rows in sight exist.

import { getJson } from "./api.js";
import { $, clamp, counted, element, grouped, report, span } from "./dom.js";
import { Thumbnails } from "./thumbnails.js";

const ROW = 50;
const SPARE_ROWS = 12;
// Browsers limit an element's height. Past this, the scroll bar moves faster than the rows.
const TALLEST_EXTENT = 8e6;
const MILLISECONDS_A_POLL = 300;

export class EpisodeList {
  thumbnails = new Thumbnails();
  #page = { total: 0, offset: 0, rows: [] };
  #made = new Map();
  #selected = null;
  #stale = false;
  #loading = false;
  #poll = 0;

  constructor(dataset) {
    this.dataset = dataset;
    this.#page.total = dataset.episodes;
    if (dataset.hasFindings) $("show").append(new Option("With findings", "findings"));
    for (const [name, count] of Object.entries(dataset.splits)) {
      $("show").append(new Option(`${name} (${grouped(count)})`, `split:${name}`));
    }
    for (const id of ["search", "show", "order"]) {
      $(id).addEventListener("input", () => {
        $("list").scrollTop = 0;
        this.refresh();
      });
    }
    $("list").style.setProperty("--row", `${ROW}px`);
    $("list").addEventListener("scroll", () => {
      this.#draw();
      this.refresh();
    });
    new ResizeObserver(() => this.refresh()).observe($("list"));
  }

  /** Highlights an episode, and scrolls it into sight. */
  async select(number) {
    this.#selected = number;
    this.#highlight();
    const { offset } = await this.#ask({ near: number, count: 0 });
    if (number !== this.#selected) return;
    this.#draw(); // The list must have its height before it can scroll.
    const [top, inSight] = [this.#topRow(), $("list").clientHeight / ROW];
    const far = offset < top - 2 || offset > top + inSight + 1;
    const wanted = far ? offset - inSight / 2 : clamp(top, offset + 1 - inSight, offset);
    if (wanted !== top) $("list").scrollTop = (wanted * ROW) / this.#scale();
  }

  /** The number of the episode so many rows from this one, if there is one. */
  async neighbour(number, rows) {
    return (await this.#ask({ near: number, offset: rows, count: 1 })).rows[0]?.number;
  }

  /** One request at a time, and the last always reflects the latest state. */
  async refresh() {
    this.#stale = true;
    if (this.#loading) return;
    this.#loading = true;
    clearTimeout(this.#poll);
    try {
      while (this.#stale) {
        this.#stale = false;
        const offset = Math.max(0, Math.floor(this.#topRow()) - SPARE_ROWS);
        const count = Math.ceil($("list").clientHeight / ROW) + 2 * SPARE_ROWS;
        this.#page = await this.#ask({ offset, count });
        this.#draw();
        this.#stale ||= this.#page.rows.some((row) => !row.known);
      }
      if (this.#page.unread) this.#poll = setTimeout(() => this.refresh(), MILLISECONDS_A_POLL);
    } catch (error) {
      report(error);
    }
    this.#loading = false;
  }

  #ask(parameters) {
    const query = { search: $("search").value, show: $("show").value, order: $("order").value };
    return getJson("episodes", { ...query, ...parameters });
  }

  #scale() {
    const [whole, inSight] = [this.#page.total * ROW, $("list").clientHeight];
    return whole > TALLEST_EXTENT ? (whole - inSight) / (TALLEST_EXTENT - inSight) : 1;
  }

  #topRow() {
    return ($("list").scrollTop * this.#scale()) / ROW;
  }

  #draw() {
    const { total, offset, rows, unread } = this.#page;
    $("list-extent").style.height = `${Math.min(total * ROW, TALLEST_EXTENT)}px`;
    $("list-rows").style.top = `${$("list").scrollTop + (offset - this.#topRow()) * ROW}px`;

    // A row that has not changed keeps its element, so that a click on it is not lost.
    const keys = rows.map((row) => JSON.stringify(row));
    this.#made = new Map(keys.map((key, at) => [key, this.#made.get(key) ?? this.#row(rows[at])]));
    const links = [...this.#made.values()];
    const shown = $("list-rows").children;
    if (links.length !== shown.length || links.some((link, at) => link !== shown[at])) {
      $("list-rows").replaceChildren(...links);
    }
    this.#highlight();

    const top = Math.max(0, Math.floor(this.#topRow()) - offset);
    const holders = links.map((link, at) => [rows[at].number, link.firstChild]);
    this.thumbnails.fill([...holders.slice(top), ...holders.slice(0, top)]);

    const { episodes } = this.dataset;
    $("list-status").textContent = [
      total < episodes && `${grouped(total)} of ${counted(episodes, "episode")}`,
      unread && `reading, ${Math.floor(100 * (1 - unread / episodes))}% done`,
    ].filter(Boolean).join(" · ");
  }

  #highlight() {
    for (const link of $("list-rows").children) {
      link.setAttribute("aria-current", link.hash === `#episode=${this.#selected}`);
    }
  }

  #row({ number, length, instruction, error, dropped, trimmed, findings, severity }) {
    const heading = element(
      "div",
      { className: "heading" },
      element("strong", {}, `${number}`),
      dropped && span("chip error", "dropped"),
      trimmed && !dropped && span("chip trimmed", "trimmed"),
      severity && span(`chip ${severity}`, `⚑ ${findings}`),
      length !== null && span("length faint", counted(length, "step")),
    );
    const className = `task ${error ? "error" : "faint"}`;
    const task = element("div", { className }, error ? "Cannot be read" : instruction);
    const words = element("div", { className: "words", title: error ?? instruction }, heading, task);
    const link = { className: dropped ? "row dropped" : "row", href: `#episode=${number}` };
    return element("a", link, span("picture"), words);
  }
}
