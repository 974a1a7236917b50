// Drawing one panel's curves on a canvas. The cursor is a separate element, so playing redraws nothing.

import { brief, colour } from "./dom.js";

const MARGIN = 7;
const FEWEST_PIXELS_A_DOT = 14;

/** `first` and `last` are the steps at the two edges. Steps outside the `kept` ranges are dimmed. */
export function drawChart(canvas, panel, [first, last], kept) {
  const { clientWidth: width, clientHeight: height } = canvas;
  if (!width) return;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  const x = (step) => ((step - first) / Math.max(last - first, 1)) * width;
  const extents = panel.curves.map(({ values }) => extent(values.subarray(first, last + 1)));
  const shared = extent(extents.flat());
  const scales = extents.map((own) => (panel.oneScale ? shared : own));
  const heightOf = ([low, high]) => (value) =>
    high > low ? MARGIN + ((high - value) / (high - low)) * (height - 2 * MARGIN) : height / 2;

  if (scales[0][0] < 0 && scales[0][1] > 0) {
    pen.fillStyle = colour("line");
    pen.fillRect(0, Math.round(heightOf(scales[0])(0)), width, 1);
  }
  // The state goes on top of its command.
  for (const [index, curve] of [...panel.curves.entries()].reverse()) {
    pen.strokeStyle = pen.fillStyle = colour(curve.role);
    drawCurve(pen, curve.values, first, last, x, heightOf(scales[index]));
  }
  scales.slice(0, panel.oneScale ? 1 : 2).forEach((scale, index) => {
    pen.fillStyle = colour(panel.oneScale ? "faint" : panel.curves[index].role);
    drawLimits(pen, scale, index ? width - 1 : 1, height);
  });
  if (kept.length) dimOutside(pen, kept, x, width, height);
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
function drawCurve(pen, values, first, last, x, y) {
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
  pen.fillStyle = colour("bad");
  pen.fill(gaps);
}

function drawLimits(pen, [low, high], x, height) {
  if (!(low < high)) return;
  pen.font = `10px ${colour("mono")}`;
  Object.assign(pen, { textAlign: x > 1 ? "right" : "left", lineWidth: 3 });
  pen.strokeStyle = colour("surface");
  let digits = 3;
  while (digits < 17 && brief(low, digits) === brief(high, digits)) digits++;
  for (const [value, y] of [[high, MARGIN + 5], [low, height - 2]]) {
    pen.strokeText(brief(value, digits), x, y);
    pen.fillText(brief(value, digits), x, y);
  }
}

function dimOutside(pen, kept, x, width, height) {
  Object.assign(pen, { fillStyle: colour("surface"), globalAlpha: 0.7 });
  let left = 0;
  for (const [start, stop] of kept) {
    if (x(start) > left) pen.fillRect(left, 0, x(start) - left, height);
    left = Math.max(left, x(stop - 1));
  }
  if (width > left) pen.fillRect(left, 0, width - left, height);
}
