// Keys and clicks act in the order given, however slow the link: each waits for the one before.

import { state } from "./state.js";
import { report } from "./toast.js";

const waiting = [];
let running = false;

export const isBusy = () => running;

/** If an action fails, those behind it are skipped, since they were meant for its result. */
export async function enqueue(action, onSkipped) {
  waiting.push({ action, onSkipped });
  if (running) return;
  running = true;
  document.body.ariaBusy = "true";
  while (waiting.length) {
    try {
      await waiting.shift().action();
    } catch (error) {
      const skipped = waiting.splice(0);
      for (const each of skipped) each.onSkipped?.();
      report(error, skipped.length ? "Later keys and clicks were ignored." : "");
    }
  }
  running = false;
  document.body.ariaBusy = "false";
}

/** What the pointer does in an episode is meant for that one only, even if another is on its way. */
export function enqueueHere(action) {
  const { episode } = state;
  enqueue(() => episode === state.episode && action());
}
