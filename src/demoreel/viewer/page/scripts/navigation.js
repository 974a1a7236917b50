// Chooses what is displayed: the overview or an episode, the list's query, and the selection.

import { getJson } from "./api.js";
import { fetchAhead, fetchBand, fetchEpisode, fetchScene, marksOf } from "./episodes.js";
import { allSaved } from "./marking.js";
import * as player from "./player.js";
import { state, update, watch } from "./state.js";
import { Refusal, report, toast } from "./toast.js";

const MILLISECONDS_A_POLL = 200;
const NO_EXTRAS = { other: null, band: null, scene: null, zoom: null, finding: null };

let following = null; // The episode after the one on show, where marks cannot change which it is.

export async function openEpisode(number, step = 0) {
  update({ opening: number });
  try {
    const { episode, frames } = await fetchEpisode(number);
    const shown = Math.min(step, Math.max(frames.count - 1, 0));
    if (shown < step && episode.length) {
      toast(`Episode ${number} has no step ${step}, so this is its last.`, "warning");
    }
    // The marks are read last, since one may be saved while the first frames arrive.
    await player.load([frames], shown, { ...NO_EXTRAS, episode, marks: marksOf(episode) });
    update({ marks: marksOf(episode) });
  } finally {
    update({ opening: null });
  }
}

export const openOverview = () => player.load([], 0, { ...NO_EXTRAS, episode: null, marks: null });

/** Shows another episode beside this one, or with null, stops doing so. */
export async function compareWith(number) {
  const step = await player.settledStep();
  const found = number === null ? null : await fetchEpisode(number);
  if (found && !found.episode.length) throw new Refusal(`Episode ${number} has no steps to show.`);
  const streams = [player.ownFrames(), ...(found ? [found.frames] : [])];
  await player.load(streams, step, { other: found?.episode ?? null });
}

export async function swapCompared() {
  const { episode, other } = state;
  if (!other) throw new Refusal("No episodes are being compared. K starts that.");
  await openEpisode(other.number, Math.min(await player.settledStep(), other.length - 1));
  await compareWith(episode.number);
}

/** Asks the list until every episode that bears on the answer has been read. */
async function askList(path, parameters) {
  await allSaved();
  for (;;) {
    const reply = await getJson(path, { ...state.query, ...parameters });
    if (!reply.unread || (reply.rows?.length && state.query.sort === "episode")) return reply;
    await new Promise((go) => setTimeout(go, MILLISECONDS_A_POLL));
  }
}

/** Returns the number of the episode so many rows from the one on show, if there is one. */
async function neighbour(rows) {
  const { episode, query } = state;
  if (rows === 1 && following?.query === query && following.of === episode) return following.number;
  const place = episode ? { near: episode.number, offset: rows } : {};
  return (await askList("episodes", { ...place, count: 1 })).rows[0]?.number;
}

export async function moveInList(rows) {
  const number = await neighbour(rows);
  if (number === undefined)
    throw new Refusal(`This is the ${rows < 0 ? "start" : "end"} of the list.`);
  await openEpisode(number);
}

export async function openFirstListed() {
  const [first] = (await askList("episodes", { count: 1 })).rows;
  if (!first) throw new Refusal("No episode matches.");
  await openEpisode(first.number);
}

/** A selection ends with its list, so that marks never reach episodes that are out of sight. */
export function changeQuery(changes) {
  const keys = Object.keys(changes).filter((key) => changes[key] !== state.query[key]);
  if (!keys.length) return;
  const selection = keys.every((key) => key === "sort") ? state.selection : new Set();
  update({ query: { ...state.query, ...changes }, selection });
}

/** Filters the list by a bar or a range of a chart. Undefined removes that filter. */
export function pick(column, value) {
  changeQuery({ picks: JSON.stringify({ ...JSON.parse(state.query.picks), [column]: value }) });
}

export function toggleSelected(number) {
  const selection = new Set(state.selection);
  if (!selection.delete(number)) selection.add(number);
  update({ selection });
}

export async function extendSelection(rows) {
  const from = state.episode ? [state.episode.number] : [];
  await moveInList(rows);
  update({ selection: new Set([...state.selection, ...from, state.episode.number]) });
}

export async function selectListed() {
  update({ selection: new Set((await askList("numbers")).numbers) });
}

async function lookAhead({ episode, query }) {
  if (!episode) return;
  const { rows, unread } = await getJson("episodes", {
    ...query,
    near: episode.number,
    offset: 1,
    count: 1,
  });
  if (episode !== state.episode || query !== state.query || !rows.length) return;
  const steady = !unread && query.show === "all" && query.sort === "episode" && !query.where;
  if (steady && !query.search && query.picks === "{}")
    following = { of: episode, query, number: rows[0].number };
  fetchAhead(rows[0].number);
}

/** Fetches a part of the episode that comes after its first frame. */
function supply(key, wanted, fetchPart) {
  const { episode } = state;
  if (!wanted || !episode?.length || state[key]) return;
  fetchPart(episode).then((part) => episode === state.episode && update({ [key]: part }), report);
}

// The list reports a query that cannot be answered.
watch(["episode", "query"], () => lookAhead(state).catch(() => {}));
watch(["episode", "showsBand"], () => supply("band", state.showsBand, fetchBand));
watch(["episode", "showsScene"], () =>
  supply("scene", state.showsScene && state.dataset.hasScene, fetchScene),
);
