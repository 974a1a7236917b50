// Formats a finding, a flag or a note as a line of a list.

import { element, span } from "../dom.js";
import { facts } from "../words.js";

export function findingItem({ severity, code, text, field, file, remedy }, ...more) {
  const where = facts(field, file);
  const words = span("words", where && span("place", where), text);
  return element(
    "li",
    { title: remedy ?? "" },
    span(`chip ${severity}`, code || severity),
    words,
    ...more,
  );
}
