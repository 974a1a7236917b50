// Turns key presses, and clicks on buttons with `data-key`, into commands.

import { COMMANDS } from "./commands.js";
import { $, div, element, kbd } from "./dom.js";
import { enqueue, isBusy } from "./queue.js";

const SYNONYMS = { " ": "Space", "=": "+", Backspace: "Delete" };
const MENU_KEYS = ["ArrowUp", "ArrowDown", "Home", "End", "Enter"];
const ROVING = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

const commands = Object.assign(
  {},
  ...Object.values(COMMANDS)
    .flat()
    .map(([, keys]) => keys),
);

function perform(command) {
  if (command.atOnce) command();
  else enqueue(command);
}

/** Shift counts with letters and arrows. With signs it is only how they are typed. */
function nameOf({ key, shiftKey }) {
  const name = SYNONYMS[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  return shiftKey && /^([A-Z]|Arrow\w+)$/.test(name) ? `Shift+${name}` : name;
}

/** Says whether the focused control has its own use for a key. */
function belongsToControl({ key, target }) {
  if (target.matches("input")) return true;
  if (target.matches("select")) return MENU_KEYS.includes(key);
  return key === " " && target.matches("button, summary");
}

function moveWithin(group, from, by) {
  const controls = [...group.querySelectorAll("a, button")];
  controls[controls.indexOf(from) + by]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (event.defaultPrevented || document.querySelector("dialog[open]")) return;
  // AltGr, with which some keyboards type [ and ], comes as Ctrl and Alt together.
  const isShortcut = metaKey || ctrlKey !== altKey;
  if (isShortcut && key.toUpperCase() !== "Z" && !(altKey && "[]".includes(key))) return;
  if (key === "Escape" && target.matches("input, select, .roving *")) return target.blur();
  if (belongsToControl(event)) return;
  if (key in ROVING && target.closest(".roving")) {
    event.preventDefault();
    return moveWithin(target.closest(".roving"), target, ROVING[key]);
  }
  const command = commands[nameOf(event)];
  if (!command) return;
  event.preventDefault();
  // A held key does not run up a backlog, and never marks twice.
  if (!event.repeat || (command.repeats && !isBusy())) perform(command);
});

let byPointer = false;
document.addEventListener("pointerdown", () => (byPointer = true), true);
document.addEventListener("keydown", () => (byPointer = false), true);

// A control that was used with the mouse gives the keys back.
document.addEventListener(
  "change",
  ({ target }) => byPointer && target.matches("select") && target.blur(),
);
document.addEventListener("click", ({ target, detail }) => {
  if (detail && document.activeElement.matches("a, button, summary")) document.activeElement.blur();
  if (target.matches("[data-closes]")) target.closest("dialog").close();
  const command = commands[target.closest("[data-key]")?.dataset.key];
  if (command && (detail < 2 || command.repeats)) perform(command);
});

for (const [heading, rows] of Object.entries(COMMANDS)) {
  const row = ([description, keys, names = Object.keys(keys)]) =>
    div("", element("dt", {}, ...names.map(kbd)), element("dd", {}, description));
  $("keys").append(
    element("section", {}, element("h3", {}, heading), element("dl", {}, ...rows.map(row))),
  );
}
