// Shows the exact values of the current step, and the episode's attributes and measures.

import { getJson, oneAtATime } from "../api.js";
import { $, breakable, definition, div, element, fill, span } from "../dom.js";
import { state, watch } from "../state.js";
import { report } from "../toast.js";
import { facts } from "../words.js";

const MOST_VALUES_OPEN = 48;
const MILLISECONDS_WHILE_PLAYING = 250;

const opened = new Map();

function fieldElement({ field, type, shape, size, unit, role, names, groups, values, error }) {
  if (error || size === 1) {
    const className = error ? "error" : type === "string" ? "text" : "number";
    const row = definition(
      field,
      error ?? [values[0], groups[0]?.unit ?? unit].join(" ").trim(),
      className,
    );
    return element("dl", { title: type }, row);
  }
  const rows = values.flatMap((value, at) => {
    const group = groups.find(({ start }) => start === at);
    const heading = group && div("group", group.name, span("", group.unit));
    return [heading, definition(names?.[at] ?? `${at}`, value, "number")];
  });
  if (size > values.length) rows.push(definition("…", `${size - values.length} more`));
  const name = element(
    "strong",
    { className: ["state", "action"].includes(role) ? role : "" },
    ...breakable(field),
  );
  const summary = element(
    "summary",
    {},
    name,
    span("faint", facts(`${shape} ${type}`, !groups.length && unit)),
  );
  const details = element(
    "details",
    { open: opened.get(field) ?? size <= MOST_VALUES_OPEN },
    summary,
    element("dl", {}, ...rows),
  );
  summary.onclick = () => opened.set(field, !details.open);
  return details;
}

/** Where only the values differ, the elements stay, and with them the keyboard's focus. */
function showFields(made) {
  const parts = (elements, tag) => [...elements].flatMap((each) => [...each.querySelectorAll(tag)]);
  const names = (elements) =>
    parts(elements, "dt, summary, .error")
      .map((each) => each.textContent)
      .join();
  const shown = $("values").children;
  if (names(shown) !== names(made)) return $("values").replaceChildren(...made);
  const values = parts(made, "dd");
  parts(shown, "dd").forEach((value, at) => {
    if (value.textContent !== values[at].textContent) value.textContent = values[at].textContent;
  });
}

const refresh = oneAtATime(
  async () => {
    const { episode, step, showsValues } = state;
    if (step === null || !showsValues) return;
    const fields = await getJson(`episodes/${episode.number}/values`, { step });
    if (episode !== state.episode) return;
    $("values-heading").textContent = step < episode.length ? `Step ${step}` : "Final observation";
    showFields(fields.map(fieldElement));
    $("values").ariaBusy = step !== state.step && !state.playing;
    if (state.playing) await new Promise((go) => setTimeout(go, MILLISECONDS_WHILE_PLAYING));
  },
  (error) => state.offline || report(error),
);

watch(["episode"], ({ episode }) => {
  if (!episode) return;
  const about = [...(episode.file ? [["file", episode.file]] : []), ...episode.attributes];
  fill(
    $("attributes"),
    ...about.map(([name, value]) =>
      definition(name.replace(/^episode_metadata\//, ""), value, "text"),
    ),
  );
  fill(
    $("measures"),
    ...Object.entries(episode.measures).map(([name, value]) => definition(name, value, "number")),
  );
  $("values").replaceChildren();
});
// Until they arrive, the values of an earlier step are dimmed.
watch(["step"], ({ playing }) => playing || ($("values").ariaBusy = true));
watch(["episode", "step", "showsValues"], refresh);
