// Drawing one panel's curves on a canvas. The cursor is a separate element, so playing redraws nothing.

import { brief } from "./dom.js";

const MARGIN = 5;
const FEWEST_PIXELS_A_DOT = 14;

/** `first` and `last` are the steps at the two edges. Steps outside the `kept` ranges are dimmed. */
export function drawChart(canvas, [width, height], lanes, [first, last], kept, colours) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (step) => ((step - first) / Math.max(last - first, 1)) * width;

  lanes.forEach(({ curves, low, high }, index) => {
    const tall = height / lanes.length;
    const down = (value) => (high > low ? (high - value) / (high - low) : 0.5);
    const y = (value) => index * tall + MARGIN + down(value) * (tall - 2 * MARGIN);
    if (low < 0 && high > 0) {
      pen.fillStyle = colours.line;
      pen.fillRect(0, Math.round(y(0)), width, 1);
    }
    // The state goes on top of its command.
    for (const { role, values } of curves.toReversed()) {
      pen.strokeStyle = pen.fillStyle = colours[role];
      drawCurve(pen, values, first, last, x, y, colours.bad);
    }
  });
  if (kept.length) dimOutside(pen, kept, x, width, height, colours.surface);
}

/** A command with a scale of its own gets a lane under its state. */
export function lanesOf({ curves, oneScale }, [first, last]) {
  return (oneScale ? [curves] : curves.map((curve) => [curve])).map((lane) => {
    const [low, high] = extent(lane.flatMap(({ values }) => extent(values.subarray(first, last + 1))));
    return { curves: lane, low, high };
  });
}

/** The ends of a lane's axis, top first, with as many digits as tell them apart. */
export function limitsOf({ low, high }) {
  if (!(low < high)) return low === high ? [brief(low, 3)] : [];
  let digits = Math.max(-low, high) < 0.01 ? 2 : 3;
  while (digits < 17 && brief(low, digits) === brief(high, digits)) digits++;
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

/** Where steps share a pixel their extremes are drawn, so that no spike is lost. */
function drawCurve(pen, values, first, last, x, y, gapColour) {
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
  Object.assign(pen, { lineWidth: 1.5, lineJoin: "round" });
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
