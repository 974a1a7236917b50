// Draws the lane of subtasks above the timeline. Their ends can be dragged.

import { $, clamp, div, fill, onDrag, span } from "../dom.js";
import { adoptSuggested, askSubtaskText } from "../labelling.js";
import { markEpisode } from "../marking.js";
import { seek } from "../player.js";
import { enqueueHere } from "../queue.js";
import { state, watch } from "../state.js";
import { Refusal } from "../toast.js";
import { stepRange } from "../words.js";
import { place } from "./transport.js";

const COLOURS = 6;

let dragging = false;

/** A text keeps its colour from one episode to the next. */
const colourOf = (text) =>
  [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % COLOURS;

/** Returns where a subtask that was drawn starts now, since an earlier drag may have moved it. */
function startOf([start, stop, text], { subtasks }) {
  const shared = (other) => Math.min(stop, other[1]) - Math.max(start, other[0]);
  const [found] = subtasks
    .filter((other) => other[2] === text && shared(other) > 0)
    .sort((a, b) => shared(b) - shared(a));
  if (!found) throw new Refusal("That subtask has changed meanwhile.");
  return found[0];
}

/** While an end is dragged, the cameras show the step that it would be at. */
function handle(block, subtask, end) {
  const [start, stop] = subtask;
  const { episode } = state;
  const grip = div(`grip ${end}`);
  const [low, high] = end === "start" ? [0, stop - 1] : [start + 1, episode.length];
  let edge = null;
  onDrag(grip, {
    ruler: $("subtasks"),
    start: () => ([edge, dragging] = [null, true]),
    move(across) {
      edge = clamp(Math.round(across * episode.length), low, high);
      place(block, end === "start" ? [edge, stop] : [start, edge]).classList.add("dragged");
      const step = end === "start" ? edge : edge - 1;
      enqueueHere(() => seek(step));
    },
    end() {
      const request = { do: "move subtask", [end]: edge };
      const describe = (marks) => ({ ...request, step: startOf(subtask, marks) });
      if (edge !== null) enqueueHere(() => markEpisode(describe));
    },
  });
  grip.onlostpointercapture = () => {
    dragging = false;
    if (edge === null) draw(state, new Set());
  };
  return grip;
}

function block(className, subtask, hint) {
  const text = span("text", subtask[2]);
  const made = place(div(`subtask ${className}`, text), subtask);
  made.title = `${subtask[2]}: steps ${stepRange(subtask)}. ${hint}`;
  return made;
}

function marked(subtask) {
  const made = block(`colour${colourOf(subtask[2])}`, subtask, "Double-click to change the text.");
  made.firstChild.onclick = () => enqueueHere(() => seek(subtask[0]));
  made.firstChild.ondblclick = askSubtaskText;
  made.classList.toggle("proposed", "subtasks" in state.marks.proposed);
  made.append(handle(made, subtask, "start"), handle(made, subtask, "stop"));
  return made;
}

function suggested(subtask) {
  const made = block("proposed suggested", subtask, "Click to take it, or press Shift+S for all.");
  made.onclick = ({ detail }) => detail < 2 && enqueueHere(() => adoptSuggested([subtask]));
  return made;
}

function draw({ episode, marks, saving }, changed) {
  // Replacing the grip that is held would end its drag.
  if (changed.has("episode")) dragging = false;
  if (dragging) return;
  // A drag whose saving failed goes back to where it was.
  if (!episode?.length || (changed.size === 1 && changed.has("saving") && saving)) return;
  const free = ([start, stop]) =>
    !marks.subtasks.some((other) => start < other[1] && other[0] < stop);
  const blocks = [...episode.suggested.filter(free).map(suggested), ...marks.subtasks.map(marked)];
  fill(
    $("subtasks"),
    ...(blocks.length
      ? blocks
      : [
          span("hint faint", "S labels a subtask that ends here. Shift+S proposes some."),
        ]),
  );
}

watch(["episode", "marks", "saving"], draw);
