// The cameras, as large as the window allows.

import { $, brief, element, span } from "./dom.js";

const GAP = 6;
const SHARE_ABOVE_PLOTS = 0.5;
const SHARE_BESIDE_PLOTS = 0.5;
const NARROWEST_BESIDE = 720;
const SHARE_ENLARGED = 0.8;

export class Cameras {
  #tiles = [];
  #enlarged = null;
  #hasPlots = false;

  constructor(player) {
    player.on("step", () => this.#draw(player.pictures, player.step));
    new ResizeObserver(() => this.#arrange()).observe($("content"));
  }

  show(episode) {
    this.#hasPlots = episode.groups.some((group) => group.length);
    this.#tiles = episode.cameras.map((camera) => this.#tile(camera));
    $("cameras").replaceChildren(...this.#tiles.map((tile) => tile.figure));
    this.#arrange();
  }

  #tile({ field, label, width, height, depth, unit }) {
    const canvas = element("canvas", { width: width ?? 640, height: height ?? 480 });
    const error = element("p", { className: "error", hidden: true });
    const caption = element("figcaption", {}, label, width && span("", `${width}×${height}`));
    const [near, far] = (depth ?? []).map((value) => brief(value, 3));
    const scale = depth && span("scale", near, element("i"), `${far} ${unit ?? ""}`);
    const onclick = () => {
      this.#enlarged = this.#enlarged === field ? null : field;
      this.#arrange();
    };
    const properties = { className: "camera", title: field, onclick };
    const figure = element("figure", properties, canvas, error, caption, scale);
    return { field, figure, canvas, error };
  }

  #draw(pictures, step) {
    this.#tiles.forEach(({ canvas, error }, index) => {
      const picture = pictures[index];
      error.hidden = typeof picture !== "string";
      error.textContent = error.hidden ? "" : picture;
      if (!error.hidden) return;
      if (canvas.width !== picture.width || canvas.height !== picture.height) {
        Object.assign(canvas, { width: picture.width, height: picture.height });
        this.#arrange();
      }
      canvas.getContext("2d").drawImage(picture, 0, 0);
    });
    $("cameras").dataset.step = step;
  }

  #arrange() {
    const enlarged = this.#tiles.find((tile) => tile.field === this.#enlarged);
    const shown = enlarged ? [enlarged] : this.#tiles;
    const shapes = shown.map(({ canvas }) => canvas.width / canvas.height);
    const { paddingLeft } = getComputedStyle($("content"));
    const width = $("content").clientWidth - 2 * parseFloat(paddingLeft);
    const height = $("content").clientHeight - 10;

    const share = !this.#hasPlots ? 1 : enlarged ? SHARE_ENLARGED : SHARE_ABOVE_PLOTS;
    const above = fit(shapes, width, height * share);
    const left = fit(shapes, width * SHARE_BESIDE_PLOTS, height);
    const mayBeBeside = this.#hasPlots && !enlarged && width >= NARROWEST_BESIDE;
    // Whichever leaves less of the window empty.
    const area = (size) => shapes.reduce((sum, shape) => sum + shape * size.height ** 2, 0);
    const beside = mayBeBeside && left.width * height - area(left) < width * above.whole - area(above);
    const chosen = beside ? left : above;

    $("content").classList.toggle("beside", beside);
    $("cameras").style.width = beside ? `${Math.ceil(chosen.width)}px` : "";
    for (const tile of this.#tiles) {
      tile.figure.hidden = !shown.includes(tile);
      tile.figure.classList.toggle("enlarged", tile === enlarged);
      tile.figure.style.height = `${chosen.height}px`;
      tile.figure.style.width = `${(chosen.height * tile.canvas.width) / tile.canvas.height}px`;
    }
  }
}

/** The greatest common height at which pictures of these shapes fit, and the room they take. */
function fit(shapes, width, height) {
  let best = { height: 0, width: 0, whole: 0 };
  for (let perRow = shapes.length; perRow >= 1; perRow--) {
    const rows = [];
    for (let at = 0; at < shapes.length; at += perRow) {
      rows.push(shapes.slice(at, at + perRow).reduce((sum, shape) => sum + shape));
    }
    const [widest, gaps] = [Math.max(...rows), GAP * (perRow - 1)];
    const tallest = (height - GAP * (rows.length - 1)) / rows.length;
    const fitting = Math.floor(Math.min((width - gaps - 1) / widest, tallest));
    if (fitting <= best.height) continue;
    best = { height: fitting, width: fitting * widest + gaps, whole: fitting * rows.length };
  }
  return best;
}
