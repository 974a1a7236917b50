// Draws the 3D panel by projecting the server's points, which are in the robot's base frame.

import { clamp, colour, div, element, fill, onDrag, onThemeChange, penFor, span } from "../dom.js";
import { state, watch } from "../state.js";

const START = { yaw: -0.9, pitch: 0.42, zoom: 1 };
const DISTANCE_IN_RADII = 5;
const RADIANS_A_PIXEL = 0.01;
const MOST_PATH_POINTS = 1500;
const LEGEND = 20;
const [SMALLEST_WITH_LEGEND, SMALLEST_WITH_NAMES] = [190, 420];
const TURNS = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] };
const ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8 };

const canvas = element("canvas");
const legend = div("legend");
const notes = div("scene-notes");
const title =
  "Drag to turn, and use the wheel to zoom. With the focus here, use the arrows, + and -.";
export const sceneFigure = element(
  "figure",
  { id: "scene", tabIndex: 0, title, ariaLabel: "3D panel" },
  canvas,
  legend,
  notes,
);

const view = { ...START };
let bounds = null;
let colours = null;
let size = [0, 0];

const pointAt = (points, step) => points.subarray(3 * step, 3 * step + 3);

function boundsOf({ arms, paths }) {
  const [low, high] = [
    [Infinity, Infinity, Infinity],
    [-Infinity, -Infinity, -Infinity],
  ];
  for (const points of [
    ...arms.flatMap((arm) => arm.points),
    ...paths.map((path) => path.points),
  ]) {
    points.forEach((value, at) => {
      if (!Number.isFinite(value)) return;
      low[at % 3] = Math.min(low[at % 3], value);
      high[at % 3] = Math.max(high[at % 3], value);
    });
  }
  const radius = Math.hypot(...high.map((value, axis) => value - low[axis])) / 2 || 0.1;
  const centre = high.map((value, axis) => (value + low[axis]) / 2);
  return Number.isFinite(radius) ? { centre, radius, floor: low[2] } : null;
}

/** Returns a function from a point to its place on the canvas and its distance from the eye. */
function projection([width, height]) {
  const { centre, radius } = bounds;
  const [cy, sy] = [Math.cos(view.yaw), Math.sin(view.yaw)];
  const [cp, sp] = [Math.cos(view.pitch), Math.sin(view.pitch)];
  const pixels = 0.54 * Math.min(width, height - LEGEND) * view.zoom * DISTANCE_IN_RADII;
  return (point) => {
    const [x, y, z] = [point[0] - centre[0], point[1] - centre[1], point[2] - centre[2]];
    const [right, toward] = [y * cy - x * sy, x * cy + y * sy];
    const [up, distance] = [
      z * cp - toward * sp,
      DISTANCE_IN_RADII * radius - toward * cp - z * sp,
    ];
    return [
      width / 2 + (pixels * right) / distance,
      (height + LEGEND) / 2 - (pixels * up) / distance,
      distance,
    ];
  };
}

/** A point that is not finite leaves a gap. */
function line(pen, places, strokeStyle, lineWidth, globalAlpha = 1) {
  Object.assign(pen, {
    strokeStyle,
    lineWidth,
    globalAlpha,
    lineCap: "round",
    lineJoin: "round",
  }).beginPath();
  places.forEach(([x, y], at) =>
    Number.isFinite(places[at - 1]?.[0]) ? pen.lineTo(x, y) : pen.moveTo(x, y),
  );
  pen.stroke();
}

