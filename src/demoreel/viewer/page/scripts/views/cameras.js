// Lays out the cameras and the 3D panel as large as the window allows, and draws the frames.

import { $, element, span } from "../dom.js";
import { state, update, watch } from "../state.js";
import { brief } from "../words.js";
import { sceneFigure } from "./scene.js";

const GAP = 6;
const SHARE_ABOVE_PLOTS = 0.52;
const SHARE_BESIDE_PLOTS = 0.55;
const NARROWEST_BESIDE = 720;
const SHARE_ENLARGED = 0.8;
const SCENE = "3D panel";

let tiles = [];
let sceneShape = 4 / 3;

export const tileNames = () => [...new Set(tiles.map(({ name }) => name))];

const toggleEnlarged = (name) => update({ enlarged: state.enlarged === name ? null : name });

/** `index` is the place of the camera's image in `state.images`. */
function cameraTile(episode, { field, label, width, height, depth, unit }, index) {
  const canvas = element("canvas", { width: width ?? 640, height: height ?? 480 });
  const error = element("p", { className: "message", hidden: true });
  const detail = span("detail");
  const caption = element(
    "figcaption",
    {},
    state.other && element("strong", {}, `${episode.number} `),
    label,
    detail,
  );
  const [near, far] = (depth ?? []).map((value) => brief(value, 3));
  const scale = depth && span("scale", near, element("i"), `${far} ${unit ?? ""}`);
  const properties = {
    className: "camera",
    title: `${field}, ${width}×${height}`,
    onclick: () => toggleEnlarged(field),
  };
  const figure = element("figure", properties, canvas, error, caption, scale);
  figure.classList.toggle("compared", episode === state.other);
  return { name: field, episode, index, figure, canvas, error, detail };
}

function build({ episode, other, dataset, showsScene }) {
  const own = episode?.length
    ? episode.cameras.map((camera, at) => cameraTile(episode, camera, at))
    : [];
  const compared =
    other?.cameras.map((camera, at) => cameraTile(other, camera, own.length + at)) ?? [];
  const place = ({ name }) => own.findIndex((tile) => tile.name === name) >>> 0;
  tiles = [...own, ...compared].sort((a, b) => place(a) - place(b));
  if (episode?.length && dataset.hasScene && showsScene && !other)
    tiles.push({ name: SCENE, figure: sceneFigure });
  $("cameras").replaceChildren(...tiles.map(({ figure }) => figure));
  arrange();
  draw(state);
}

function draw({ images, step }) {
  for (const { episode, index, canvas, error, detail } of tiles.filter((tile) => tile.canvas)) {
    const image = images[index];
    const ended = step >= episode.length;
    detail.textContent = ended ? (episode.hasFinal ? "final observation" : "has ended") : "";
    error.hidden = typeof image !== "string";
    error.textContent = error.hidden ? "" : image;
    error.classList.toggle("error", !ended);
    if (!error.hidden) continue;
    if (canvas.width !== image.width || canvas.height !== image.height) {
      Object.assign(canvas, { width: image.width, height: image.height });
      arrange();
    }
    canvas.getContext("2d", { alpha: false }).drawImage(image, 0, 0);
  }
  $("cameras").dataset.step = step;
}

const shapeOf = ({ canvas }) => (canvas ? canvas.width / canvas.height : sceneShape);

function arrange() {
  if (!state.episode) return;
  const enlarged = tiles.filter(({ name }) => name === state.enlarged);
  const shown = enlarged.length ? enlarged : tiles;
  sceneShape = enlarged.length || !tiles[0]?.canvas ? 4 / 3 : Math.max(1, shapeOf(tiles[0]));
  const shapes = shown.map(shapeOf);
  const width =
    $("content").clientWidth - 2 * parseFloat(getComputedStyle($("content")).paddingLeft);
  const height = $("content").clientHeight - 10;
  const hasPlots = state.episode.sections.length > 0;
  const together = state.other && shapes.length % 2 === 0 ? 2 : 1;

  const share = !hasPlots ? 1 : enlarged.length ? SHARE_ENLARGED : SHARE_ABOVE_PLOTS;
  const above = fit(shapes, width, height * share, together);
  const left = fit(shapes, width * SHARE_BESIDE_PLOTS, height, together);
  const mayBeBeside = hasPlots && !enlarged.length && width >= NARROWEST_BESIDE;
  // The layout that leaves less of the window empty wins.
  const area = (size) => shapes.reduce((sum, shape) => sum + shape * size.height ** 2, 0);
  const beside =
    mayBeBeside && left.width * height - area(left) < width * above.whole - area(above);
  const chosen = beside ? left : above;

  $("content").classList.toggle("beside", beside);
  $("cameras").style.width = `${Math.ceil(chosen.width)}px`;
  for (const tile of tiles) {
    tile.figure.hidden = !shown.includes(tile);
    tile.figure.classList.toggle("enlarged", enlarged.includes(tile));
    tile.figure.style.height = `${chosen.height}px`;
    tile.figure.style.width = `${chosen.height * shapeOf(tile)}px`;
  }
}

/** Returns the greatest common height at which images of these shapes fit, and the room they take. */
function fit(shapes, width, height, together) {
  let best = { height: 0, width: 0, whole: 0 };
  for (let count = 1; count <= shapes.length; count++) {
    const perRow = together * Math.ceil(shapes.length / together / count);
    const rows = [];
    for (let at = 0; at < shapes.length; at += perRow) {
      rows.push(shapes.slice(at, at + perRow).reduce((sum, shape) => sum + shape));
    }
    const [widest, gaps] = [Math.max(...rows), GAP * (perRow - 1)];
    const tallest = (height - GAP * (rows.length - 1)) / rows.length;
    const fitting = Math.floor(Math.min((width - gaps - 1) / widest, tallest));
    if (fitting <= best.height) continue;
    best = { height: fitting, width: fitting * widest + gaps + 0.5, whole: fitting * rows.length };
  }
  return best;
}

sceneFigure.ondblclick = () => toggleEnlarged(SCENE);
watch(["episode", "other", "showsScene", "images"], (_, changed) => {
  const rebuilt = ["episode", "other", "showsScene"].some((key) => changed.has(key));
  (rebuilt ? build : draw)(state);
});
watch(["enlarged"], arrange);
new ResizeObserver(arrange).observe($("content"));
