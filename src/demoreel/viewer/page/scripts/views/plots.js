// Lays out the panels of curves by the embodiment's groups. They share the cursor and the zoom.

import {
  $,
  breakable,
  clamp,
  colour,
  div,
  element,
  fill,
  onDrag,
  onThemeChange,
  span,
} from "../dom.js";
import { curvesOf } from "../episodes.js";
import { seek, wantedStep } from "../player.js";
import { enqueueHere } from "../queue.js";
import { state, update, watch } from "../state.js";
import { brief, counted, facts } from "../words.js";
import { plottedSteps, zoomBy } from "../zoom.js";
import { drawChart, lanesOf, limitsOf } from "./chart.js";

const [NARROWEST_PANEL, NARROWEST_TO_SHOW_ALL] = [235, 170];
const [LOWEST_CHART, TALLEST_CHART] = [60, 160];
const AROUND_CHART = 36;
const AROUND_SECTIONS = 56;
const HEADING = 22;
const MILLISECONDS_WHILE_PLAYING = 120;
const SHORTEST_AXIS_LABEL = 6;
const COLOURS = [
  "state",
  "action",
  "other",
  "compared",
  "comparedAction",
  "line",
  "surface",
  "bad",
  "warn",
];

const opened = new Map();
let panels = [];
let valuesShownAt = 0;
let scheduled = false;
let stepsBeforeClicks = [];

const sum = (values) => values.reduce((a, b) => a + b, 0);
const sizeOf = (section) => section.panels.length;
const unique = (values) => [...new Set(values)].filter(Boolean);

function stepAt(across) {
  const [first, last] = plottedSteps();
  return first + across * (last - first);
}

function chartElement(canvas, cursor) {
  const chart = div("chart", canvas, cursor);
  const move = (across) => {
    const step = stepAt(across);
    enqueueHere(() => seek(step));
  };
  const start = (across) => {
    enqueueHere(() => (stepsBeforeClicks = [stepsBeforeClicks.at(-1), wantedStep()]));
    move(across);
  };
  onDrag(chart, { start, move });
  chart.ondblclick = () =>
    enqueueHere(() => {
      if (state.zoom) seek(stepsBeforeClicks[0]);
      update({ zoom: null });
    });
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, width } = chart.getBoundingClientRect();
    zoomBy(Math.exp(clamp(event.deltaY, -30, 30) / 100), stepAt((event.clientX - left) / width));
  };
  chart.addEventListener("wheel", onWheel, { passive: false });
  return chart;
}

function panelElement(panel) {
  const outputs = panel.curves.map(({ role, field, label }) =>
    element("output", { className: role, title: `${field}: ${label}`, ariaLive: "off" }),
  );
  const [canvas, axis] = [element("canvas"), div("axis")];
  const cursor = span("cursor");
  panels.push({ panel, canvas, cursor, axis, outputs });
  const units = unique(panel.curves.map(({ unit }) => unit)).join(", ");
  const heading = element("h4", {}, ...breakable(panel.title), units && span("unit faint", units));
  return div(
    "panel",
    element("header", {}, heading, span("outputs", ...outputs)),
    axis,
    chartElement(canvas, cursor),
  );
}

function sectionElement({ title, folded, panels: own }, index) {
  const curves = own.flatMap((panel) => panel.curves);
  const modes = unique(
    curves.filter(({ role }) => role === "action").map(({ mode }) => mode !== "absolute" && mode),
  );
  const detail = facts(
    folded && counted(own.length, "curve"),
    ...modes.map((mode) => `action: ${mode}`),
  );
  const summary = element("summary", {}, element("strong", {}, title), span("faint", detail));
  const open = opened.get(title) ?? (!folded || !index);
  const section = element("details", { open }, summary, div("panels", ...own.map(panelElement)));
  summary.onclick = () => opened.set(title, !section.open);
  section.ontoggle = arrange;
  return section;
}

function build({ episode }) {
  panels = [];
  const undrawn =
    episode?.undrawn.length &&
    element("p", { className: "faint" }, `Too many values to draw: ${episode.undrawn.join(", ")}`);
  fill($("sections"), ...(episode?.sections ?? []).map(sectionElement), undrawn || null);
  arrange();
}

function showLegend({ episode, other, band, showsBand, zoom }) {
  if (!episode) return;
  const keys = ["state", "action"].map((role) => {
    const fields = unique(
      curvesOf(episode)
        .filter((curve) => curve.role === role)
        .map(({ field }) => field),
    );
    const ownScale =
      role === "action" &&
      episode.sections.some((section) => section.panels.some((panel) => !panel.oneScale));
    return (
      fields.length > 0 &&
      Object.assign(span(`key ${role}`, role, ownScale && ", on its own scale"), {
        title: fields.join(", "),
      })
    );
  });
  const bandText = !band
    ? "reading the task's others…"
    : band.episodes
      ? `10–90% of ${counted(band.episodes, "other")} of this task`
      : "no other episode has this task";
  fill(
    $("legend"),
    ...keys,
    other && span("key compared", `episode ${other.number}, ${counted(other.length, "step")}`),
    showsBand && span("key band faint", bandText),
    span("window", zoom && `steps ${zoom[0]}–${zoom[1]}`),
  );
}

