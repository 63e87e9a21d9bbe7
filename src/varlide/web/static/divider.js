// The line between Before and After, and the choice of seeing only one of them.

import { $ } from "./dom.js";
import { clamp } from "./viewer.js";

const MODES = ["both", "before", "after"];
const KEY_STEPS = { ArrowLeft: -2, ArrowDown: -2, ArrowRight: 2, ArrowUp: 2, Home: -100, End: 100 };

/** The divider's place, in percent of the stage's width. */
export let split = 50;
let mode = "both";

function draw() {
  const at = { both: split, before: 100, after: 0 }[mode];
  $("stage").style.setProperty("--split", `${at}%`);
  $("split").setAttribute("aria-valuenow", Math.round(at));
  $("before-tag").hidden = at === 0;
  $("after-tag").hidden = at === 100;
  for (const button of $("sides").children) button.ariaPressed = button.value === mode;
}

export function splitAt(percent) {
  split = clamp(percent, 0, 100);
  mode = "both";
  draw();
}

function showSides(chosen) {
  mode = chosen;
  if (split < 5 || split > 95) split = 50;
  draw();
}

export const nextSides = () => showSides(MODES[(MODES.indexOf(mode) + 1) % MODES.length]);

for (const button of $("sides").children) button.onclick = () => showSides(button.value);
$("split").onkeydown = (event) => {
  if (!KEY_STEPS[event.key]) return;
  event.preventDefault();
  splitAt(split + KEY_STEPS[event.key]);
};
draw();
