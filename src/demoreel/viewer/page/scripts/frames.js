// One episode's frames: fetched ahead of the cursor, and kept compressed in bounded memory.

import { getBytes } from "./api.js";
import { clamp } from "./dom.js";

const MOST_BYTES = 256 << 20;
const MOST_STEPS_AHEAD = 1000;
const PIXELS_A_REQUEST = 6e6;
const PREFETCHES = 2;
const ENTRY_HEADER = 5;

export class Frames {
  #steps = new Map();
  #pending = new Map();
  #bytes = 0;
  #prefetching = 0;
  #cursor = 0;

  constructor(episode, signal, onLoad) {
    Object.assign(this, { episode, signal, onLoad });
    const pixels = episode.cameras.reduce((sum, c) => sum + (c.width * c.height || 640 * 480), 0);
    this.stepsARequest = clamp(Math.floor(PIXELS_A_REQUEST / pixels), 2, 32);
  }

  has(step) {
    return this.#steps.has(step) || !this.episode.cameras.length;
  }

  get loaded() {
    return this.#steps.keys();
  }

  async fetch(step) {
    if (!this.has(step)) await (this.#pending.get(step) ?? this.#load(step, 1));
  }

  /** For each camera, an ImageBitmap or the text of an error. */
  async decode(step) {
    if (!this.episode.cameras.length) return [];
    this.#cursor = step;
    await this.fetch(step);
    const { files } = this.#steps.get(step);
    const decode = (file) => createImageBitmap(file, { colorSpaceConversion: "none" });
    const unreadable = () => "The browser cannot decode this frame.";
    const pictures = files.map((file) => (file instanceof Blob ? decode(file).catch(unreadable) : file));
    return Promise.all(pictures).finally(() => this.#prefetch());
  }

  #load(start, count) {
    const steps = Array.from({ length: count }, (_, index) => start + index);
    const loading = getBytes(`episodes/${this.episode.number}/frames`, { start, count }, this.signal)
      .then((buffer) => this.#keep(steps, buffer))
      .finally(() => steps.forEach((step) => this.#pending.delete(step)));
    for (const step of steps) this.#pending.set(step, loading);
    return loading;
  }

  #keep(steps, buffer) {
    const view = new DataView(buffer);
    const entries = steps.map(() => ({ files: [], bytes: buffer.byteLength / steps.length }));
    for (let at = 0, index = 0; at < buffer.byteLength; index++) {
      const content = new Uint8Array(buffer, at + ENTRY_HEADER, view.getUint32(at, true));
      const file = view.getUint8(at + 4) ? new Blob([content]) : new TextDecoder().decode(content);
      entries[index % steps.length].files.push(file);
      at += ENTRY_HEADER + content.length;
    }
    this.#makeRoom();
    steps.forEach((step, index) => this.#steps.set(step, entries[index]));
    this.#bytes += buffer.byteLength;
    this.onLoad();
  }

  #makeRoom() {
    if (this.#bytes <= MOST_BYTES) return;
    const distance = (step) => Math.abs(step - this.#cursor);
    for (const step of [...this.loaded].sort((a, b) => distance(b) - distance(a))) {
      if (this.#bytes <= 0.9 * MOST_BYTES) return;
      this.#bytes -= this.#steps.get(step).bytes;
      this.#steps.delete(step);
    }
  }

  #prefetch() {
    const missing = (step) =>
      step >= 0 && step < this.episode.length && !this.has(step) && !this.#pending.has(step);
    const fitting = (0.4 * MOST_BYTES * this.#steps.size) / this.#bytes;
    const reach = Math.floor(Math.min(MOST_STEPS_AHEAD, fitting));
    // Ahead of the cursor first, and then behind it.
    for (const first of [this.#cursor, this.#cursor - reach]) {
      for (let start = first; start < first + reach; start++) {
        if (this.#prefetching >= PREFETCHES || this.signal.aborted) return;
        if (!missing(start)) continue;
        let count = 1;
        while (count < this.stepsARequest && missing(start + count)) count++;
        this.#prefetching++;
        // A failure is reported when the cursor gets there.
        this.#load(start, count)
          .finally(() => this.#prefetching--)
          .then(() => this.#prefetch(), () => {});
      }
    }
  }
}
