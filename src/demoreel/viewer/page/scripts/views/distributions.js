// Draws one column's chart. Choosing a bar, or dragging over a range, filters the list.

import { button, div, element, onDrag, roving, span } from "../dom.js";
import { pick } from "../navigation.js";
import { enqueue } from "../queue.js";
import { state } from "../state.js";
import { brief, cellText, counted, grouped } from "../words.js";

const picked = (column) => JSON.parse(state.query.picks)[column];

/** Choosing the same again takes the filter away. */
function choose(column, value) {
  enqueue(() =>
    pick(column, JSON.stringify(picked(column)) === JSON.stringify(value) ? undefined : value),
  );
}

/** The pale bar stands for all episodes, and the strong one for those in the list. */
function bars({ all, listed }, at, side) {
  return [
    ["all", all],
    ["listed", listed],
  ].map(([className, counts]) => {
    const bar = span(className);
    bar.style[side] = counts[at] ? `max(2px, ${(100 * counts[at]) / Math.max(...all)}%)` : 0;
    return bar;
  });
}

const share = ({ all, listed }, at) =>
  (listed[at] < all[at] ? `${grouped(listed[at])} / ` : "") + grouped(all[at]);

function categories(chart) {
  const { column, values } = chart;
  const row = (value, at) => {
    const words = [span("name", cellText(value)), span("count", share(chart, at))];
    const made = button(
      "bar",
      "",
      () => choose(column, value),
      ...bars(chart, at, "width"),
      ...words,
    );
    made.ariaPressed = picked(column) === value;
    return made;
  };
  return [roving(div("categories", ...values.map(row)))];
}

function histogram(chart) {
  const { column, edges, all, whole } = chart;
  const range = (a, b) => [edges[Math.min(a, b)], edges[Math.max(a, b) + 1]];
  const bins = all.map((_, at) => {
    const title = `${brief(edges[at], 6)} to ${brief(edges[at + 1] - whole, 6)}: ${share(chart, at)}`;
    // The pointer is handled as a drag. From the keyboard, Shift extends the range.
    const press = ({ detail, shiftKey }) => {
      const ends = [...range(at, at), ...((shiftKey && picked(column)) || [])];
      if (!detail) choose(column, [Math.min(...ends), Math.max(...ends)]);
    };
    return Object.assign(button("bin", title, press, ...bars(chart, at, "height")), {
      ariaLabel: title,
    });
  });
  const mark = ([low, high] = []) =>
    bins.forEach((bin, at) => (bin.ariaPressed = edges[at] >= low && edges[at] < high));
  const binAt = (across) => Math.min(Math.floor(across * all.length), all.length - 1);
  const plot = roving(div("histogram", ...bins));
  let first = 0;
  onDrag(plot, {
    start: (across) => (first = binAt(across)),
    move: (across) => mark(range(first, binAt(across))),
    end: (across) => choose(column, range(first, binAt(across))),
  });
  mark(picked(column));
  return [
    plot,
    div("ends faint", span("", brief(edges[0], 6)), span("", brief(edges.at(-1) - whole, 6))),
  ];
}

export function distribution(chart) {
  const { column, edges, median, values, distinct } = chart;
  const summary = edges
    ? median !== null && `median ${brief(median, 3)}`
    : `${distinct > values.length ? `${values.length} of ` : ""}${counted(distinct, "value")}`;
  const header = element("header", {}, element("h3", {}, column), span("faint", summary));
  const card = element(
    "section",
    { className: "distribution" },
    header,
    ...(edges ? histogram : categories)(chart),
  );
  card.dataset.column = column;
  return card;
}
