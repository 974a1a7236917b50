// Saves marks one at a time. The page shows a mark only once it is on the disk.

import { put } from "./api.js";
import { forgetAhead, marksOf } from "./episodes.js";
import { state, update } from "./state.js";
import { Refusal, report, toast } from "./toast.js";
import { counted } from "./words.js";

// The server keeps a history for each tab, which outlasts a reload.
const tab = (sessionStorage.tab ??= crypto.randomUUID());

let saves = Promise.resolve();
let swallowed = null; // The finished range that the last "keep from" ran into.

export const allSaved = () => saves;
export const isDecidedDrop = ({ dropped, proposed }) => dropped && !("drop" in proposed);

/** `describe` makes the request when its turn comes, from the marks that the episode has by then. */
function send(episode, describe) {
  const save = async () => {
    const request = describe(episode && marksOf(episode));
    const reply = await put("marks", { tab, showing: episode?.number, ...request });
    const onlyOwn = reply.changed <= 1 && [null, episode?.number].includes(reply.first);
    if (!onlyOwn || reply.status.revision > state.status.revision + reply.changed) forgetAhead();
    if (episode) marksOf(episode, reply.marks);
    update({ status: reply.status, marks: state.episode && marksOf(state.episode) });
    return reply;
  };
  update({ saving: state.saving + 1 });
  const saving = saves.then(save).finally(() => update({ saving: state.saving - 1 }));
  saves = saving.catch(() => {});
  return saving;
}

export function shownEpisode() {
  if (!state.episode) throw new Refusal("Open an episode first.");
  return state.episode;
}

/** Marks the episode on show. Later keys need not wait for the reply. */
export function markEpisode(describe) {
  const episode = shownEpisode();
  const request = (marks) => ({ episodes: [episode.number], ...describe(marks) });
  send(episode, request).catch((error) =>
    report(error, `Episode ${episode.number} was not marked.`),
  );
}

/** Marks the selection if there is one, and otherwise the episode on show. */
export async function markChosen(ofEpisode, ofSelection = ofEpisode()) {
  if (!state.selection.size) return markEpisode(ofEpisode);
  const episodes = [...state.selection];
  const { changed } = await send(state.episode, () => ({ episodes, ...ofSelection }));
  toast(`Changed ${counted(changed, "episode")}. Z undoes it.`);
}

/** Makes a change that is not to particular episodes, such as an undo, and returns the reply. */
export const markDataset = (what) => send(state.episode, () => ({ do: what }));

export function keepFrom(step) {
  const episode = shownEpisode();
  markEpisode(({ keep }) => {
    const [start, stop] = keep.find(([, end]) => end > step) ?? [];
    const again =
      swallowed?.episode === episode && swallowed.stop === stop && step < swallowed.start;
    if (!again) swallowed = start > step && stop < episode.length ? { episode, start, stop } : null;
    return { do: "keep from", step };
  });
}

export function keepTo(step) {
  const episode = shownEpisode();
  markEpisode(() => {
    const resume = swallowed?.episode === episode ? swallowed.start : null;
    swallowed = null;
    return { do: "keep to", step, resume };
  });
}

addEventListener("beforeunload", (event) => state.saving && event.preventDefault());
