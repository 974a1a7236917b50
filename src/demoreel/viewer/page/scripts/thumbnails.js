// The list's pictures: one request at a time, and only for rows that are still in sight.

import { getBytes } from "./api.js";
import { element } from "./dom.js";

const MOST_KEPT = 2000;

export class Thumbnails {
  #addresses = new Map();
  #wanted = [];
  #state = "held";

  /** Nothing is fetched before this, so that the first frame comes first. */
  release() {
    if (this.#state !== "held") return;
    this.#state = "idle";
    this.#fetch();
  }

  /** Takes pairs of an episode's number and the element that is to hold its picture. */
  fill(wanted) {
    this.#wanted = wanted;
    this.#place();
    this.#fetch();
  }

  #place() {
    for (const [number, holder] of this.#wanted) {
      const src = this.#addresses.get(number);
      if (src && !holder.firstChild) holder.append(element("img", { src, alt: "" }));
    }
  }

  async #fetch() {
    if (this.#state !== "idle") return;
    this.#state = "fetching";
    for (let next; (next = this.#wanted.find(([number]) => !this.#addresses.has(number))); ) {
      // The list reports a server that is gone.
      const bytes = await getBytes(`episodes/${next[0]}/thumbnail`).catch(() => null);
      if (!bytes) break;
      const file = new Blob([bytes], { type: "image/jpeg" });
      this.#addresses.set(next[0], file.size ? URL.createObjectURL(file) : "");
      if (this.#addresses.size > MOST_KEPT) {
        const [[oldest, address]] = this.#addresses;
        URL.revokeObjectURL(address);
        this.#addresses.delete(oldest);
      }
      this.#place();
    }
    this.#state = "idle";
  }
}
