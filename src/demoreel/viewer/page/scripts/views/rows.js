// Builds an episode's link and badges for the list, the grid and the table.

import { addressOf } from "../address.js";
import { element, span } from "../dom.js";
import { openEpisode, toggleSelected } from "../navigation.js";
import { enqueue } from "../queue.js";
import { state } from "../state.js";

/** A click opens the episode. With Ctrl, Shift or the command key, it selects it instead. */
export function episodeLink(className, { number, values }, ...children) {
  const onclick = (event) => {
    event.preventDefault();
    const selects = event.ctrlKey || event.metaKey || event.shiftKey;
    enqueue(() => (selects ? toggleSelected(number) : openEpisode(number)));
  };
  const href = addressOf({ episode: number });
  const link = element("a", { className, href, tabIndex: -1, onclick }, ...children);
  link.classList.toggle("dropped", values.dropped);
  link.dataset.number = number;
  return link;
}

export function highlight(holder) {
  for (const link of holder.querySelectorAll("[data-number]")) {
    const number = Number(link.dataset.number);
    link.ariaCurrent = number === (state.opening ?? state.episode?.number);
    link.classList.toggle("selected", state.selection.has(number));
  }
}

export function badges({
  values: { reviewed, dropped, trimmed, proposed, success, flags, findings },
}) {
  const codes = [...(flags ?? []), ...(findings ?? [])];
  const badge = (className, text, title) => Object.assign(span(className, text), { title });
  const verdict = dropped
    ? ["error", "drop"]
    : trimmed
      ? ["good", "trim"]
      : proposed && ["other", "label"];
  return [
    reviewed && badge("tick good", "✓", "Reviewed"),
    verdict &&
      badge(
        `chip ${proposed ? "other proposed" : verdict[0]}`,
        `${verdict[1]}${proposed ? "?" : ""}`,
        proposed ? "Proposed" : "Marked",
      ),
    codes.length > 0 && badge("chip warning", `⚑${codes.length}`, codes.join(", ")),
    success === false && !verdict && badge("chip error", "fail", "Not a success"),
  ];
}
