// Follows what changes without this tab's doing: other tabs' marks, the scan and the scoring.

import { getJson, put } from "./api.js";
import { fetchMarks, forgetAhead } from "./episodes.js";
import { openEpisode } from "./navigation.js";
import { wantedStep } from "./player.js";
import { enqueue } from "./queue.js";
import { state, update, watch } from "./state.js";
import { report, toast } from "./toast.js";

const [MILLISECONDS_WHILE_WORKING, MILLISECONDS_AT_REST] = [500, 2000];

let timer = 0;

/** Has the server start the `scan` or the `scores`. */
export async function startWork(what) {
  await adopt(await put(what));
  schedule();
}

async function adopt(status) {
  const before = state.status;
  if (state.saving || status.revision < before.revision) return;
  if (JSON.stringify(status) === JSON.stringify(before)) return;
  update({ status });
  if (status.revision === before.revision) return;
  forgetAhead();
  const { episode } = state;
  const marks = episode && (await fetchMarks(episode));
  if (episode === state.episode) update({ marks });
}

async function poll() {
  // The banner says when the server is gone.
  if (!document.hidden)
    await getJson("status")
      .then(adopt)
      .catch((error) => state.offline || report(error));
  schedule();
}

function schedule() {
  const { scanning, scoring } = state.status;
  clearTimeout(timer);
  timer = setTimeout(poll, scanning || scoring ? MILLISECONDS_WHILE_WORKING : MILLISECONDS_AT_REST);
}

export function followStatus() {
  // The reply to a mark may bring the end of the scoring before a poll does.
  let before = state.status;
  watch(["status"], ({ status }) => {
    const { scored, scoringFailure } = before;
    before = status;
    if (status.scoringFailure && !scoringFailure) toast(status.scoringFailure, "error");
    if (status.scored === scored) return;
    forgetAhead();
    enqueue(() => state.episode && openEpisode(state.episode.number, wantedStep()));
  });
  timer = setTimeout(poll, MILLISECONDS_WHILE_WORKING);
  addEventListener("focus", poll);
}
