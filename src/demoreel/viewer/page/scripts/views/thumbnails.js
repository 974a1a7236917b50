// Fetches the thumbnails that are in sight, a few at a time, and plays one on hover.

import { getImages } from "../api.js";
import { element } from "../dom.js";
import { state, watch } from "../state.js";

const MOST_KEPT = 2000;
const MOST_A_REQUEST = 6;
const MILLISECONDS_BEFORE_PLAYING = 120;
const MILLISECONDS_A_FRAME = 150;

const addresses = new Map();
const wanted = new Map();
let fetching = false;

const addressOf = (file) =>
  file.size ? URL.createObjectURL(new Blob([file], { type: "image/jpeg" })) : "";

/** Takes a view's pairs of an episode's number and the element that is to hold its image. */
export function wantThumbnails(view, holders) {
  wanted.set(view, state.dataset.hasCameras ? holders : []);
  place();
  fetchWanted();
}

function place() {
  for (const [number, holder] of [...wanted.values()].flat()) {
    const src = addresses.get(number);
    if (src && !holder.firstChild) holder.append(element("img", { src, alt: "" }));
  }
}

async function fetchWanted() {
  if (fetching) return;
  fetching = true;
  // The episode that is being opened comes first.
  while (state.opening === null) {
    const numbers = new Set([...wanted.values()].flat().map(([number]) => number));
    const missing = [...numbers]
      .filter((number) => !addresses.has(number))
      .slice(0, MOST_A_REQUEST);
    // The banner reports a server that is gone.
    const files =
      missing.length && (await getImages("thumbnails", { episodes: missing }).catch(() => null));
    if (!files) break;
    files.forEach((file, at) => addresses.set(missing[at], addressOf(file)));
    for (const [number, address] of [...addresses].slice(0, -MOST_KEPT)) {
      URL.revokeObjectURL(address);
      addresses.delete(number);
    }
    place();
  }
  fetching = false;
}

/** Plays a few frames of the episode in `holder` while the pointer or the focus is on `card`. */
export function playOnHover(card, holder, number) {
  let stop = () => {};
  const start = () => {
    stop();
    const request = new AbortController();
    const canvas = element("canvas");
    let [images, shown] = [[], 0];
    const fetchFrames = async () => {
      const files = await getImages(`episodes/${number}/preview`, null, request.signal);
      images = await Promise.all(files.map((file) => createImageBitmap(file)));
    };
    const showNext = () => {
      if (!card.checkVisibility()) return stop();
      if (!images.length) return;
      const image = images[shown++ % images.length];
      Object.assign(canvas, { width: image.width, height: image.height })
        .getContext("2d")
        .drawImage(image, 0, 0);
      holder.append(canvas);
    };
    // An episode that cannot be read keeps its still image.
    const delay = setTimeout(() => fetchFrames().catch(() => {}), MILLISECONDS_BEFORE_PLAYING);
    const clock = setInterval(showNext, MILLISECONDS_A_FRAME);
    stop = () => {
      request.abort();
      clearTimeout(delay);
      clearInterval(clock);
      canvas.remove();
    };
  };
  Object.assign(card, {
    onpointerenter: start,
    onfocus: start,
    onpointerleave: () => stop(),
    onblur: () => stop(),
  });
}

watch(["opening"], fetchWanted);
