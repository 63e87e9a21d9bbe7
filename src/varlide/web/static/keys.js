// Keyboard shortcuts. They work wherever the focus is, since the page has no field to type in.

import { step, undo } from "./actions.js";
import { nextSides } from "./divider.js";
import { $ } from "./dom.js";

const click = (id) => () => $(id).click();

const REPEATING = { "+": click("zoom-in"), "=": click("zoom-in"), "-": click("zoom-out"), n: () => step(1), p: () => step(-1) };
const SINGLE = { 0: click("fit"), 1: click("actual"), o: click("add"), d: click("download"), b: nextSides, z: undo };
const IN_STRIP = { arrowright: REPEATING.n, arrowleft: REPEATING.p };

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  const action = REPEATING[key] ?? SINGLE[key] ?? ($("strip").contains(event.target) && IN_STRIP[key]);
  if (!action) return;
  event.preventDefault(); // Or a menu would also jump to the entry with that letter.
  if (!event.repeat || !SINGLE[key]) action();
});
