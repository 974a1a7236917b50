// Shows the overview: the dataset's contents, its findings and the review's progress.

import { getJson, oneAtATime } from "../api.js";
import { $, button, div, element, fill, released, span } from "../dom.js";
import { markDataset } from "../marking.js";
import { changeQuery } from "../navigation.js";
import { enqueue } from "../queue.js";
import { state, watch } from "../state.js";
import { startWork } from "../status.js";
import { toast } from "../toast.js";
import { counted, duration, facts, grouped } from "../words.js";
import { distribution } from "./distributions.js";
import { findingItem } from "./findings.js";
import "./grid.js";

const MILLISECONDS_A_POLL = 500;

const addedCharts = [];
let drawn = "";
let poll = 0;

const action = (text, title, run) => button("", title, () => enqueue(run), text);
const figure = (value, name) => div("figure", element("strong", {}, value), span("faint", name));

async function propose() {
  const { changed } = await markDataset("propose");
  toast(
    changed
      ? `Proposed marks for ${counted(changed, "episode")}. A accepts, and R rejects.`
      : "There is nothing new to propose.",
  );
  if (changed) changeQuery({ show: "proposed" });
}

function showActions({ scored, scoring, canPropose }, { unread, scanning }) {
  const score = action(
    scoring ? "Scoring…" : "Score the episodes",
    "Flag episodes that are worse than others of their task",
    () => startWork("scores"),
  );
  score.disabled = scoring;
  fill(
    $("overview-actions"),
    unread > 0 &&
      !scanning &&
      action("Read every episode", "This may download the whole dataset", () => startWork("scan")),
    !scored && score,
    canPropose && action("Propose marks", "Turn the flags into marks to accept or reject", propose),
  );
}

function showFigures({ episodes, fps }, { reviewed, dropped }, { charts, steps, unread }) {
  const tasks = charts.find(({ column }) => column === "task")?.distinct;
  const soFar = unread ? "+" : "";
  fill(
    $("figures"),
    figure(grouped(episodes), "episodes"),
    steps > 0 && figure(grouped(steps) + soFar, "steps"),
    steps > 0 && fps && figure(duration(steps / fps) + soFar, "recorded"),
    tasks && figure(grouped(tasks) + soFar, tasks === 1 ? "task" : "tasks"),
    figure(grouped(reviewed), "reviewed"),
    figure(grouped(dropped), "dropped"),
  );
}

function showFindings({ findings, unnamedMarks, counts }) {
  const item = (finding) => {
    const list =
      finding.episodes &&
      action("List them", "Show only these episodes", () =>
        changeQuery({ search: finding.episodes }),
      );
    const made = findingItem(finding, list);
    made.querySelector(".words").append(span("remedy faint", finding.remedy));
    return made;
  };
  const warning = (text, ...more) =>
    findingItem({ severity: "warning", code: "marks", text }, ...more);
  fill(
    $("dataset-findings"),
    unnamedMarks &&
      warning("The marks file does not name its dataset. Check that it was made for this one."),
    counts.others > 0 &&
      warning(
        `The file also has marks for ${counted(counts.others, "episode")} not shown here.`,
        action("Remove them", "Z undoes this", () => markDataset("remove others")),
      ),
    ...findings.map(item),
  );
}

function showCharts(charts, columns) {
  const others = Object.keys(columns).filter(
    (name) => !charts.some(({ column }) => column === name),
  );
  const key = JSON.stringify([charts, others, state.query.picks]);
  if (key === drawn) return;
  drawn = key;
  fill($("charts"), ...charts.map(distribution));
  $("add-chart").replaceChildren(
    new Option("Add a chart…", ""),
    ...others.map((name) => new Option(name)),
  );
}

const refresh = oneAtATime(
  async () => {
    clearTimeout(poll);
    if (state.episode || state.opening !== null) return;
    const charts = [...addedCharts, ...Object.keys(JSON.parse(state.query.picks))].join("\n");
    const summary = await getJson("overview", { ...state.query, charts });
    await released($("overview"));
    const { dataset, status } = state;
    const reading = summary.unread > 0 && `${counted(summary.unread, "episode")} yet to be read`;
    $("overview-facts").textContent = facts(dataset.robot, dataset.path, reading);
    showActions(status, summary);
    showFigures(dataset, status.counts, summary);
    showFindings(status);
    showCharts(summary.charts, status.columns);
    if (summary.scanning) poll = setTimeout(refresh, MILLISECONDS_A_POLL);
  },
  () => {}, // The list and the banner report a wrong query and a server that is gone.
);

$("add-chart").onchange = () => {
  addedCharts.push($("add-chart").value);
  refresh();
};
// This waits until the address has been read, in case that names an episode.
watch(["episode", "opening", "query", "status"], () => setTimeout(refresh));
