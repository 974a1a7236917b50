// Holds the page's whole state. Views watch it and draw it, and only `update` changes it.

export const EVERY_EPISODE = { search: "", where: "", show: "all", picks: "{}", sort: "episode" };

export const state = {
  // What the server says.
  dataset: null,
  status: null,
  offline: false,
  saving: 0,

  // The list.
  query: EVERY_EPISODE,
  queryError: null,
  selection: new Set(),

  // The episode on show, or null in the overview. Its parts change together.
  episode: null,
  opening: null, // The number of the one that is on its way.
  marks: null,
  other: null, // The episode that it is compared with.
  band: null,
  scene: null,

  // The moment on show. `step` changes only together with its `images`.
  step: null,
  images: [],
  waiting: false,
  loaded: [],
  playing: false,
  speed: 1,

  // How it is shown.
  zoom: null, // The first and the last step in the plots.
  enlarged: null,
  finding: null,
  showsValues: innerWidth >= 1200,
  showsScene: true,
  showsBand: false,
};

const watchers = [];

/** Calls `listener` once after each update that changes any of these keys. */
export function watch(keys, listener) {
  watchers.push({ keys, listener });
}

export function update(changes) {
  const changed = new Set(Object.keys(changes).filter((key) => state[key] !== changes[key]));
  Object.assign(state, changes);
  for (const { keys, listener } of watchers) {
    if (keys.some((key) => changed.has(key))) listener(state, changed);
  }
}
