// Defines the commands that ask for a text, and those that edit subtasks.

import { getJson } from "./api.js";
import { marksOf } from "./episodes.js";
import { allSaved, markChosen, markEpisode, shownEpisode } from "./marking.js";
import { pause, settledStep, wantedStep } from "./player.js";
import { ask } from "./prompt.js";
import { state } from "./state.js";
import { Refusal } from "./toast.js";
import { counted, stepRange } from "./words.js";

const earlier = (kind) =>
  allSaved()
    .then(() => getJson("texts"))
    .then((texts) => texts[kind]);
const chosenName = () =>
  state.selection.size
    ? counted(state.selection.size, "episode")
    : `episode ${shownEpisode().number}`;

async function savedMarks() {
  const episode = shownEpisode();
  await allSaved();
  return marksOf(episode);
}

async function stopAtStep() {
  pause();
  return settledStep();
}

export const instructionAt = ({ instructions }, step) =>
  instructions.findLast(([start]) => start <= step)?.[1] ?? "";

export const askTags = () =>
  ask(() => ({
    title: `Add tags to ${chosenName()}. Commas separate them, and -tag removes one`,
    offers: earlier("tags"),
    use(answer) {
      const tags = answer
        .split(",")
        .map((tag) => tag.trim())
        .filter(Boolean);
      const add = tags.filter((tag) => !tag.startsWith("-"));
      const remove = tags.filter((tag) => tag.startsWith("-")).map((tag) => tag.slice(1).trim());
      return tags.length && markChosen(() => ({ do: "tags", add, remove }));
    },
  }));

export const askNote = () =>
  ask(async () => ({
    title: `Note on ${chosenName()}`,
    text: state.selection.size ? "" : (await savedMarks()).note,
    use: (text) => markChosen(() => ({ do: "note", text })),
  }));

export const askInstruction = () =>
  ask(async () => {
    const own = !state.selection.size;
    const before = own
      ? ((await savedMarks()).task ?? instructionAt(state.episode, wantedStep()))
      : "";
    return {
      title: `Instruction of ${chosenName()}. An empty one restores the recorded text`,
      text: before,
      offers: earlier("task"),
      use: (text) => (own && text === before) || markChosen(() => ({ do: "instruction", text })),
    };
  });

export const askSubtask = () =>
  ask(async () => {
    const step = await stopAtStep();
    const edges = (await savedMarks()).subtasks.flatMap(([start, stop]) => [start, stop]);
    const start = Math.max(0, ...edges.filter((edge) => edge <= step));
    return {
      title: `Subtask of steps ${stepRange([start, step + 1])}`,
      offers: earlier("subtasks"),
      use: (text) => text && markEpisode(() => ({ do: "add subtask", step, text })),
    };
  });

async function subtaskAt(step) {
  const found = (await savedMarks()).subtasks.find(([start, stop]) => start <= step && step < stop);
  if (!found) throw new Refusal(`There is no subtask at step ${step}. S adds one.`);
  return found;
}

export const askSubtaskText = () =>
  ask(async () => {
    const step = await stopAtStep();
    const subtask = await subtaskAt(step);
    return {
      title: `Subtask of steps ${stepRange(subtask)}`,
      text: subtask[2],
      offers: earlier("subtasks"),
      use: (text) => text && markEpisode(() => ({ do: "rename subtask", step, text })),
    };
  });

export async function removeSubtask() {
  const step = await settledStep();
  await subtaskAt(step);
  markEpisode(() => ({ do: "remove subtask", step }));
}

/** Makes this step the first or the last of a subtask: of the one whose end is nearest. */
export async function moveSubtaskEnd(end) {
  const edge = (await settledStep()) + (end === "stop");
  const [own, far] = end === "start" ? [0, 1] : [1, 0];
  const movable = (await savedMarks()).subtasks.filter(
    (each) => (each[far] - edge) * (far - own) > 0,
  );
  const [nearest] = movable.sort((a, b) => Math.abs(a[own] - edge) - Math.abs(b[own] - edge));
  if (!nearest) throw new Refusal(`No subtask can ${end} here. S adds one.`);
  markEpisode(() => ({ do: "move subtask", step: nearest[0], [end]: edge }));
}

/** Takes these proposed subtasks, or else all. Without scores, the server proposes some now. */
export async function adoptSuggested(suggested = shownEpisode().suggested) {
  if (!state.status.scored) suggested = await getJson(`episodes/${state.episode.number}/subtasks`);
  if (!suggested.length) throw new Refusal("No gripper event or pause divides this episode.");
  const spans = suggested.map(([start, stop, text]) => ({ start, stop, text }));
  markEpisode(() => ({ do: "add subtasks", spans }));
}
