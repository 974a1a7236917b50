// Shows the dialog with the commands that apply the marks.

import { getJson, oneAtATime, put } from "../api.js";
import { $, button, fill, span } from "../dom.js";
import { allSaved, markDataset } from "../marking.js";
import { enqueue } from "../queue.js";
import { state, update, watch } from "../state.js";
import { copy, report } from "../toast.js";
import { counted, facts, grouped } from "../words.js";
import { findingItem } from "./findings.js";

const TRYING = "Checking whether the dataset can be changed in place…";

let triedRevision = null;

export async function openExport() {
  await allSaved();
  const commands = await put("export");
  update({ status: await getJson("status") });
  showCommands(commands);
  $("download-marks").download = state.dataset.marksFile;
  if (!$("export").open) $("export").showModal();
  tryCommands();
}

function showCommands({ copy: command, copyFails, inPlace, notInPlace }) {
  $("marks-command").textContent = command ?? "";
  $("as-copy").hidden = !command;
  $("copy-fails").textContent = copyFails ? `This command would stop. ${copyFails}` : "";
  $("in-place-command").textContent = inPlace ?? "";
  $("in-place").hidden = !inPlace;
  $("not-in-place").textContent = inPlace ? "" : (notInPlace ?? TRYING);
}

/** Has the server make a dry run of each command, and again if the marks change meanwhile. */
const tryCommands = oneAtATime(async () => {
  triedRevision = state.status.revision;
  $("in-place").hidden = true;
  const commands = await put("export", { dryRun: true });
  if (triedRevision === state.status.revision) showCommands(commands);
}, report);

watch(["status"], ({ status }) => {
  if ($("export").open && status.revision !== triedRevision) tryCommands();
});

function warning(text, remedy, what) {
  const action = button("", "Z undoes this", () => enqueue(() => markDataset(what)), remedy);
  return findingItem({ severity: "warning", text }, action);
}

watch(["status"], ({ dataset, status: { counts } }) => {
  const { written, reviewed, dropped, trimmed, labelled, proposed, others } = counts;
  const parts = Object.entries({ dropped, trimmed, labelled }).map(
    ([what, n]) => `${grouped(n)} ${what}`,
  );
  $("export-summary").textContent = facts(
    `${grouped(reviewed)} of ${grouped(dataset.episodes)} reviewed`,
    ...parts,
  );
  fill(
    $("export-count"),
    "It writes ",
    span("count", counted(written, "episode")),
    " to a new dataset, OUT.",
  );
  fill(
    $("export-warnings"),
    proposed > 0 &&
      warning(
        `Proposals for ${counted(proposed, "episode")} are not reviewed, and are applied too.`,
        "Remove them",
        "remove proposals",
      ),
    others > 0 &&
      warning(
        `The file also has marks for ${counted(others, "episode")} not shown here.`,
        "Remove them",
        "remove others",
      ),
  );
});

$("copy-command").onclick = () => copy($("marks-command").textContent);
$("copy-in-place").onclick = () => copy($("in-place-command").textContent);
