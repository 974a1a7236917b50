// Defines everything that a key or a button can do. The help is made from this table.

import { currentAddress } from "./address.js";
import { $ } from "./dom.js";
import * as labelling from "./labelling.js";
import {
  allSaved,
  isDecidedDrop,
  keepFrom,
  keepTo,
  markChosen,
  markDataset,
  markEpisode,
  shownEpisode,
} from "./marking.js";
import * as navigation from "./navigation.js";
import * as player from "./player.js";
import { ask } from "./prompt.js";
import { state, update } from "./state.js";
import { copy, Refusal, toast } from "./toast.js";
import { tileNames } from "./views/cameras.js";
import { openExport } from "./views/export.js";
import { counted } from "./words.js";
import { zoomBy } from "./zoom.js";

/** Runs at the key press and not in turn, because it moves the keyboard's focus. */
const atOnce = (run) => Object.assign((event) => run(event), { atOnce: true });
/** Goes on while its key is held down. */
const repeating = (run) => Object.assign((event) => run(event), { repeats: true });

const stepBy = (steps) => repeating(() => player.seekBy(steps));
const moveBy = (rows) => repeating(() => navigation.moveInList(rows));
const zoom = (factor) => repeating(async () => zoomBy(factor, await player.settledStep()));
const toggle = (key) => () => update({ [key]: !state[key] });
const focus = (id) => atOnce(() => ($(id).focus(), $(id).select()));

const decide = (verdict) => async () => {
  await markChosen(() => ({ do: verdict }));
  if (!state.selection.size) await navigation.moveInList(1);
};

const mark = (request) => () => markChosen(() => request);
const success = (value) => mark({ do: "success", value });

/** D agrees with a proposed drop, and takes back only one that a person made. */
const toggleDrop = () =>
  markChosen((marks) => ({ do: "drop", value: !isDecidedDrop(marks) }), {
    do: "drop",
    value: true,
  });

/** An undo shows the episode that it changed. */
const revert = (verb, done) => async () => {
  const { title, changed, first } = await markDataset(verb);
  toast(
    `${done} "${title}" in ${changed === 1 ? `episode ${first}` : counted(changed, "episode")}`,
  );
  if (changed === 1 && state.episode && first !== state.episode.number)
    await navigation.openEpisode(first);
};

export function goToFinding(finding) {
  update({ finding });
  if (finding.steps) player.seek(finding.steps[0]);
}

function nextFinding() {
  const { findings } = shownEpisode();
  if (!findings.length) throw new Refusal("This episode has no flags or findings.");
  goToFinding(findings[(findings.indexOf(state.finding) + 1) % findings.length]);
}

const toBoundary = (direction) =>
  repeating(async () => {
    const step = await player.settledStep();
    await allSaved();
    const { episode, marks } = state;
    const starts = [
      ...marks.subtasks,
      ...episode.suggested,
      ...episode.instructions,
      ...episode.events,
    ];
    const edges = [
      0,
      episode.length - 1,
      ...starts.map(([at]) => at),
      ...marks.keep.flatMap(([a, b]) => [a, b - 1]),
    ];
    const beyond = edges.filter((edge) => (edge - step) * direction > 0);
    if (beyond.length) player.seek(direction > 0 ? Math.min(...beyond) : Math.max(...beyond));
  });

export function goToStep(text) {
  const { length, number } = shownEpisode();
  if (!/^\d+$/.test(text) || Number(text) >= length) {
    throw new Refusal(`Episode ${number} has no step ${text}. Its last is ${length - 1}.`);
  }
  player.seek(Number(text));
}

const askStep = () => ask(() => ({ title: "Go to step", use: (text) => text && goToStep(text) }));

const askComparison = () =>
  ask(() => ({
    title: "Compare with episode",
    text: `${state.other?.number ?? shownEpisode().duplicates[0] ?? ""}`,
    use(text) {
      if (!/^\d*$/.test(text)) throw new Refusal(`${text} is no episode number.`);
      return navigation.compareWith(text ? Number(text) : null);
    },
  }));

function enlarge(index) {
  const name = tileNames()[index];
  if (name === undefined) throw new Refusal(`There is no camera ${index + 1}.`);
  update({ enlarged: state.enlarged === name ? null : name });
}

/** Leaves one thing at a time. */
function leave() {
  if (state.selection.size) update({ selection: new Set() });
  else if (tileNames().includes(state.enlarged)) update({ enlarged: null });
  else if (state.zoom) update({ zoom: null });
  else if (state.other) return navigation.compareWith(null);
  else update({ finding: null, showsBand: false });
}

