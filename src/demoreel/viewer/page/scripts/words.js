// Formats numbers and table cells as text.

// `toLocaleString` would hold up the first frame while it loads its tables.
export const grouped = (n) => String(n).replace(/\B(?=(\d{3})+$)/g, ",");
export const counted = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? "" : "s"}`;
export const facts = (...parts) => parts.filter(Boolean).join(" · ");
export const stepRange = ([start, stop]) =>
  stop - start > 1 ? `${start}–${stop - 1}` : `${start}`;

/** Returns so many significant digits. Whole numbers, such as counters, are left exact. */
export function brief(value, digits) {
  if (Number.isSafeInteger(value) || !Number.isFinite(value)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  if (Math.abs(value) >= 1e7) return rounded.toExponential();
  return Math.abs(value) < 0.01 ? tiny(value, digits) : String(rounded);
}

function tiny(value, digits) {
  const rounded = Number(value.toPrecision(Math.max(digits - 1, 1)));
  return Math.abs(value) < 0.001 ? rounded.toExponential() : String(rounded);
}

export function cellText(value) {
  if (Array.isArray(value)) return value.map(cellText).join(", ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? brief(value, 4) : (value ?? "");
}

export function duration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
