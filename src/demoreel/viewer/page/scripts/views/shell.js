// Draws what surrounds every view: the dataset's name, the review's progress and the banners.

import { $, fill, span } from "../dom.js";
import { watch } from "../state.js";
import { counted, facts, grouped } from "../words.js";

watch(["dataset"], ({ dataset: { name, episodes, format, fps, edits, hasCameras, hasScene } }) => {
  const rate = fps ? `${Number(fps.toFixed(3))} fps` : "fps unknown";
  const chip = ({ edit, ...settings }) =>
    Object.assign(span("chip", `${edit}`.replaceAll("_", " ")), {
      title: JSON.stringify(settings),
    });
  $("dataset-name").textContent = name;
  $("dataset-facts").textContent = facts(counted(episodes, "episode"), format, rate);
  fill($("dataset-edits"), ...edits.map(chip));
  $("toggle-scene").hidden = !hasScene;
  document.body.classList.toggle("no-cameras", !hasCameras);
});

watch(["dataset", "episode", "showsValues"], ({ dataset, episode, showsValues }) => {
  document.title = facts(dataset.name, episode && `episode ${episode.number}`);
  $("overview").hidden = Boolean(episode);
  $("episode").hidden = !episode;
  $("inspector").hidden = !episode || !showsValues;
  $("show-overview").ariaPressed = !episode;
});

watch(["status", "saving"], ({ dataset, status, saving }) => {
  const { reviewed, dropped, trimmed, proposed } = status.counts;
  const count = (n, what) => n && `${grouped(n)}\u00a0${what}`;
  $("progress").value = reviewed / dataset.episodes;
  $("reviewed-count").textContent = `${grouped(reviewed)} of ${grouped(dataset.episodes)} reviewed`;
  $("saving").textContent = saving ? "Saving…" : "";
  $("marks-count").textContent = facts(
    count(dropped, "dropped"),
    count(trimmed, "trimmed"),
    count(proposed, "proposed"),
  );
});

watch(["selection"], ({ selection }) => {
  $("selection").hidden = !selection.size;
  $("selection-count").textContent = `${counted(selection.size, "episode")} selected`;
});

watch(["offline"], ({ offline }) => ($("offline").hidden = !offline));
watch(["opening"], ({ opening }) => $("episode").classList.toggle("loading", opening !== null));
