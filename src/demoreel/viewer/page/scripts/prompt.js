// Shows the box for typing a label. It opens at the key press, even if earlier keys are waiting,
// so that what is typed next is never taken for commands.

import { $, element, fill } from "./dom.js";
import { enqueue } from "./queue.js";

const MOST_OFFERED = 7;

let current = null;

/** `prepare` runs in turn, and returns the `title`, a starting `text`, `offers` and `use(answer)`. */
export function ask(prepare) {
  const question = { offers: [], chosen: -1, ready: false };
  const answered = new Promise((resolve) => (question.resolve = resolve));
  current = question;
  $("prompt-title").textContent = "…";
  $("prompt-text").value = "";
  showOffers();
  $("prompt").showModal();

  const giveUp = () =>
    question === current && ($("prompt-title").textContent = "This will not be applied");
  const run = async () => {
    const { title, text, offers, use } = await prepare();
    if (question === current) {
      question.ready = true;
      $("prompt-title").textContent = title;
      if (text && !$("prompt-text").value)
        Object.assign($("prompt-text"), { value: text }).select();
      question.start = text;
      // Without offers, the answer can still be typed.
      offers?.then(
        (texts) => showOffers(Object.assign(question, { offers: texts })),
        () => {},
      );
    }
    const answer = await answered;
    if (answer !== null) await use(answer);
  };
  enqueue(() => run().catch((error) => (giveUp(), Promise.reject(error))), giveUp);
}

function offered() {
  const typed = $("prompt-text").value;
  const words = typed === current.start ? [] : typed.toLowerCase().split(/\s+/);
  const fits = (text) => words.every((word) => text.toLowerCase().includes(word));
  return current.offers.filter(fits).slice(0, MOST_OFFERED);
}

function showOffers() {
  if (!current) return;
  const item = (text, at) =>
    element(
      "li",
      { role: "option", ariaSelected: `${at === current.chosen}`, onclick: () => finish(text) },
      text,
    );
  fill($("prompt-offers"), ...offered().map(item));
}

function finish(answer) {
  const question = current;
  current = null;
  $("prompt-text").blur(); // Otherwise it keeps the focus until the next frame, and takes a key.
  $("prompt").close();
  // An empty answer removes a label, unless it was given before that label could be seen.
  question?.resolve(answer || question.ready ? answer : null);
}

$("prompt-text").addEventListener("input", () => {
  current.chosen = -1;
  showOffers();
});
$("prompt").addEventListener("keydown", (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(move || ["Enter", "Escape"].includes(event.key))) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.key === "Escape") return finish(null);
  if (event.key === "Enter")
    return finish(offered()[current.chosen] ?? $("prompt-text").value.trim());
  current.chosen = Math.max(-1, Math.min(current.chosen + move, offered().length - 1));
  showOffers();
});
$("prompt").addEventListener("cancel", () => finish(null));
