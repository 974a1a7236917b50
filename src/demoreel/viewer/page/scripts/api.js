// Calls the server. Addresses are relative, so the page works through any forwarded port.

import { update } from "./state.js";

const ENTRY_HEADER = 5;

async function request(path, parameters, options) {
  const query = parameters ? `?${new URLSearchParams(parameters)}` : "";
  const response = await fetch(`api/${path}${query}`, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    update({ offline: true });
    throw new Error("The viewer does not answer. Is it still running, and the tunnel still open?");
  });
  update({ offline: response.status === 403 });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const getJson = async (path, parameters, signal) =>
  (await request(path, parameters, { signal })).json();

export const put = async (path, content = {}) =>
  (await request(path, null, { method: "PUT", body: JSON.stringify(content) })).json();

/** Returns a reply's JSON, and a function that takes so many of the numbers that follow it. */
export async function getPacked(path) {
  const buffer = await (await request(path)).arrayBuffer();
  let at = 8 + new DataView(buffer).getUint32(0, true);
  const content = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, at - 8)));
  const take = (count) => new Float64Array(buffer, (at += 8 * count) - 8 * count, count);
  return [content, take];
}

/** Returns a reply's entries: each an image file as a Blob, or the text of an error. */
export async function getImages(path, parameters, signal) {
  const buffer = await (await request(path, parameters, { signal })).arrayBuffer();
  const [view, entries] = [new DataView(buffer), []];
  for (let at = 0; at < buffer.byteLength;) {
    const content = new Uint8Array(buffer, at + ENTRY_HEADER, view.getUint32(at, true));
    entries.push(view.getUint8(at + 4) ? new Blob([content]) : new TextDecoder().decode(content));
    at += ENTRY_HEADER + content.length;
  }
  return entries;
}

/** Wraps a refresh so that one runs at a time, and the last run sees the latest state. */
export function oneAtATime(refresh, onError) {
  let [running, stale] = [false, false];
  return async () => {
    stale = true;
    if (running) return;
    running = true;
    while (stale) {
      stale = false;
      await refresh().catch(onError);
    }
    running = false;
  };
}