/** Chooses the widest panels that are all in sight and not flat, or else those with fewest rows. */
function arrange() {
  if (!state.episode) return;
  const { clientWidth, clientHeight, style } = $("plots");
  const { sections } = state.episode;
  const sizes = sections.filter(({ folded }, at) => !folded || !at).map(sizeOf);
  const counts = (narrowest) => {
    const length = clamp(Math.floor(clientWidth / narrowest), 1, Math.max(sum(sizes), 1));
    return Array.from({ length }, (_, at) => at + 1);
  };
  const chartHeight = (columns) => {
    const rows = rowsOf(sizes, columns);
    return (clientHeight - AROUND_SECTIONS - HEADING * rows.length) / sum(rows) - AROUND_CHART;
  };
  const flattest = (columns) => Math.max(LOWEST_CHART, clientWidth / columns / 6);
  const columns =
    counts(NARROWEST_TO_SHOW_ALL).find((count) => chartHeight(count) >= flattest(count)) ??
    counts(NARROWEST_PANEL).reduce((a, b) => (chartHeight(b) > chartHeight(a) ? b : a));
  const height = Math.floor(clamp(chartHeight(columns), LOWEST_CHART, TALLEST_CHART));
  style.setProperty("--columns", columns);
  style.setProperty("--chart", `${height}px`);
  $("sections")
    .querySelectorAll("details")
    .forEach((section, at) => {
      section.style.setProperty("--span", Math.min(columns, sizeOf(sections[at])));
    });
  schedule();
}

/** Returns the rows of panels under each line of headings. Small sections share a line. */
function rowsOf(sizes, columns) {
  const rows = [];
  let free = 0;
  for (const size of sizes) {
    if (size > free) rows.push(Math.ceil(size / columns));
    free = Math.max(0, (size > free ? columns : free) - size);
  }
  return rows;
}

/** Paints once for any number of changes, and after the cameras' frames are on the screen. */
function schedule() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => setTimeout(paint));
}

function paint() {
  scheduled = false;
  const { episode, other, band, showsBand, marks, finding } = state;
  if (!episode) return;
  const steps = plottedSteps();
  const others = new Map(
    (other ? curvesOf(other) : []).map((curve) => [`${curve.field} ${curve.index}`, curve.values]),
  );
  // On one scale, a command's band would only blur its state's.
  const withExtras = (oneScale) => (curve, at) => ({
    ...curve,
    other: others.get(`${curve.field} ${curve.index}`),
    band: showsBand && !(at && oneScale) ? band?.lines.get(curve) : null,
  });
  const open = panels.filter(({ canvas }) => canvas.closest("details").open);
  const lanes = open.map(({ panel }) =>
    lanesOf(panel.curves.map(withExtras(panel.oneScale)), panel.oneScale, steps),
  );

  const limits = lanes.map((own) => own.map(limitsOf));
  $("plots").style.setProperty(
    "--axis",
    Math.max(SHORTEST_AXIS_LABEL, ...limits.flat(2).map((text) => text.length)),
  );
  open.forEach(({ axis }, at) => {
    const className = (lane) => (lanes[at].length > 1 ? lanes[at][lane].curves[0].role : "faint");
    axis.replaceChildren(
      ...limits[at].map((texts, lane) =>
        div(className(lane), ...texts.map((text) => span("", text))),
      ),
    );
  });

  // Measuring between changes would have the browser lay the page out for every panel.
  const sizes = open.map(({ canvas }) => [canvas.clientWidth, canvas.clientHeight]);
  const colours = Object.fromEntries(COLOURS.map((name) => [name, colour(name)]));
  const shaded = episode.findings
    .filter(
      (each) => each.steps && (each === finding || each.steps[1] - each.steps[0] < episode.length),
    )
    .map((each) => ({ steps: each.steps, strong: each === finding }));
  open.forEach(({ canvas }, at) =>
    drawChart(canvas, sizes[at], lanes[at], { steps, kept: marks.keep, shaded, colours }),
  );
}

/** Changing text costs a layout, so while playing it changes only as fast as it can be read. */
function showValues({ step, playing }, changed) {
  const tooSoon = performance.now() - valuesShownAt < MILLISECONDS_WHILE_PLAYING;
  if (playing && tooSoon && !changed.has("episode")) return;
  valuesShownAt = performance.now();
  for (const { panel, outputs } of panels) {
    panel.curves.forEach(({ values }, at) => {
      outputs[at].textContent = step < values.length ? brief(values[step], 4) : "–";
    });
  }
}

function showCursor({ episode, step }) {
  if (!episode) return;
  const [first, last] = plottedSteps();
  const across = (Math.min(step, episode.length - 1) - first) / Math.max(last - first, 1);
  for (const { cursor } of panels) cursor.style.translate = `${100 * clamp(across, 0, 1)}%`;
}

watch(["episode"], build);
watch(["episode", "other", "band", "showsBand", "zoom"], showLegend);
watch(["other", "band", "showsBand", "zoom", "marks", "finding"], schedule);
watch(["episode", "step", "playing"], showValues);
watch(["episode", "step", "zoom"], showCursor);
new ResizeObserver(arrange).observe($("plots"));
onThemeChange(schedule);
