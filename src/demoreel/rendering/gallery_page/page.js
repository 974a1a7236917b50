"use strict";
const main = document.querySelector("main");
const cards = [...main.children];
const playAll = document.getElementById("play-all");
const onScreen = new Set();
const pinned = new Set();

const videosOf = (card) => [...card.querySelectorAll("video")];
const playingAll = () => playAll.getAttribute("aria-pressed") === "true";

// An episode's cameras start together, so that they show the same moment.
function setPlaying(card, playing) {
  const videos = videosOf(card);
  const time = videos[0]?.currentTime;
  for (const video of videos) {
    video.loop = true;
    if (video.currentTime !== time) video.currentTime = time;
    if (playing) video.play().catch(() => {}); // Rejected when a pause comes first.
    else video.pause();
  }
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) onScreen.add(target);
    else onScreen.delete(target);
    if (playingAll()) setPlaying(target, isIntersecting);
  }
});

// A click keeps an episode playing after the pointer has left, and the next one pauses it.
function togglePinned(card) {
  if (!pinned.delete(card)) pinned.add(card);
  setPlaying(card, pinned.has(card));
}

for (const card of cards) {
  watcher.observe(card);
  card.addEventListener("pointerenter", () => setPlaying(card, true));
  card.addEventListener("pointerleave", () => setPlaying(card, playingAll() || pinned.has(card)));
  for (const video of videosOf(card)) {
    // The controls would cover every thumbnail, so they show only under the pointer or the focus.
    const showControls = () => (video.controls = video.matches(":hover, :focus-within"));
    for (const type of ["pointerenter", "pointerleave", "focus", "blur"]) {
      video.addEventListener(type, () => setTimeout(showControls));
    }
    video.addEventListener("focus", () => (video.controls = true));
    showControls();
    video.addEventListener("click", (event) => {
      event.preventDefault();
      togglePinned(card);
    });
  }
}

playAll.addEventListener("click", () => {
  playAll.setAttribute("aria-pressed", !playingAll());
  for (const card of onScreen) setPlaying(card, playingAll());
});

const [search, order] = ["search", "order"].map((id) => document.getElementById(id));

function filter() {
  const query = search.value.trim().toLowerCase();
  for (const card of cards) {
    const words = card.dataset.words.toLowerCase();
    const matches = query.split(/\s+/).every((word) => words.includes(word));
    card.hidden = !matches && card.dataset.number !== query;
  }
}

function sort() {
  const sign = { stored: 0, shortest: 1, longest: -1 }[order.value];
  const sorted = [...cards].sort((a, b) => sign * (a.dataset.length - b.dataset.length));
  if (sorted.some((card, at) => card !== main.children[at])) main.append(...sorted);
}

search.addEventListener("input", filter);
order.addEventListener("change", sort);
// After Back, the browser fills the controls in again without an event.
addEventListener("pageshow", () => setTimeout(() => (filter(), sort())));
