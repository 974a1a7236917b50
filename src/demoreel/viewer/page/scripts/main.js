// Joins the parts. The address, `#episode=3&step=17`, says what is on show.

import { getBytes, getJson, openDataset } from "./api.js";
import { Cameras } from "./cameras.js";
import { $, copy, report } from "./dom.js";
import { Frames } from "./frames.js";
import { showDataset, showEpisode, showInstruction } from "./headings.js";
import { Inspector } from "./inspector.js";
import { bindKeys } from "./keys.js";
import { EpisodeList } from "./list.js";
import { Marks } from "./marks.js";
import { Player } from "./player.js";
import { Plots } from "./plots.js";
import { Transport } from "./transport.js";

const MILLISECONDS_TO_SETTLE = 200;
const NOTHING = {
  length: 0, dropped: false, groups: [[], []], cameras: [], instructions: [], attributes: [],
  undrawn: [], keep: [], splits: [], findings: [], notes: [], errors: [],
};

const dataset = await openDataset();
const player = new Player(dataset.fps);
const list = new EpisodeList(dataset);
const cameras = new Cameras(player);
const plots = new Plots(player);
const transport = new Transport(player, dataset.fps);
const inspector = new Inspector(player);
const marks = new Marks(dataset, player, showKept, () => list.refresh());

let number = null;
let episode = null;
let loading = new AbortController();
let settling = 0;
let moving = Promise.resolve();

function showKept(ranges) {
  transport.showMarks(ranges);
  plots.showKept(ranges);
}

async function fetchEpisode(step, signal) {
  const address = `episodes/${number}`;
  try {
    const outline = { ...NOTHING, ...(await getJson(address, null, signal)), exists: true };
    if (!outline.length) return { outline };
    const frames = new Frames(outline, signal, () => {
      if (outline === episode) transport.showLoaded(frames.loaded);
    });
    // Alongside the curves, to save a round trip. The player reports any failure.
    frames.fetch(Math.min(step, outline.length - 1)).catch(() => {});
    return { outline, frames, curves: await getBytes(`${address}/curves`, null, signal) };
  } catch (error) {
    return { outline: { ...NOTHING, number, errors: [error.message] } };
  }
}

async function openEpisode(wanted, step) {
  number = wanted;
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  clearTimeout(settling);
  player.unload();
  marks.show(null);
  $("episode").classList.add("loading");
  const fetching = fetchEpisode(step, signal);
  list.select(number).catch(report);

  const { outline, frames, curves } = await fetching;
  if (signal.aborted) return;
  episode = outline;
  showEpisode(dataset, episode, player);
  transport.show(episode);
  cameras.show(episode);
  plots.show(episode, curves);
  inspector.show(episode, signal);
  marks.show(episode);
  player.load(frames, episode.length, step);
  if (!episode.length) finishLoading();
}

function finishLoading() {
  $("episode").classList.remove("loading");
  list.thumbnails.release();
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const whole = (key) => (/^\d+$/.test(address.get(key)) ? Number(address.get(key)) : null);
  const [wanted, step] = [whole("episode") ?? dataset.first, whole("step") ?? 0];
  if (wanted === number && player.length) player.seek(step);
  else openEpisode(wanted, step);
}

function link() {
  return new URL(`#episode=${number}${player.length ? `&step=${player.target}` : ""}`, location).href;
}

function updateAddress() {
  clearTimeout(settling);
  if (player.playing) return;
  // A link that was followed meanwhile wins, even if its event has yet to come.
  const { hash } = location;
  const update = () => location.hash === hash && history.replaceState(null, "", link());
  settling = setTimeout(update, MILLISECONDS_TO_SETTLE);
}

function moveInList(rows) {
  const move = async () => {
    const next = await list.neighbour(number, rows);
    if (next === undefined) return;
    history.pushState(null, "", `#episode=${next}`);
    followAddress();
  };
  moving = moving.then(move).catch(report);
}

const stepBy = (steps) => (event) => player.seek(player.target + steps * (event.shiftKey ? 10 : 1));

bindKeys([
  ["Play or pause", { " ": () => player.toggle() }],
  ["One step, or ten with Shift", { ArrowLeft: stepBy(-1), ArrowRight: stepBy(1) }],
  ["First and last step", { Home: () => player.seek(0), End: () => player.seek(player.length) }],
  ["Slower and faster", { "-": () => transport.changeSpeed(-1), "+": () => transport.changeSpeed(1) }],
  ["Previous and next episode", { ArrowUp: () => moveInList(-1), ArrowDown: () => moveInList(1) }],
  ["Drop the episode, or take that back", { D: () => marks.toggleDrop() }],
  ["Keep from this step, and up to this step", { I: () => marks.keepFrom(), O: () => marks.keepTo() }],
  ["Remove the episode's ranges", { X: () => marks.clearRanges() }],
  ["Show or hide the values", { V: () => inspector.toggle() }],
  ["Search", { "/": () => $("search").focus() }],
  ["This list", { "?": () => $("help").showModal() }],
]);
$("show-help").onclick = () => $("help").showModal();
$("copy-link").onclick = () => copy(link());
player.on("state", updateAddress);
player.on("move", updateAddress);
player.on("step", () => {
  showInstruction(episode, player.step);
  finishLoading();
});
addEventListener("hashchange", followAddress);

document.body.classList.toggle("no-cameras", !dataset.hasCameras);
showDataset(dataset);
followAddress();
