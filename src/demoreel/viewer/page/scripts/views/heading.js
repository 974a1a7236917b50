// Shows the episode's number, instruction, labels, flags and findings above the cameras.

import { goToFinding } from "../commands.js";
import { $, button, element, fill, kbd, span } from "../dom.js";
import { instructionAt } from "../labelling.js";
import { isDecidedDrop, markEpisode } from "../marking.js";
import { compareWith } from "../navigation.js";
import { enqueueHere } from "../queue.js";
import { state, watch } from "../state.js";
import { counted, duration, facts, stepRange } from "../words.js";
import { findingItem } from "./findings.js";

const PROPOSALS = {
  drop: "Drop it",
  keep: "Trim it",
  subtasks: "Label its subtasks",
  lags: "Correct its lag",
};

/** Makes a button that acts on this episode only, even if another is on its way. */
export function episodeButton(className, title, action, ...children) {
  return button(className, title, () => enqueueHere(action), ...children);
}

export const removeButton = (title, request) =>
  episodeButton("remove", title, () => markEpisode(() => request), "×");

function keyButton(key, text) {
  const made = element("button", { type: "button" }, text, kbd(key));
  made.dataset.key = key;
  return made;
}

watch(["episode", "other"], ({ dataset, episode, other }) => {
  if (!episode) return;
  const { number, source, length, splits, errors, score, rank } = episode;
  $("episode-number").textContent = `Episode ${number}`;
  $("episode-facts").textContent = facts(
    source !== number && `from episode ${source}`,
    (length || !errors.length) && counted(length, "step"),
    dataset.fps && length && duration(length / dataset.fps),
    ...splits,
    score !== undefined && `score ${score.toFixed(2)}, rank ${rank}`,
  );
  $("toggle-compare").ariaPressed = Boolean(other);
});

// The longest instruction reserves the room, so that the layout holds still from step to step.
watch(["episode", "marks"], ({ episode, marks }) => {
  const texts = marks?.task ? [marks.task] : (episode?.instructions ?? []).map(([, text]) => text);
  $("instruction-room").textContent = texts.reduce((a, b) => (b.length > a.length ? b : a), "");
});

watch(["episode", "marks", "step"], ({ episode, marks, step }) => {
  const text = episode ? (marks.task ?? instructionAt(episode, step)) : "";
  if ($("instruction").textContent !== text) $("instruction").textContent = text;
});

watch(["marks"], ({ marks }) => {
  if (!marks) return;
  const { reviewed, success, tags, note, task, lags } = marks;
  const dropped = isDecidedDrop(marks);
  // Beside Drop, Accept reads as "keep", although it would accept a proposed drop.
  $("accept").hidden = Object.keys(marks.proposed).length > 0;
  $("accept").ariaPressed = reviewed;
  $("accept").firstChild.textContent = reviewed ? "Reviewed" : "Accept";
  $("drop").ariaPressed = dropped;
  $("drop").firstChild.textContent = dropped ? "Dropped" : "Drop";
  $("success").ariaPressed = success === true;
  $("failure").ariaPressed = success === false;
  // A click on a pressed button releases it, whereas its key only ever presses it.
  $("success").dataset.key = success === true ? "Shift+Y" : "Y";
  $("failure").dataset.key = success === false ? "Shift+Y" : "N";
  const tag = (text) =>
    span(
      "chip wraps info tag",
      text,
      removeButton("Remove this tag", { do: "tags", add: [], remove: [text] }),
    );
  const late = Object.entries(lags)
    .map(([name, steps]) => `${name} shifted by ${counted(steps, "step")}`)
    .join(", ");
  fill(
    $("labels"),
    ...tags.map(tag),
    task &&
      span(
        "chip other",
        "instruction corrected",
        removeButton("Restore the instruction", { do: "instruction", text: "" }),
      ),
    late && span("chip wraps other", late, removeButton("Do not shift", { do: "remove lags" })),
    note &&
      span("chip wraps note", note, removeButton("Remove the note", { do: "note", text: "" })),
  );
});

watch(["marks"], ({ marks }) => {
  const proposed = Object.entries(marks?.proposed ?? {});
  const reasons = proposed.map(([kind, reason]) =>
    span("reason", element("strong", {}, `${PROPOSALS[kind]}: `), reason),
  );
  const parts = [
    span("chip other", "proposed"),
    span("words", ...reasons),
    keyButton("A", "Accept"),
    keyButton("R", "Reject"),
  ];
  fill($("proposal"), ...(proposed.length ? parts : []));
});

function evidenceItem(finding) {
  const { steps, other } = finding;
  const place = steps && `${steps[1] - steps[0] > 1 ? "steps" : "step"} ${stepRange(steps)}`;
  const item = findingItem(
    finding,
    Number.isInteger(other) &&
      episodeButton(
        "",
        "Show the two side by side",
        () => compareWith(other),
        `Compare with ${other}`,
      ),
    steps && episodeButton("", "Go there (J)", () => goToFinding(finding), place),
  );
  item.ariaCurrent = finding === state.finding;
  return item;
}

watch(["episode", "finding"], ({ episode }) => {
  if (!episode) return;
  const errors = episode.errors.map((text) => findingItem({ severity: "error", text }));
  fill(
    $("problems"),
    ...errors,
    ...episode.findings.map(evidenceItem),
    ...episode.notes.map((note) => findingItem(note)),
  );
  $("problems").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
});

watch(
  ["dataset", "showsValues", "showsScene", "showsBand"],
  ({ showsValues, showsScene, showsBand }) => {
    $("toggle-inspector").ariaPressed = showsValues;
    $("toggle-scene").ariaPressed = showsScene;
    $("toggle-band").ariaPressed = showsBand;
  },
);
