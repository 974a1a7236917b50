// The exact values of the step on show, and what is known of the episode.

import { getJson } from "./api.js";
import { $, definition, element, report, span } from "./dom.js";

const MOST_VALUES_OPEN = 32;
const MILLISECONDS_WHILE_PLAYING = 120;

export class Inspector {
  #current = null;
  #opened = new Map();

  constructor(player) {
    this.player = player;
    player.on("step", () => this.#refresh());
    $("toggle-inspector").onclick = () => this.toggle();
    if (innerWidth < 1100) this.toggle();
  }

  toggle() {
    $("inspector").hidden = !$("inspector").hidden;
    $("toggle-inspector").setAttribute("aria-pressed", !$("inspector").hidden);
    this.#refresh();
  }

  show(episode, signal) {
    this.#current = { number: episode.number, signal, step: null, busy: false };
    const about = [...(episode.file ? [["file", episode.file]] : []), ...episode.attributes];
    const short = (name) => name.replace(/^episode_metadata\//, "");
    const rows = about.map(([name, value]) => definition(short(name), value));
    $("attributes").replaceChildren(...rows);
    $("values-heading").textContent = episode.length ? "Step" : "";
    $("values").replaceChildren();
  }

  async #refresh() {
    const current = this.#current;
    if (!current || current.busy || $("inspector").hidden) return;
    current.busy = true;
    try {
      while (!current.signal.aborted && ![null, current.step].includes(this.player.step)) {
        const { step } = this.player;
        const fields = await getJson(`episodes/${current.number}/values`, { step }, current.signal);
        current.step = step;
        $("values-heading").textContent = `Step ${step}`;
        $("values").replaceChildren(...fields.map((field) => this.#field(field)));
        if (this.player.playing) await new Promise((go) => setTimeout(go, MILLISECONDS_WHILE_PLAYING));
      }
    } catch (error) {
      report(error);
    }
    current.busy = false;
  }

  #field({ field, type, shape, size, unit, role, names, values, error }) {
    if (error || size === 1) {
      const className = error ? "error" : type === "string" ? "" : "number";
      const row = definition(field, error ?? values[0], className);
      return element("dl", { title: [type, unit].join(" ") }, row);
    }
    const rows = values.map((value, at) => definition(names?.[at] ?? `${at}`, value, "number"));
    if (size > values.length) rows.push(definition("…", `${size - values.length} more`));
    const className = ["state", "action"].includes(role) ? role : "";
    const name = element("strong", { className, title: field }, field);
    const summary = element("summary", {}, name, span("faint", [shape, type, unit].join(" ")));
    const open = this.#opened.get(field) ?? size <= MOST_VALUES_OPEN;
    const details = element("details", { open }, summary, element("dl", {}, ...rows));
    summary.onclick = () => this.#opened.set(field, !details.open);
    return details;
  }
}
