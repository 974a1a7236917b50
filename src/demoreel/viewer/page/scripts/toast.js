// Shows short messages above the page.

import { $ } from "./dom.js";

const MILLISECONDS = { "": 1800, warning: 6000, error: 10000 };

/** A refusal says that something cannot be done just now, and is shown as a warning. */
export class Refusal extends Error {}

let timer;

export function toast(text, kind = "") {
  // Good news does not cover an error that may not have been read.
  if (!kind && !$("toast").hidden && $("toast").className === "error") return;
  Object.assign($("toast"), { textContent: text, className: kind, hidden: false });
  clearTimeout(timer);
  timer = setTimeout(() => ($("toast").hidden = true), MILLISECONDS[kind]);
}

/** Shows an error. A request that was aborted is no failure. */
export function report(error, consequence = "") {
  if (error.name === "AbortError") return;
  toast(`${error.message} ${consequence}`.trim(), error instanceof Refusal ? "warning" : "error");
}

export function copy(text) {
  navigator.clipboard.writeText(text).then(() => toast("Copied"), report);
}
