// Marking the episode on show. The page shows a mark only once the server has saved it.

import { put } from "./api.js";
import { $, button, copy, report, span } from "./dom.js";

/** `onChange` gets the ranges to keep, each a start and an exclusive stop. */
export class Marks {
  #episode = null;
  #saving = Promise.resolve();

  constructor(dataset, player, onChange, onSaved) {
    Object.assign(this, { player, onChange, onSaved });
    $("drop").onclick = () => this.toggleDrop();
    $("keep-from").onclick = () => this.keepFrom();
    $("keep-to").onclick = () => this.keepTo();
    $("show-export").onclick = () => $("export").showModal();
    $("copy-command").onclick = () => copy(dataset.marksCommand);
    $("marks-command").textContent = dataset.marksCommand;
    $("download-marks").download = dataset.marksFile;
    showCounts(dataset.marks);
  }

  show(episode) {
    this.#episode = episode;
    $("drop").hidden = !episode?.exists;
    if (episode) this.#refresh();
  }

  toggleDrop() {
    this.#save("drop", "dropped", (dropped) => !dropped);
  }

  /** Keeps from here to the end, or to the end of the range that this step is in. */
  keepFrom() {
    const { target: start, length } = this.player;
    if (!length) return;
    this.#save("keep", "keep", (ranges) => {
      const around = ranges.find(([, stop]) => stop > start);
      if (around && around[0] <= start) return ranges.map((r) => (r === around ? [start, r[1]] : r));
      return [...ranges, [start, around ? around[0] : length]];
    });
  }

  /** Ends the range that starts nearest before this step, or one from the first step. */
  keepTo() {
    const { target, length } = this.player;
    if (!length) return;
    this.#save("keep", "keep", (ranges) => {
      const begun = ranges.findLast(([start]) => start <= target);
      return [...ranges.filter((range) => range !== begun), [begun?.[0] ?? 0, target + 1]];
    });
  }

  clearRanges() {
    if (this.player.length) this.#save("keep", "keep", () => []);
  }

  /** One at a time, each change starting from the last one's result. */
  #save(address, key, change) {
    const episode = this.#episode;
    if (!episode?.exists) return;
    const save = async () => {
      let value = change(episode[key]);
      if (key === "keep") value = value.toSorted((a, b) => a[0] - b[0]);
      showCounts(await put(`episodes/${episode.number}/${address}`, value));
      episode[key] = value;
      if (episode === this.#episode) this.#refresh();
      this.onSaved();
    };
    this.#saving = this.#saving.then(save).catch(report);
  }

  #refresh() {
    const { dropped, keep } = this.#episode;
    $("drop").setAttribute("aria-pressed", dropped);
    $("drop").textContent = dropped ? "Dropped" : "Drop";
    const chip = (range) => {
      const without = (ranges) => ranges.filter(([start]) => start !== range[0]);
      return span(
        "chip",
        button(`${range[0]}–${range[1] - 1}`, "Go to its start", () => this.player.seek(range[0])),
        button("×", "Remove this range", () => this.#save("keep", "keep", without)),
      );
    };
    $("ranges").replaceChildren(...keep.map(chip));
    this.onChange(keep);
  }
}

function showCounts({ dropped, trimmed }) {
  const parts = [dropped && `${dropped} dropped`, trimmed && `${trimmed} trimmed`].filter(Boolean);
  $("marks-count").textContent = parts.join("\n") || "No marks yet";
}
