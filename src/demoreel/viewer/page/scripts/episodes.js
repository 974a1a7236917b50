// Fetches episodes. The next one is fetched ahead, so that moving on costs no round trip.

import { getJson, getPacked } from "./api.js";
import { Frames } from "./frames.js";

const NOTHING = {
  length: 0,
  hasFinal: false,
  cameras: [],
  sections: [],
  instructions: [],
  attributes: [],
  events: [],
  undrawn: [],
  notes: [],
  errors: [],
  suggested: [],
  duplicates: [],
  measures: {},
};

let ahead = null;
const latestMarks = new Map();

export const curvesOf = (episode) =>
  episode.sections.flatMap(({ panels }) => panels).flatMap(({ curves }) => curves);

async function download(number) {
  const [outline, take] = await getPacked(`episodes/${number}`);
  const episode = { ...NOTHING, ...outline };
  for (const curve of curvesOf(episode)) curve.values = take(episode.length);
  return { episode, frames: new Frames(episode) };
}

/** Returns an episode's outline and curves, and its `Frames`. */
export async function fetchEpisode(number) {
  const early = ahead?.number === number ? ahead.fetching : null;
  ahead = null;
  const found = await early;
  return found && !found.episode.errors.length ? found : download(number);
}

export function fetchAhead(number) {
  if (number === undefined || ahead?.number === number) return;
  // Any failure is reported if the episode is opened.
  const fetching = download(number).catch(() => null);
  fetching.then((found) => found?.episode.length && found.frames.fetch(0)).catch(() => {});
  ahead = { number, fetching };
}

/** Call this when what was fetched ahead may be out of date. */
export function forgetAhead() {
  ahead = null;
}

/** Returns the newest marks that are known of an episode, whichever reply brought them. */
export function marksOf(episode, received = episode.marks) {
  const known = [episode.marks, latestMarks.get(episode.number) ?? received, received];
  latestMarks.set(
    episode.number,
    known.reduce((a, b) => (b.revision > a.revision ? b : a)),
  );
  return latestMarks.get(episode.number);
}

export const fetchMarks = async (episode) =>
  marksOf(episode, await getJson(`episodes/${episode.number}/marks`));

/** Returns the low, middle and high line of the task's other episodes, for each curve. */
export async function fetchBand(episode) {
  const [{ episodes, points }, take] = await getPacked(`episodes/${episode.number}/band`);
  const lines = () => [take(points), take(points), take(points)];
  return { episodes, lines: new Map(episodes ? curvesOf(episode).map((c) => [c, lines()]) : []) };
}

export async function fetchScene({ number, length }) {
  const [scene, take] = await getPacked(`episodes/${number}/scene`);
  for (const arm of scene.arms) arm.points = arm.links.map(() => take(3 * length));
  for (const path of scene.paths) {
    path.points = take(3 * length);
    path.rotations = path.axes ? take(9 * length) : null;
  }
  return scene;
}
