// Small helpers. Text from a dataset only ever enters the page through text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const button = (text, title, onclick) => element("button", { title, onclick }, text);
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
// `toLocaleString` would hold up the first frame while it loads its tables.
export const grouped = (n) => String(n).replace(/\B(?=(\d{3})+$)/g, ",");
export const counted = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? "" : "s"}`;
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** A number to so many significant digits. Whole numbers, such as counters, are left exact. */
export function brief(value, digits) {
  if (Number.isSafeInteger(value)) return String(value);
  if (Math.abs(value) >= 1e7) return value.toPrecision(digits);
  return String(Number(value.toPrecision(digits)));
}

/** A term and its value, as a row of a `dl`. */
export function definition(term, value, className = "") {
  return element("div", {}, element("dt", { title: term }, term), element("dd", { className }, value));
}

export function noteItem({ severity, code, text }, ...more) {
  return element("li", {}, span(`chip ${severity}`, code || severity), text, ...more);
}

/** Calls back with the pointer's place across `target`, from 0 to 1, while it is held down. */
export function onDrag(target, move) {
  const report = (event) => {
    const { left, width } = target.getBoundingClientRect();
    move(clamp((event.clientX - left) / width, 0, 1));
  };
  target.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    target.setPointerCapture(event.pointerId);
    report(event);
  });
  target.addEventListener("pointermove", (event) => {
    if (target.hasPointerCapture(event.pointerId)) report(event);
  });
}

let toastTimer;
export function toast(text, kind = "") {
  Object.assign($("toast"), { textContent: text, className: kind, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), kind ? 8000 : 1500);
}

/** For a promise's `catch`. A request that was called off is no failure. */
export function report(error) {
  if (error.name !== "AbortError") toast(error.message, "error");
}

export function copy(text) {
  navigator.clipboard.writeText(text).then(() => toast("Copied"), report);
}
