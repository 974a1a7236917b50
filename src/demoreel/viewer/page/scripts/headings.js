// The words around the pictures: what the dataset is, and what the episode is.

import { $, button, counted, definition, noteItem, span } from "./dom.js";

const facts = (...parts) => parts.filter(Boolean).join(" · ");

export function showDataset({ name, path, format, episodes, fps, robot, edits, notes }) {
  const rate = fps ? `${Number(fps.toFixed(3))} fps` : "rate unknown";
  $("dataset-name").textContent = name;
  $("dataset-facts").textContent = facts(counted(episodes, "episode"), format, rate);
  $("dataset-edits").append(
    ...edits.map(({ edit, ...settings }) =>
      Object.assign(span("chip", `${edit}`.replaceAll("_", " ")), { title: JSON.stringify(settings) })),
  );
  $("dataset-about").append(robot ? definition("robot", robot) : "", definition("path", path));
  $("dataset-notes").append(...notes.map((note) => noteItem(note)));
}

export function showEpisode(dataset, episode, player) {
  const { number, length, splits, errors, findings, notes } = episode;
  const duration = dataset.fps && length && `${(length / dataset.fps).toFixed(1)} s`;
  const steps = (length || !errors.length) && counted(length, "step");
  document.title = `${dataset.name} · episode ${number}`;
  $("episode-number").textContent = `Episode ${number}`;
  $("episode-facts").textContent = facts(steps, duration, ...splits);
  $("instruction").textContent = "";
  const jump = ({ step }) => step !== null && button(`step ${step}`, "Go there", () => player.seek(step));
  $("problems").replaceChildren(
    ...errors.map((text) => noteItem({ severity: "error", text })),
    ...findings.map((finding) => noteItem(finding, jump(finding))),
    ...notes.map((note) => noteItem(note)),
  );
}

export function showInstruction({ instructions }, step) {
  const text = instructions.findLast(([start]) => start <= step)?.[1] ?? "";
  if ($("instruction").textContent !== text) $("instruction").textContent = text;
}
