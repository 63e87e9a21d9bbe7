// Mouse, touch, arrow keys and zoom buttons on the stage.

import { same } from "./derived.js";
import { split, splitAt } from "./divider.js";
import { $ } from "./dom.js";
import { state, update } from "./state.js";
import { Viewer } from "./viewer.js";

const ZOOM_STEP = Math.SQRT2;
const PAN_STEP = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const stage = $("stage");
const pointers = new Map();
/** While the divider is dragged: where it was. */
let splitBefore = null;

export const viewer = new Viewer(stage, () => {
  const { view } = viewer;
  $("zoom").value = view ? `${Math.round(viewer.zoom * 100)}%` : "";
  $("fit").ariaPressed = viewer.fitted;
  $("actual").ariaPressed = !viewer.fitted && viewer.zoom === 1;
  if (!same(view, state.view)) update(state, { view });
});

const on = (type, listener) => stage.addEventListener(type, listener, { passive: false });

on("pointerdown", (event) => {
  if (event.button !== 0) return;
  stage.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  // A second finger makes it a pinch, wherever the first one came down.
  if (pointers.size > 1 && splitBefore !== null) splitAt(splitBefore);
  splitBefore = pointers.size === 1 && event.target === $("split") ? split : null;
});
on("lostpointercapture", (event) => {
  if (event.target !== stage) return;
  pointers.delete(event.pointerId);
  splitBefore = null;
});
on("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  const gap = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
  const box = stage.getBoundingClientRect();
  if (other) viewer.zoomBy(gap(event) / gap(last), other);
  else if (splitBefore !== null) splitAt((100 * (event.clientX - box.left)) / box.width);
  else viewer.panBy(last.clientX - event.clientX, last.clientY - event.clientY);
});
on("dblclick", (event) => viewer.zoomTo(viewer.fitted ? 1 : null, event));
on("wheel", (event) => {
  event.preventDefault();
  viewer.zoomBy(Math.exp(-event.deltaY / 400), event);
});
on("keydown", (event) => {
  if (event.target !== stage || !ARROWS[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  viewer.panBy(...ARROWS[event.key].map((step) => step * PAN_STEP));
});

$("fit").onclick = () => viewer.zoomTo(null);
$("actual").onclick = () => viewer.zoomTo(1);
$("zoom-in").onclick = () => viewer.zoomBy(ZOOM_STEP);
$("zoom-out").onclick = () => viewer.zoomBy(1 / ZOOM_STEP);
