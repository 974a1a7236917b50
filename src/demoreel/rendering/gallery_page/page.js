"use strict";
const main = document.querySelector("main");
const cards = [...main.children];
const playAll = document.getElementById("play-all");
const onScreen = new Set();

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

for (const card of cards) {
  watcher.observe(card);
  card.addEventListener("pointerenter", () => setPlaying(card, true));
  card.addEventListener("pointerleave", () => setPlaying(card, playingAll()));
  for (const video of videosOf(card)) {
    video.controls = false;
    video.addEventListener("pointerenter", () => (video.controls = true));
    video.addEventListener("pointerleave", (event) => {
      video.controls = event.pointerType === "touch";
    });
  }
}

playAll.addEventListener("click", () => {
  playAll.setAttribute("aria-pressed", !playingAll());
  for (const card of onScreen) setPlaying(card, playingAll());
});

document.getElementById("search").addEventListener("input", ({ target }) => {
  const query = target.value.trim().toLowerCase();
  for (const card of cards) {
    const text = card.querySelector(".instruction").textContent.toLowerCase();
    const matches = query.split(/\s+/).every((word) => text.includes(word));
    card.hidden = !matches && card.dataset.number !== query;
  }
});

document.getElementById("order").addEventListener("change", ({ target }) => {
  const sign = { stored: 0, shortest: 1, longest: -1 }[target.value];
  main.append(...[...cards].sort((a, b) => sign * (a.dataset.length - b.dataset.length)));
});
