// The current photo's controls. Their ranges and defaults are the server's.

import { reset, tune, useForAll } from "./actions.js";
import { current, faultOf, optionsOf, staysRaw } from "./derived.js";
import { $, setText } from "./dom.js";
import { slideByPointer } from "./slider.js";
import { state, subscribe } from "./state.js";

const sliders = [...$("adjust").querySelectorAll("[type=range]")];
const modes = [...$("adjust").querySelectorAll("[name=mode]")];

const valuesOf = (photo) => ({ ...state.setup.defaults, ...(photo && optionsOf(photo)) });

/** Where a slider rests: at its number, or at the one that its word stands for. Null until that is known. */
function positionOf(photo, name) {
  const value = valuesOf(photo)[name];
  if (typeof value === "number") return value;
  const tone = photo?.tone;
  return tone && (tone.options[name] ?? state.setup.defaults[name]) === value ? tone[name] : null;
}

function show(slider, photo) {
  const { id: name, step } = slider;
  const { low, high, with_ends: withEnds } = state.setup.ranges[name];
  const [value, position] = [valuesOf(photo)[name], positionOf(photo, name)];
  const row = slider.closest(".slider");
  [slider.min, slider.max] = withEnds ? [low, high] : [low + Number(step), high - step];
  slider.value = position ?? low;
  // Not disabled, which would drop the focus while the next photo opens.
  slider.ariaDisabled = position === null;
  const number = position === null ? "" : `${low < 0 && position > 0 ? "+" : ""}${Number(slider.value).toFixed(2)}`;
  slider.ariaValueText = [typeof value === "string" && value, number].filter(Boolean).join(" ");
  setText(row.querySelector("output"), slider.ariaValueText);
  row.classList.toggle("automatic", typeof value === "string");
  const ends = [Math.max(slider.min, 0), slider.value].map((end) => (100 * (end - slider.min)) / (slider.max - slider.min));
  row.style.setProperty("--from", `${Math.min(...ends)}%`);
  row.style.setProperty("--to", `${Math.max(...ends)}%`);
}

function draw() {
  const photo = current();
  const { exposure, shadows } = valuesOf(photo);
  $("adjust").classList.toggle("faulty", Boolean(photo && faultOf(photo)));
  $("tone").disabled = Boolean(photo && staysRaw(photo));
  for (const mode of modes) mode.checked = mode.value === (typeof exposure === "string" ? exposure : "manual");
  for (const slider of sliders) show(slider, photo);
  if (shadows === "auto" && $("auto-shadows").matches(":focus")) $("shadows").focus({ preventScroll: true });
  $("auto-shadows").hidden = shadows === "auto";
}

subscribe(draw);
sliders.forEach(slideByPointer);

$("adjust").oninput = ({ target }) => {
  const slider = target.name === "mode" ? $("exposure") : target;
  if (target.name === "mode" && target.value !== "manual") tune("exposure", target.value);
  else if (slider.ariaDisabled !== "true") tune(slider.id, Number(slider.value));
  else draw();
};
$("auto-shadows").onclick = () => tune("shadows", "auto");
$("reset").onclick = reset;
$("use-for-all").onclick = useForAll;
