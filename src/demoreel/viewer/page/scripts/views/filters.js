// Connects the controls that search, filter and sort the list.

import { $, button, fill, span } from "../dom.js";
import { changeQuery, openFirstListed, pick } from "../navigation.js";
import { enqueue } from "../queue.js";
import { state, watch } from "../state.js";
import { brief, cellText, grouped } from "../words.js";

const SHOWS = {
  all: "All episodes",
  unreviewed: "Not reviewed",
  reviewed: "Reviewed",
  proposed: "With proposals",
  flagged: "Flagged",
  findings: "With findings",
  kept: "Not dropped",
  dropped: "Dropped",
  trimmed: "With ranges",
};
const NEEDS_COLUMN = { flagged: "score", findings: "findings" };

export const sortColumn = () => state.query.sort.replace(/^-/, "");
export const isFalling = () => state.query.sort.startsWith("-");

const change = (changes) => enqueue(() => changeQuery(changes));

/** Keeps an open menu open, unless its options have changed. */
function offer(select, options, value) {
  const values = (all) => JSON.stringify([...all].map((option) => option.value));
  if (values(select.options) !== values(options)) select.replaceChildren(...options);
  select.value = value;
}

function pickChip([column, value]) {
  const text = Array.isArray(value)
    ? `${brief(value[0], 6)} ≤ ${column} < ${brief(value[1], 6)}`
    : `${column}: ${cellText(value)}`;
  return span(
    "chip wraps info",
    text,
    button("remove", "Remove this filter", () => enqueue(() => pick(column)), "×"),
  );
}

watch(["status", "query"], ({ dataset, status: { columns }, query }) => {
  const shows = Object.entries(SHOWS).filter(
    ([show]) => show === query.show || (NEEDS_COLUMN[show] ?? "episode") in columns,
  );
  const splits = Object.entries(dataset.splits).map(([name, n]) => [
    `split:${name}`,
    `${name} (${grouped(n)})`,
  ]);
  offer(
    $("show"),
    [...shows, ...splits].map(([value, text]) => new Option(text, value)),
    query.show,
  );
  const names = new Set(["episode", "length", "task", ...Object.keys(columns), sortColumn()]);
  offer(
    $("sort"),
    [...names].map((name) => new Option(name, name)),
    sortColumn(),
  );
  $("direction").textContent = isFalling() ? "↓" : "↑";
});

watch(["query"], ({ query }) => {
  for (const key of ["search", "where"])
    if (document.activeElement !== $(key)) $(key).value = query[key];
  fill($("picks"), ...Object.entries(JSON.parse(query.picks)).map(pickChip));
});

watch(["queryError"], ({ queryError }) => {
  $("query-error").textContent = queryError ?? "";
  $("where").ariaInvalid = Boolean(queryError);
});

// A search follows the typing. An expression counts once it is finished, or emptied.
$("search").oninput = () => change({ search: $("search").value });
$("where").oninput = () => $("where").value || change({ where: "" });
$("where").onchange = () => change({ where: $("where").value.trim() });
for (const box of [$("search"), $("where")]) {
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    box.blur();
    enqueue(() => state.episode && openFirstListed());
  };
}
$("show").onchange = () => change({ show: $("show").value });
$("sort").onchange = () => change({ sort: `${isFalling() ? "-" : ""}${$("sort").value}` });
$("direction").onclick = () => change({ sort: `${isFalling() ? "" : "-"}${sortColumn()}` });
