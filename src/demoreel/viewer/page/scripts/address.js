// The address says what is on show: `#dataset=towels-3fa2c1&episode=3&step=17&sort=-length`.

import { changeQuery, compareWith, openEpisode, openOverview } from "./navigation.js";
import { seek } from "./player.js";
import { enqueue } from "./queue.js";
import { EVERY_EPISODE, state, watch } from "./state.js";
import { Refusal } from "./toast.js";

const MILLISECONDS_TO_SETTLE = 200;

let following = 0;
let settling = 0;
let written = null;

export function addressOf(place) {
  const query = Object.entries(state.query).filter(([key, value]) => value !== EVERY_EPISODE[key]);
  const given = Object.entries(place).filter(([, value]) => value !== null && value !== undefined);
  return `#${new URLSearchParams([["dataset", state.dataset.identity], ...given, ...query])}`;
}

export const currentAddress = () =>
  addressOf({ episode: state.episode?.number, step: state.step, compare: state.other?.number });

function write(method) {
  // A link that was followed meanwhile wins, even if its event has yet to come.
  if (following || location.hash !== written) return;
  history[method](null, "", currentAddress());
  written = location.hash;
}

function wholeNumber(address, key) {
  const text = address.get(key);
  if (text !== null && !/^\d{1,15}$/.test(text)) throw new Refusal(`There is no ${key} ${text}.`);
  return text === null ? null : Number(text);
}

async function follow(address) {
  const { dataset } = state;
  const meant = address.get("dataset") ?? dataset.identity;
  if (meant !== dataset.identity) {
    await openOverview();
    throw new Refusal(`That link is for ${meant}, and this viewer shows ${dataset.identity}.`);
  }
  const keys = Object.keys(EVERY_EPISODE);
  changeQuery(Object.fromEntries(keys.map((key) => [key, address.get(key) ?? EVERY_EPISODE[key]])));
  const [number, step, other] = ["episode", "step", "compare"].map((key) =>
    wholeNumber(address, key),
  );
  const { episode } = state;
  if (number === null) return openOverview();
  if (number === episode?.number && !episode.errors.length && step < episode.length)
    seek(step ?? 0);
  else await openEpisode(number, step ?? 0);
  if (other !== (state.other?.number ?? null)) await compareWith(other);
}

export function followAddress() {
  const { hash } = location;
  const done = () => {
    following--;
    written = hash;
    document.body.classList.remove("starting");
    write("replaceState");
  };
  following++;
  enqueue(() => follow(new URLSearchParams(hash.slice(1))).finally(done), done);
}

let place = null;
watch(["episode", "other", "query", "step", "playing"], (_, changed) => {
  const moved = place !== (place = state.episode?.number ?? null);
  clearTimeout(settling);
  if (moved) write("pushState");
  else if (changed.has("query") || changed.has("other")) write("replaceState");
  else if (!state.playing)
    settling = setTimeout(() => write("replaceState"), MILLISECONDS_TO_SETTLE);
});
addEventListener("hashchange", followAddress);
