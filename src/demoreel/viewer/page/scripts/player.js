// The one cursor. A step is announced only once every camera's frame of it is ready, so that
// cameras, plots and instruction never show different moments.

import { clamp, report } from "./dom.js";

const ASSUMED_FPS = 10;
const LONGEST_TICK_SECONDS = 0.25;

/** Events: `move` when the cursor is sent somewhere, `step` when it shows there, and `state`. */
export class Player extends EventTarget {
  length = 0;
  target = 0;
  step = null;
  pictures = [];
  playing = false;
  speed = 1;
  #frames = null;
  #presenting = null;
  #animation = 0;

  constructor(fps) {
    super();
    this.fps = fps ?? ASSUMED_FPS;
  }

  on(type, listener) {
    this.addEventListener(type, listener);
  }

  load(frames, length, step) {
    Object.assign(this, { length, step: null });
    this.#frames = frames;
    this.#go(step);
    if (!length) this.pause();
    if (this.playing) this.#run();
  }

  /** Until the next `load`, nothing is announced. Playing then carries on. */
  unload() {
    cancelAnimationFrame(this.#animation);
    Object.assign(this, { length: 0, step: null });
    this.#frames = null;
  }

  seek(step) {
    this.pause();
    this.#go(step);
  }

  pause() {
    if (!this.playing) return;
    this.playing = false;
    cancelAnimationFrame(this.#animation);
    this.#emit("state");
  }

  toggle() {
    if (this.playing || !this.length) return this.pause();
    if (this.target === this.length - 1) this.#go(0);
    this.playing = true;
    this.#emit("state");
    this.#run();
  }

  #run() {
    let position = this.target;
    let before = performance.now();
    const tick = (now) => {
      // The clock waits for frames that are still on their way.
      if (this.#frames.has(this.target)) {
        position += clamp((now - before) / 1000, 0, LONGEST_TICK_SECONDS) * this.fps * this.speed;
      }
      before = now;
      this.#go(Math.floor(position));
      if (position >= this.length) this.pause();
      else this.#animation = requestAnimationFrame(tick);
    };
    this.#animation = requestAnimationFrame(tick);
  }

  #go(step) {
    if (!this.length) return;
    this.target = clamp(Math.round(step), 0, this.length - 1);
    this.#emit("move");
    if (this.#presenting !== this.#frames) this.#present(this.#frames);
  }

  async #present(frames) {
    this.#presenting = frames;
    try {
      while (frames === this.#frames && this.step !== this.target) {
        const step = this.target;
        const pictures = await frames.decode(step);
        if (frames === this.#frames) {
          Object.assign(this, { step, pictures });
          this.#emit("step");
        }
        for (const picture of pictures) picture.close?.();
      }
    } catch (error) {
      if (frames === this.#frames) this.pause();
      report(error);
    }
    if (this.#presenting === frames) this.#presenting = null;
  }

  #emit(type) {
    this.dispatchEvent(new Event(type));
  }
}
