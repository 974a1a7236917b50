// Moves through the episode. `state.step` changes only once every camera's frame of that step is
// ready, so that cameras, plots, the counter and marks never refer to different moments.

import { clamp } from "./dom.js";
import { state, update } from "./state.js";
import { Refusal, report } from "./toast.js";

export const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8];

const ASSUMED_FPS = 10;
const LONGEST_TICK_SECONDS = 0.25;

let streams = []; // The frames of the episode, and of any that it is compared with.
let target = 0;
let presenting = null;
let animation = 0;
let turn = 0; // Frames that were asked for in an earlier turn are no longer wanted.

const within = (stream, step) => Math.min(step, stream.count - 1);
const decode = async (from, step) =>
  (await Promise.all(from.map((stream) => stream.decode(within(stream, step))))).flat();

/** Switches to other frames, and makes `changes` in the same update as their first images. */
export async function load(newStreams, step, changes) {
  cancelAnimationFrame(animation);
  const images = await decode(newStreams, step).catch((error) => {
    pause();
    throw error;
  });
  for (const stream of streams) if (!newStreams.includes(stream)) stream.close();
  [streams, target, presenting] = [newStreams, step, null];
  turn++;
  const [own] = streams;
  if (own) own.onLoad = () => own === streams[0] && update({ loaded: own.loaded });
  const playing = state.playing && Boolean(own?.count);
  show(images, {
    ...changes,
    step: own?.count ? step : null,
    loaded: own?.loaded ?? [],
    playing,
  });
  if (playing) run();
}

export const ownFrames = () => streams[0];

export function seek(step) {
  pause();
  if (state.step !== null) go(clamp(Math.round(step), 0, streams[0].count - 1));
}

/** Returns the step that was last asked for, whose frames may still be on their way. */
export const wantedStep = () => (state.playing ? state.step : target);

export const seekBy = (steps) => seek(wantedStep() + steps);

/** Returns the step on show, once the frames that were asked for have arrived. */
export async function settledStep() {
  if (state.step === null) throw new Refusal("This needs an episode with steps.");
  if (!state.playing && state.step !== target) await presenting;
  return Math.min(state.step, state.episode.length - 1);
}

export function pause() {
  if (!state.playing) return;
  cancelAnimationFrame(animation);
  target = state.step;
  turn++;
  update({ playing: false });
}

export function toggle() {
  if (state.playing || state.step === null) return pause();
  if (target >= state.episode.length - 1) go(0);
  update({ playing: true });
  run();
}

export function changeSpeed(by) {
  update({ speed: SPEEDS[clamp(SPEEDS.indexOf(state.speed) + by, 0, SPEEDS.length - 1)] });
}

function run() {
  const last = state.episode.length - 1;
  const fps = state.dataset.fps ?? ASSUMED_FPS;
  let [position, before] = [target, performance.now()];
  const tick = (now) => {
    // The clock waits for frames that are still on their way.
    if (streams.every((stream) => stream.has(within(stream, target)))) {
      position += clamp((now - before) / 1000, 0, LONGEST_TICK_SECONDS) * fps * state.speed;
    }
    before = now;
    go(Math.min(Math.floor(position), last));
    if (position > last && state.step === last) pause();
    else animation = requestAnimationFrame(tick);
  };
  animation = requestAnimationFrame(tick);
}

function go(step) {
  target = step;
  // Back at the step on show, frames that are on their way would only flash up.
  if (state.step === target) turn++;
  if (presenting || state.step === target) return;
  presenting = present(streams);
  presenting.catch(report);
}

async function present(from) {
  try {
    while (from === streams && state.step !== target) {
      const [step, asked] = [target, turn];
      update({ waiting: !from.every((stream) => stream.has(within(stream, step))) });
      const images = await decode(from, step);
      if (asked === turn) show(images, { step });
    }
  } catch (error) {
    if (from !== streams) return;
    pause();
    target = state.step;
    throw error;
  } finally {
    // This ends together with the loop, or a step that was asked for in between would be lost.
    if (from === streams) {
      presenting = null;
      update({ waiting: false });
    }
  }
}

function show(images, changes) {
  const old = state.images;
  update({ ...changes, images, waiting: false });
  for (const image of old) image.close?.();
}
