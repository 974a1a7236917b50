// The dialog with the commands that apply the marks.

import { getJson, put } from "../api.js";
import { $, button, fill, span } from "../dom.js";
import { allSaved, markDataset } from "../marking.js";
import { enqueue } from "../queue.js";
import { state, update, watch } from "../state.js";
import { copy } from "../toast.js";
import { counted, facts, grouped } from "../words.js";
import { findingItem } from "./findings.js";

export async function openExport() {
  await allSaved();
  const { copy: command, inPlace, notInPlace } = await put("export");
  update({ status: await getJson("status") });
  $("marks-command").textContent = command ?? "";
  $("as-copy").hidden = !command;
  $("in-place-command").textContent = inPlace ?? "";
  $("in-place").hidden = !inPlace;
  $("not-in-place").textContent = notInPlace ?? "";
  $("download-marks").download = state.dataset.marksFile;
  if (!$("export").open) $("export").showModal();
}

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
