// Builds elements. A dataset's text only ever enters the page through text nodes.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.filter((child) => child || child === 0);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

export const div = (className, ...children) => element("div", { className }, ...children);
export const span = (className, ...children) => element("span", { className }, ...children);
export const kbd = (key) => element("kbd", {}, key);

/** The second click of a double click is ignored: another button may have moved under it. */
export function button(className, title, action, ...children) {
  const onclick = (event) => event.detail < 2 && action(event);
  return element("button", { type: "button", className, title, onclick }, ...children);
}

/** Replaces the children. The keyboard's focus passes to the button that takes its button's place. */
export function fill(holder, ...children) {
  const buttons = () => [...holder.querySelectorAll("button, select")];
  const focused = buttons().indexOf(document.activeElement);
  holder.replaceChildren(...present(children));
  buttons()[focused]?.focus({ preventScroll: true });
}

/** Waits while the pointer is pressed in `holder`, where a redraw would lose its click or drag. */
export async function released(holder) {
  while (holder.matches(":active")) await new Promise((resume) => setTimeout(resume, 50));
}

/** Makes a group of controls one stop for Tab. The arrow keys move within it. */
export function roving(holder) {
  holder.classList.add("roving");
  holder.querySelectorAll("a, button").forEach((control, at) => (control.tabIndex = at ? -1 : 0));
  return holder;
}

/** Lets a long name wrap after its separators. */
export const breakable = (name) =>
  name.split(/(?<=[_./])/).flatMap((part) => [part, element("wbr")]);

export function definition(term, value, className = "") {
  return element(
    "div",
    {},
    element("dt", {}, ...breakable(term)),
    element("dd", { className }, value),
  );
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const onThemeChange = (listener) =>
  matchMedia("(prefers-color-scheme: light)").addEventListener("change", listener);

/** Sizes a canvas for the screen's pixels, and returns a pen that draws in CSS pixels. */
export function penFor(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

/** Reports the pointer's place across `ruler`, from 0 to 1, while it is held down on `target`. */
export function onDrag(target, { start, move, end, ruler = target }) {
  const across = (event) => {
    const { left, width } = ruler.getBoundingClientRect();
    return clamp((event.clientX - left) / width, 0, 1);
  };
  let dragging = false;
  target.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    dragging = true;
    target.setPointerCapture(event.pointerId);
    start?.(across(event), event);
  });
  target.addEventListener("pointermove", (event) => dragging && move(across(event), event));
  target.addEventListener("pointercancel", () => (dragging = false));
  target.addEventListener("pointerup", (event) => {
    if (!dragging) return;
    dragging = false;
    end?.(across(event), event);
  });
}
