// Draws one panel's curves. The cursor is a separate element, so playing redraws nothing.

import { penFor } from "../dom.js";
import { brief } from "../words.js";

const MARGIN = 6;
const FEWEST_PIXELS_A_DOT = 14;

/**
 * Each curve of a lane has its `values`, and perhaps those of the `other` episode and a `band`.
 * `steps` are those at the two edges. Steps outside the `kept` ranges are dimmed.
 */
export function drawChart(canvas, [width, height], lanes, { steps, kept, shaded, colours }) {
  const pen = penFor(canvas, width, height);
  const [first, last] = steps;
  const x = (step) => ((step - first) / Math.max(last - first, 1)) * width;

  for (const {
    steps: [start, stop],
    strong,
  } of shaded) {
    Object.assign(pen, { fillStyle: colours.warn, globalAlpha: strong ? 0.17 : 0.09 });
    pen.fillRect(x(start - 0.5), 0, Math.max(x(stop) - x(start), 2), height);
  }
  lanes.forEach(({ curves, low, high }, index) => {
    const tall = height / lanes.length;
    const down = (value) => (high > low ? (high - value) / (high - low) : 0.5);
    const y = (value) => index * tall + MARGIN + down(value) * (tall - 2 * MARGIN);
    Object.assign(pen, { fillStyle: colours.line, globalAlpha: 1 });
    if (low < 0 && high > 0) pen.fillRect(0, Math.round(y(0)), width, 1);
    // The state goes on top of its command.
    for (const { role, values, other, band } of curves.toReversed()) {
      if (band) drawBand(pen, band, (share) => x(share * (values.length - 1)), y, colours[role]);
      if (other)
        drawCurve(
          pen,
          other,
          [first, Math.min(last, other.length - 1)],
          x,
          y,
          role === "action" ? colours.comparedAction : colours.compared,
          colours.bad,
        );
      drawCurve(pen, values, steps, x, y, colours[role], colours.bad);
    }
  });
  if (kept.length) dimOutside(pen, kept, x, width, height, colours.surface);
}

/** A command with a scale of its own gets a lane under its state. */
export function lanesOf(curves, oneScale, [first, last]) {
  const inSight = ({ values, other, band }) => {
    const point = (step) => (step / Math.max(values.length - 1, 1)) * (band[0].length - 1);
    const edges =
      band?.map((line) => line.subarray(Math.floor(point(first)), Math.ceil(point(last)) + 1)) ??
      [];
    return [values.subarray(first, last + 1), other?.subarray(first, last + 1) ?? [], ...edges];
  };
  return (oneScale ? [curves] : curves.map((curve) => [curve])).map((lane) => {
    const [low, high] = extent(lane.flatMap(inSight).flatMap(extent));
    return { curves: lane, low, high };
  });
}

/** Returns the ends of a lane's axis, top first, with as many digits as tell them apart. */
export function limitsOf({ low, high }) {
  if (!(low < high)) return low === high ? [brief(low, 3)] : [];
  let digits = 3;
  while (digits < 18 && brief(low, digits) === brief(high, digits)) digits++;
  const negligible = (value) => Math.abs(value) < 1e-4 * (high - low);
  return [high, low].map((value) => (negligible(value) ? "0" : brief(value, digits)));
}

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

function drawBand(pen, [low, middle, high], x, y, colour) {
  const places = (line) => [...line].map((value, at) => [x(at / (line.length - 1)), y(value)]);
  const trace = (points) => {
    pen.beginPath();
    for (const point of points) pen.lineTo(...point);
  };
  Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: 1, globalAlpha: 0.18 });
  trace([...places(low), ...places(high).reverse()]);
  pen.fill();
  pen.globalAlpha = 0.5;
  trace(places(middle));
  pen.stroke();
  pen.globalAlpha = 1;
}

/** Where steps share a pixel their extremes are drawn, so that no spike is lost. */
function drawCurve(pen, values, [first, last], x, y, colour, gapColour) {
  const stride = Math.max(1, Math.floor(1 / (x(1) - x(0))));
  const dotted = x(1) - x(0) >= FEWEST_PIXELS_A_DOT;
  const [line, dots, gaps] = [new Path2D(), new Path2D(), new Path2D()];
  let joined = false;
  for (let step = first; step <= last; step += stride) {
    const shared = values.subarray(step, Math.min(step + stride, last + 1));
    const [low, high] = extent(shared);
    if (!shared.every(Number.isFinite)) gaps.rect(x(step) - 1, 0, 2, 4);
    if (low <= high) {
      if (!joined) line.moveTo(x(step), y(low));
      line.lineTo(x(step), y(low));
      line.lineTo(x(step), y(high));
      if (dotted || (!joined && step > first)) dots.roundRect(x(step) - 2, y(low) - 2, 4, 4, 2);
    }
    joined = low <= high;
  }
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.5, lineJoin: "round" });
  pen.stroke(line);
  pen.fill(dots);
  pen.fillStyle = gapColour;
  pen.fill(gaps);
}

function dimOutside(pen, kept, x, width, height, fillStyle) {
  Object.assign(pen, { fillStyle, globalAlpha: 0.7 });
  let left = 0;
  for (const [start, stop] of kept) {
    if (x(start) > left) pen.fillRect(left, 0, x(start) - left, height);
    left = Math.max(left, x(stop - 1));
  }
  if (width > left) pen.fillRect(left, 0, width - left, height);
}
