// The panels of curves, which share the cursor and the zoom.

import { drawChart, lanesOf, limitsOf } from "./chart.js";
import { $, brief, clamp, colour, element, onDrag, span } from "./dom.js";

const NARROWEST_PANEL = 230;
const [LOWEST_CHART, TALLEST_CHART] = [58, 150];
const AROUND_CHART = 34;
const AROUND_PANELS = 66;
const COLOURS = ["state", "action", "other", "line", "surface", "bad"];
const FEWEST_STEPS_ZOOMED = 8;
const GROUP_TITLES = ["State and action", "Other fields"];

export class Plots {
  #panels = [];
  #window = [0, 0];
  #kept = [];
  #open = [true, false];
  #firstGroupSize = 0;
  #stale = false;
  #scheduled = false;

  constructor(player) {
    this.player = player;
    player.on("step", () => this.#moveCursor());
    new ResizeObserver(() => this.#draw()).observe($("plots"));
    matchMedia("(prefers-color-scheme: light)").addEventListener("change", () => this.#draw());
  }

  /** `buffer` holds every curve of the episode's groups in turn. */
  show(episode, buffer) {
    const { length, groups, undrawn } = episode;
    groups.flat().flatMap((panel) => panel.curves).forEach((curve, index) => {
      curve.values = new Float64Array(buffer, index * length * 8, length);
    });
    this.#panels = [];
    this.#window = [0, length - 1];
    this.#kept = episode.keep;
    this.#firstGroupSize = groups[0].length || groups[1].length;
    if (!groups[0].length && groups[1].length) this.#open[1] = true;
    $("plots").replaceChildren(...groups.flatMap((g, at) => (g.length ? this.#group(g, at) : [])));
    if (undrawn.length) {
      const text = `Too many values to draw: ${undrawn.join(", ")}`;
      const holder = (groups[1].length && $("plots").lastChild) || $("plots");
      holder.append(element("p", { className: "faint" }, text));
    }
    this.#draw();
  }

  showKept(ranges) {
    this.#kept = ranges;
    this.#draw();
  }

  #group(panels, index) {
    const title = element("strong", {}, GROUP_TITLES[index]);
    const grid = element("div", { className: "panels" }, ...panels.map((p) => this.#panel(p)));
    const summary = element("summary", {}, title, ...legend(panels));
    const group = element("details", { open: this.#open[index] }, summary, grid);
    group.addEventListener("toggle", () => {
      if (group.open === this.#open[index]) return;
      this.#open[index] = group.open;
      this.#draw();
    });
    return group;
  }

  #panel(panel) {
    const outputs = panel.curves.map(({ role, field, label }) =>
      element("output", { className: role, title: `${field}: ${label}`, ariaLive: "off" }));
    const canvas = element("canvas");
    const chart = element("div", { className: "chart" }, canvas, span("cursor"));
    onDrag(chart, (across) => this.player.seek(this.#stepAt(across)));
    chart.addEventListener("wheel", (event) => this.#zoom(event, chart), { passive: false });
    chart.addEventListener("dblclick", () => this.#setWindow(0, Infinity));
    const axis = element("div", { className: "axis" });
    this.#panels.push({ panel, canvas, axis, outputs });
    const heading = element("h4", { title: panel.title }, panel.title);
    return element("div", { className: "panel" }, element("header", {}, heading, ...outputs), axis, chart);
  }

  #stepAt(across) {
    const [first, last] = this.#window;
    return first + across * (last - first);
  }

  #zoom(event, chart) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, width } = chart.getBoundingClientRect();
    const across = (event.clientX - left) / width;
    const before = this.#window[1] - this.#window[0];
    const scaled = before * Math.exp(clamp(event.deltaY, -30, 30) / 100);
    const steps = Math.max(FEWEST_STEPS_ZOOMED, (event.deltaY > 0 ? Math.ceil : Math.floor)(scaled));
    this.#setWindow(Math.round(this.#stepAt(across) - across * steps), steps);
  }

  #setWindow(first, steps) {
    steps = Math.min(steps, this.player.length - 1);
    first = clamp(first, 0, this.player.length - 1 - steps);
    this.#window = [first, first + steps];
    this.#draw();
  }

  #draw() {
    const { clientWidth, clientHeight, style } = $("plots");
    const count = this.#firstGroupSize || 1;
    const most = clamp(Math.floor(clientWidth / NARROWEST_PANEL), 1, count);
    const chartHeight = (columns) =>
      (clientHeight - AROUND_PANELS) / Math.ceil(count / columns) - AROUND_CHART;
    // The widest panels that are all in sight and not flat, or else as many as fit across.
    let columns = 1;
    const flattest = () => Math.max(LOWEST_CHART, clientWidth / columns / 6);
    while (columns < most && chartHeight(columns) < flattest()) columns++;
    const height = Math.floor(clamp(chartHeight(columns), LOWEST_CHART, TALLEST_CHART));
    style.setProperty("--columns", columns);
    style.setProperty("--chart", `${height}px`);
    this.#placeCursor();
    this.#stale = true;
    this.#schedule();
  }

  /** Once for any number of changes, and after the cameras' frames are on the screen. */
  #schedule() {
    if (!this.#stale || this.#scheduled || this.player.step === null) return;
    this.#scheduled = true;
    requestAnimationFrame(() => setTimeout(() => this.#paint()));
  }

  #paint() {
    this.#stale = this.#scheduled = false;
    // Measuring between changes would have the browser lay the page out for every panel.
    const open = this.#panels.filter(({ canvas }) => canvas.closest("details").open);
    const sizes = open.map(({ canvas }) => [canvas.clientWidth, canvas.clientHeight]);
    const colours = Object.fromEntries(COLOURS.map((name) => [name, colour(name)]));
    open.forEach(({ panel, canvas, axis }, at) => {
      const lanes = lanesOf(panel, this.#window);
      drawChart(canvas, sizes[at], lanes, this.#window, this.#kept, colours);
      axis.replaceChildren(...lanes.map((lane) => axisLabels(lane, lanes.length > 1)));
    });
  }

  #moveCursor() {
    this.#schedule();
    const { step } = this.player;
    for (const { panel, outputs } of this.#panels) {
      panel.curves.forEach(({ values }, at) => (outputs[at].textContent = brief(values[step], 4)));
    }
    const [first, last] = this.#window;
    if (step > last) this.#setWindow(this.player.playing ? step : step - (last - first), last - first);
    else if (step < first) this.#setWindow(step, last - first);
    else this.#placeCursor();
  }

  #placeCursor() {
    const [first, last] = this.#window;
    const across = ((this.player.step ?? 0) - first) / Math.max(last - first, 1);
    $("plots").style.setProperty("--cursor", `${100 * clamp(across, -1, 2)}%`);
    const zoomed = last - first < this.player.length - 1;
    for (const label of $("plots").querySelectorAll(".window")) {
      label.textContent = zoomed ? `steps ${first}–${last}` : "";
    }
  }
}

function axisLabels(lane, coloured) {
  const labels = limitsOf(lane).map((text) => element("span", { title: text }, text));
  return element("div", { className: coloured ? lane.curves[0].role : "faint" }, ...labels);
}

function legend(panels) {
  const curves = panels.flatMap((panel) => panel.curves);
  const keys = ["state", "action", "other"].flatMap((role) => {
    const fields = [...new Set(curves.filter((c) => c.role === role).map((c) => c.field))].join(", ");
    if (!fields) return [];
    const ownScale = role === "action" && panels.some((panel) => !panel.oneScale);
    const key = span(role === "other" ? "faint" : `key ${role}`, fields, ownScale && " (own scale)");
    return Object.assign(key, { title: fields });
  });
  return [span("window"), ...keys];
}