function dot(pen, [x, y], fillStyle, radius) {
  Object.assign(pen, { fillStyle, globalAlpha: 1 }).beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function drawFloor(pen, project) {
  const { centre, radius, floor } = bounds;
  const power = 10 ** Math.floor(Math.log10(radius / 2));
  const cell = power * [5, 2, 1].find((times) => times * power <= radius / 2);
  const [xs, ys] = [0, 1].map((axis) =>
    [-1, 1].map((side) => Math.round((centre[axis] + side * radius) / cell)),
  );
  const rule = (...ends) =>
    line(
      pen,
      ends.map(([x, y]) => project([x * cell, y * cell, floor])),
      colours.faint,
      1,
      0.25,
    );
  for (let x = xs[0]; x <= xs[1]; x++) rule([x, ys[0]], [x, ys[1]]);
  for (let y = ys[0]; y <= ys[1]; y++) rule([xs[0], y], [xs[1], y]);
}

function drawArm(pen, project, { points, bones }, step, thickness) {
  const places = points.map((link) => project(pointAt(link, step)));
  const distance = ([a, b]) => places[a][2] + places[b][2];
  for (const bone of bones.toSorted((a, b) => distance(b) - distance(a))) {
    const ends = bone.map((link) => places[link]);
    line(pen, ends, colours.faint, thickness);
    for (const end of ends) dot(pen, end, colours.ink, thickness * 0.42);
  }
}

/** The part of a path that is yet to come is pale. */
function drawPath(pen, project, { points, rotations, role }, step) {
  const stride = Math.ceil(points.length / 3 / MOST_PATH_POINTS);
  const places = (first, last) => {
    const steps = Array.from(
      { length: Math.ceil((last - first) / stride) },
      (_, at) => first + at * stride,
    );
    return [...steps, last].map((at) => project(pointAt(points, at)));
  };
  line(pen, places(step, points.length / 3 - 1), colours[role], 1.5, 0.35);
  line(pen, places(0, step), colours[role], 2);
  const here = pointAt(points, step);
  for (const axis of rotations ? [0, 1, 2] : []) {
    const tip = here.map(
      (value, row) => value + 0.16 * bounds.radius * rotations[9 * step + 3 * row + axis],
    );
    line(pen, [project(here), project(tip)], [colours.bad, colours.good, colours.other][axis], 2);
  }
  dot(pen, project(here), colours[role], 4);
}

function draw() {
  const { scene, episode } = state;
  const pen = penFor(canvas, ...size);
  if (!scene || !bounds || !sceneFigure.isConnected) return;
  colours ??= Object.fromEntries(
    ["state", "action", "ink", "faint", "bad", "good", "other"].map((n) => [n, colour(n)]),
  );
  const [project, step] = [projection(size), Math.min(state.step, episode.length - 1)];
  drawFloor(pen, project);
  for (const arm of scene.arms)
    drawArm(pen, project, arm, step, clamp((size[1] * view.zoom) / 45, 4, 14));
  for (const path of scene.paths.toReversed()) drawPath(pen, project, path, step);
  scene.paths.forEach(({ points, unit }, at) => {
    const values = [...pointAt(points, step)].map((value) => value.toFixed(3));
    legend.querySelectorAll("output")[at].textContent = `${values.join(" ")} ${unit ?? ""}`.trim();
  });
}

function turn(across, down) {
  view.yaw -= across * RADIANS_A_PIXEL;
  view.pitch = clamp(view.pitch + down * RADIANS_A_PIXEL, -Math.PI / 2, Math.PI / 2);
  draw();
}

function zoom(factor) {
  view.zoom = clamp(view.zoom * factor, 0.3, 20);
  draw();
}

watch(["scene"], ({ scene }) => {
  bounds = scene && boundsOf(scene);
  const key = ({ label, role }) =>
    div(
      role,
      span("key", role === "state" ? "measured" : "commanded"),
      element("output", { ariaLive: "off" }),
      span("name faint", label),
    );
  fill(legend, ...(scene?.paths ?? []).map(key));
  fill(notes, ...(scene?.notes ?? []).map((note) => div("", note)));
});
watch(["scene", "step", "showsScene"], draw);

let pointer = null;
onDrag(canvas, {
  start: (_, event) => (pointer = event),
  move(_, event) {
    turn(event.clientX - pointer.clientX, event.clientY - pointer.clientY);
    pointer = event;
  },
});
canvas.addEventListener("mousedown", (event) => event.preventDefault()); // The keys stay with the player.
canvas.addEventListener(
  "wheel",
  (event) => (event.preventDefault(), zoom(event.deltaY > 0 ? 0.9 : 1.1)),
  { passive: false },
);
sceneFigure.addEventListener("keydown", (event) => {
  if (event.key in TURNS) turn(...TURNS[event.key]);
  else if (event.key in ZOOMS) zoom(ZOOMS[event.key]);
  else if (event.key === "Escape") sceneFigure.blur();
  else return;
  event.preventDefault();
});
new ResizeObserver(([{ contentRect }]) => {
  size = [contentRect.width, contentRect.height];
  legend.hidden = size[0] < SMALLEST_WITH_LEGEND;
  sceneFigure.classList.toggle("small", size[0] < SMALLEST_WITH_NAMES);
  draw();
}).observe(sceneFigure);
onThemeChange(() => {
  colours = null;
  draw();
});
