// Draws the timeline and the buttons under it. Each step has a cell of equal width.

import { goToStep } from "../commands.js";
import { $, clamp, colour, div, fill, onDrag, span } from "../dom.js";
import { pause, seek, SPEEDS } from "../player.js";
import { enqueue, enqueueHere } from "../queue.js";
import { state, update, watch } from "../state.js";
import { stepRange } from "../words.js";
import { episodeButton, removeButton } from "./heading.js";

const LOADED_CELLS = 1000;
const MOST_TICKS = 300;

const share = (steps) => `${clamp((100 * steps) / state.episode.length, 0, 100)}%`;

/** Lays an element over some steps of the timeline. */
export function place(made, [start, stop]) {
  Object.assign(made.style, { left: share(start), width: share(stop - start) });
  return made;
}

function showCounter({ dataset: { fps }, episode, step }) {
  if (step === null) return;
  const { length } = episode;
  $("thumb").style.translate = share(step + 0.5);
  Object.assign($("timeline"), { ariaValueNow: step, ariaValueMax: length - 1 });
  if (document.activeElement !== $("step")) $("step").value = step < length ? step : "final";
  const seconds = (steps) => (steps / fps).toFixed(2);
  $("clock").textContent =
    `/ ${length - 1}${fps ? `  ${seconds(step).padStart(seconds(length).length)} s` : ""}`;
}

function showMarks({ episode, marks }) {
  $("transport").hidden = !episode?.length;
  if (!episode?.length) return;
  const mark = (className, steps, title) => place(Object.assign(div(className), { title }), steps);
  const ticks = [...episode.instructions.slice(1), ...episode.events].slice(0, MOST_TICKS);
  const located = episode.findings.filter(({ steps }) => steps).slice(0, MOST_TICKS);
  fill(
    $("timeline-marks"),
    ...marks.keep.map((range) => mark("kept", range, "Kept")),
    ...ticks.map(([step, text]) => mark("change", [step, step], text)),
    ...located.map(({ steps, severity, text }) => mark(`finding ${severity}`, steps, text)),
  );
  const chip = (range) =>
    span(
      "chip",
      episodeButton("", "Go to its start", () => seek(range[0]), stepRange(range)),
      removeButton("Remove this range", { do: "remove range", step: range[0] }),
    );
  fill($("ranges"), ...marks.keep.map(chip));
}

function showLoaded({ episode, loaded }) {
  if (!episode) return;
  $("loaded").width = clamp(episode.length, 1, LOADED_CELLS);
  const pen = $("loaded").getContext("2d");
  pen.fillStyle = colour("faint");
  for (const step of loaded)
    pen.fillRect(Math.floor((step * $("loaded").width) / episode.length), 0, 1, 1);
}

const scrub = (across) =>
  enqueueHere(() =>
    seek(Math.min(Math.floor(across * state.episode.length), state.episode.length - 1)),
  );
onDrag($("timeline"), { start: scrub, move: scrub });

$("speed").append(
  ...SPEEDS.map((speed) => new Option(`${speed}×`, speed, speed === 1, speed === 1)),
);
$("speed").onchange = () => update({ speed: Number($("speed").value) });

$("step").onfocus = () => {
  pause();
  $("step").select();
};
$("step").onclick = () => $("step").select();
$("step").onblur = () => showCounter(state);
$("step").onkeydown = ({ key }) => {
  if (key !== "Enter") return;
  const typed = $("step").value.trim();
  $("step").blur();
  enqueue(() => goToStep(typed));
};

watch(["episode", "step"], showCounter);
watch(["episode", "marks"], showMarks);
watch(["loaded"], showLoaded);
watch(["speed"], ({ speed }) => ($("speed").value = speed));
watch(["playing"], ({ playing }) => ($("play").ariaPressed = playing));
watch(["waiting"], ({ waiting }) => $("transport").classList.toggle("waiting", waiting));