const digits = Object.fromEntries([..."123456789"].map((digit, at) => [digit, () => enlarge(at)]));

const steps = {
  ArrowLeft: stepBy(-1),
  ArrowRight: stepBy(1),
  "Shift+ArrowLeft": stepBy(-10),
  "Shift+ArrowRight": stepBy(10),
};
const extensions = {
  "Shift+ArrowUp": repeating(() => navigation.extendSelection(-1)),
  "Shift+ArrowDown": repeating(() => navigation.extendSelection(1)),
};
const toEnd = () => player.seek(shownEpisode().length - 1);
const speed = (by) => () => player.changeSpeed(by);
const atStep = (action) => async () => action(await player.settledStep());
const moveEnd = (end) => () => labelling.moveSubtaskEnd(end);
const copyLink = () => copy(new URL(currentAddress(), location).href);

/** Each entry has a description, an action for each key, and perhaps the keys' names for the help. */
export const COMMANDS = {
  Move: [
    ["Play or pause", { Space: player.toggle }],
    ["One step, or ten with Shift", steps, ["←", "→"]],
    ["First and last step", { Home: () => player.seek(0), End: toEnd }],
    ["Previous and next boundary", { ",": toBoundary(-1), ".": toBoundary(1) }],
    ["Go to a step", { G: atOnce(askStep) }],
    ["Slower and faster", { "-": speed(-1), "+": speed(1) }],
    ["Previous and next episode", { ArrowUp: moveBy(-1), ArrowDown: moveBy(1) }, ["↑", "↓"]],
    ["Overview", { H: navigation.openOverview }],
    ["Search, and filter", { "/": focus("search"), F: focus("where") }],
  ],
  Review: [
    ["Accept, and go to the next", { A: decide("accept") }],
    ["Reject the proposals, and go on", { R: decide("reject") }],
    ["Mark as not reviewed", { "Shift+A": mark({ do: "unreview" }) }],
    ["Drop, or take that back", { D: toggleDrop }],
    ["Do not drop", { "Shift+D": mark({ do: "drop", value: false }) }],
    ["Keep from, and up to, this step", { I: atStep(keepFrom), O: atStep(keepTo) }],
    ["Remove the ranges", { X: () => markEpisode(() => ({ do: "remove ranges" })) }],
    ["Undo and redo", { Z: revert("undo", "Undid"), "Shift+Z": revert("redo", "Redid") }],
    ["Export", { "Shift+E": openExport }],
  ],
  Label: [
    ["Success and failure", { Y: success(true), N: success(false) }],
    ["Neither", { "Shift+Y": success(null) }],
    ["Tags", { T: atOnce(labelling.askTags) }],
    ["Note", { C: atOnce(labelling.askNote) }],
    ["Correct the instruction", { E: atOnce(labelling.askInstruction) }],
    ["End a subtask at this step", { S: atOnce(labelling.askSubtask) }],
    ["Take the proposed subtasks", { "Shift+S": () => labelling.adoptSuggested() }],
    ["Change the subtask's text", { L: atOnce(labelling.askSubtaskText) }],
    ["Move a start, or an end, here", { "[": moveEnd("start"), "]": moveEnd("stop") }],
    ["Remove the subtask", { Delete: labelling.removeSubtask }],
  ],
  Look: [
    ["Next flag or finding", { J: nextFinding }],
    ["Compare, and swap", { K: atOnce(askComparison), "Shift+K": navigation.swapCompared }],
    ["Band of the task's others", { B: toggle("showsBand") }],
    ["3D panel, and values", { P: toggle("showsScene"), V: toggle("showsValues") }],
    ["Enlarge a camera", digits, ["1", "…", "9"]],
    ["Zoom the plots out and in", { Q: zoom(2), W: zoom(0.5) }],
    ["Copy a link to this moment", { "Shift+C": copyLink }],
    ["Leave a zoom, comparison or selection", { Escape: leave }, ["Esc"]],
    ["This list", { "?": atOnce(() => $("help").showModal()) }],
  ],
  Select: [
    ["Select this episode", { M: () => navigation.toggleSelected(shownEpisode().number) }],
    ["Extend it", extensions, ["Shift+↑", "Shift+↓"]],
    ["Select all that are listed", { "Shift+M": navigation.selectListed }],
  ],
};
