// The timeline and the buttons under it.

import { $, clamp, colour, element, onDrag } from "./dom.js";

const LOADED_CELLS = 1000;
const MOST_TICKS = 300;

export class Transport {
  #episode = null;

  constructor(player, fps) {
    Object.assign(this, { player, fps });
    onDrag($("timeline"), (across) => player.seek(across * (player.length - 1)));
    $("play").onclick = () => player.toggle();
    $("back").onclick = () => player.seek(player.target - 1);
    $("forward").onclick = () => player.seek(player.target + 1);
    $("speed").onchange = () => (player.speed = Number($("speed").value));
    $("speed").onchange();
    $("step").onfocus = () => player.pause();
    $("step").onchange = () => {
      const typed = parseInt($("step").value, 10);
      player.seek(Number.isNaN(typed) ? player.target : typed);
      $("step").blur();
    };
    player.on("state", () => $("play").setAttribute("aria-pressed", player.playing));
    player.on("move", () => this.#showPosition());
  }

  changeSpeed(by) {
    const select = $("speed");
    select.selectedIndex = clamp(select.selectedIndex + by, 0, select.length - 1);
    select.onchange();
  }

  show(episode) {
    this.#episode = episode;
    $("transport").hidden = !episode.length;
    $("timeline").setAttribute("aria-valuemax", episode.length - 1);
    this.showLoaded([]);
  }

  showLoaded(steps) {
    const { length } = this.#episode;
    $("loaded").width = clamp(length, 1, LOADED_CELLS);
    const pen = $("loaded").getContext("2d");
    pen.fillStyle = colour("faint");
    for (const step of steps) pen.fillRect(Math.floor((step * $("loaded").width) / length), 0, 1, 1);
  }

  /** Ranges to keep, findings, and changes of instruction. */
  showMarks(kept) {
    const { instructions, findings } = this.#episode;
    const mark = (className, first, last, title) => {
      const made = element("div", { className, title });
      made.style.left = this.#across(first);
      if (last > first) made.style.width = this.#across(last - first);
      return made;
    };
    const located = findings.filter(({ step }) => step !== null).slice(0, MOST_TICKS);
    $("timeline-marks").replaceChildren(
      ...kept.map(([start, stop]) => mark("kept", start, stop - 1, "Kept")),
      ...instructions.slice(1, MOST_TICKS).map(([step, text]) => mark("change", step, step, text)),
      ...located.map(({ step, severity, text }) => mark(`finding ${severity}`, step, step, text)),
    );
  }

  #across(steps) {
    return `${clamp((100 * steps) / Math.max(this.#episode.length - 1, 1), 0, 100)}%`;
  }

  #showPosition() {
    const { target, length } = this.player;
    $("thumb").style.left = this.#across(target);
    $("timeline").setAttribute("aria-valuenow", target);
    $("step").value = target;
    const seconds = (step) => (step / this.fps).toFixed(2);
    const time = this.fps ? `  ${seconds(target).padStart(seconds(length).length)} s` : "";
    $("clock").textContent = `/ ${length - 1}${time}`;
  }
}
