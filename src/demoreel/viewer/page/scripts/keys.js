// The keyboard, and the dialog that lists it.

import { $, element } from "./dom.js";

const NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

/** Each binding is a description, and what each of its keys does. */
export function bindKeys(bindings) {
  const actions = Object.assign({}, ...bindings.map(([, keys]) => keys));
  for (const [description, keys] of bindings) {
    const caps = Object.keys(keys).map((key) => element("kbd", {}, NAMES[key] ?? key));
    $("keys").append(element("dt", {}, ...caps), element("dd", {}, description));
  }
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const { key, target } = event;
    if (target.matches("input, select")) {
      if (key === "Escape" || (key === "Enter" && target.matches("input"))) target.blur();
      return;
    }
    if (key === " " && target.matches("button, summary")) return;
    const action = actions[key === "=" ? "+" : key] ?? actions[key.toUpperCase()];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
  // A control that was used with the mouse gives the keys back.
  document.addEventListener("click", ({ target, detail }) => {
    if (detail) target.closest("button, summary")?.blur();
    if (target.matches("[data-closes]")) target.closest("dialog").close();
  });
  document.addEventListener("change", ({ target }) => target.matches("select") && target.blur());
}
