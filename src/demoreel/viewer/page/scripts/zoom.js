// Chooses the steps that the plots span, which follow the cursor when it leaves them.

import { clamp } from "./dom.js";
import { state, update, watch } from "./state.js";

const FEWEST_STEPS = 8;

const lastStep = () => state.episode.length - 1;

export const plottedSteps = () => state.zoom ?? [0, lastStep()];

function zoomTo(first, steps) {
  const start = clamp(Math.round(first), 0, lastStep() - steps);
  update({ zoom: steps >= lastStep() ? null : [start, start + steps] });
}

/** Multiplies the number of steps in sight, keeping the step `around` where it is. */
export function zoomBy(factor, around) {
  const [first, last] = plottedSteps();
  const steps = Math.max(
    FEWEST_STEPS,
    (factor > 1 ? Math.ceil : Math.floor)((last - first) * factor),
  );
  zoomTo(around - ((around - first) / Math.max(last - first, 1)) * steps, steps);
}

watch(["step"], ({ step, zoom, playing }) => {
  if (!zoom) return;
  const [first, last] = zoom;
  if (step < first || (step > last && playing)) zoomTo(step, last - first);
  else if (step > last) zoomTo(step - (last - first), last - first);
});
