// Fetches one episode's frames ahead of the cursor, and keeps them compressed in bounded memory.

import { getImages } from "./api.js";
import { clamp } from "./dom.js";

const MOST_BYTES = 256 << 20;
const MOST_STEPS_AHEAD = 1000;
const PIXELS_A_REQUEST = 6e6;
const PREFETCHES = 3;

export class Frames {
  onLoad = () => {};
  #steps = new Map();
  #pending = new Map();
  #requests = new AbortController();
  #bytes = 0;
  #prefetching = 0;
  #cursor = 0;
  #next = null; // The step that is being decoded before it is asked for, and its images.

  constructor({ number, cameras, length, hasFinal }) {
    Object.assign(this, { number, cameras, count: length + hasFinal });
    const pixels = cameras.reduce((sum, c) => sum + (c.width * c.height || 640 * 480), 0);
    this.stepsARequest = clamp(Math.floor(PIXELS_A_REQUEST / pixels), 2, 32);
  }

  get loaded() {
    return [...this.#steps.keys()];
  }

  has(step) {
    return this.#steps.has(step) || !this.cameras.length;
  }

  close() {
    this.#requests.abort();
    this.#decodeAhead(null);
  }

  async fetch(step) {
    if (!this.has(step)) await (this.#pending.get(step) ?? this.#load(step, 1));
  }

  /** Returns an ImageBitmap, or the text of an error, for each camera. */
  async decode(step) {
    if (!this.cameras.length || !this.count) return [];
    const follows = step === this.#cursor + 1;
    this.#cursor = step;
    await this.fetch(step);
    let images = null;
    if (this.#next?.step === step) [images, this.#next] = [this.#next.images, null];
    images ??= this.#images(step);
    // While no step is skipped, the next is decoded as this one is drawn.
    this.#decodeAhead(follows && this.has(step + 1) ? step + 1 : null);
    return images.finally(() => this.#prefetch());
  }

  #decodeAhead(step) {
    this.#next?.images.then((unused) => unused.forEach((image) => image.close?.()));
    this.#next = step === null ? null : { step, images: this.#images(step) };
  }

  #images(step) {
    const { files } = this.#steps.get(step);
    const decode = (file) => createImageBitmap(file, { colorSpaceConversion: "none" });
    const unreadable = () => "The browser cannot decode this frame.";
    const images = files.map((file) =>
      file instanceof Blob ? decode(file).catch(unreadable) : file,
    );
    return Promise.all(images);
  }

  #load(start, count) {
    const steps = Array.from({ length: count }, (_, index) => start + index);
    const loading = getImages(
      `episodes/${this.number}/frames`,
      { start, count },
      this.#requests.signal,
    )
      .then((files) => this.#keep(steps, files))
      .finally(() => steps.forEach((step) => this.#pending.delete(step)));
    for (const step of steps) this.#pending.set(step, loading);
    return loading;
  }

  #keep(steps, received) {
    this.#makeRoom();
    steps.forEach((step, index) => {
      const files = received.filter((_, at) => at % steps.length === index);
      const bytes = files.reduce((sum, file) => sum + (file.size ?? file.length), 0);
      this.#steps.set(step, { files, bytes });
      this.#bytes += bytes;
    });
    this.onLoad();
  }

  #makeRoom() {
    if (this.#bytes <= MOST_BYTES) return;
    const distance = (step) => Math.abs(step - this.#cursor);
    for (const step of this.loaded.sort((a, b) => distance(b) - distance(a))) {
      if (this.#bytes <= 0.9 * MOST_BYTES) return;
      this.#bytes -= this.#steps.get(step).bytes;
      this.#steps.delete(step);
    }
  }

  #prefetch() {
    const missing = (step) =>
      step >= 0 && step < this.count && !this.has(step) && !this.#pending.has(step);
    const fitting = (0.4 * MOST_BYTES * this.#steps.size) / this.#bytes;
    const reach = Math.floor(Math.min(MOST_STEPS_AHEAD, fitting));
    // Steps ahead of the cursor come first, and then those behind it.
    for (const first of [this.#cursor, this.#cursor - reach]) {
      for (let start = first; start < first + reach; start++) {
        if (this.#prefetching >= PREFETCHES || this.#requests.signal.aborted) return;
        if (!missing(start)) continue;
        let count = 1;
        while (count < this.stepsARequest && missing(start + count)) count++;
        this.#prefetching++;
        // A failure is reported when the cursor gets there.
        this.#load(start, count)
          .finally(() => this.#prefetching--)
          .then(
            () => this.#prefetch(),
            () => {},
          );
      }
    }
  }
}
