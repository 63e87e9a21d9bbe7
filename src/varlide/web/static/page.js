// The list of photos, and the wiring between the controls, the viewer and the server.

import { forget, get, upload, view } from "./api.js";
import { DEFAULTS, onSettings, showSettings, toOptions } from "./controls.js";
import { pause, Preview } from "./preview.js";
import { Viewer } from "./viewer.js";

const SETTLE_MS = 120;
const THUMBNAIL_SIDE = 200;
const ZOOM_STEP = Math.SQRT2;

const $ = (id) => document.getElementById(id);
const photos = [];
let current = null;
let work = new AbortController();
let thumbnails = Promise.resolve();
let exporting = false;

const viewer = new Viewer($("stage"), $("split"), () => {
  $("zoom").value = `${Math.round(viewer.zoom * 100)}%`;
  $("fit").ariaPressed = viewer.fitted;
  $("actual").ariaPressed = !viewer.fitted && viewer.zoom === 1;
  refresh();
});
const preview = new Preview(viewer);

function report(text, share) {
  $("status").textContent = share === undefined ? text : `${text}…`;
  $("progress").hidden = share === undefined;
  $("progress").value = share ?? 0;
}

function showError(error) {
  $("error").hidden = !error;
  $("error").textContent = error?.message ?? "";
  if (error) report("");
}

/** Run `task` in place of whatever the stage was waiting for. The server drops the old request. */
async function replaceWork(task) {
  work.abort();
  const { signal } = (work = new AbortController());
  try {
    await task(signal);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

function refresh() {
  replaceWork(async (signal) => {
    const tell = (...state) => exporting || report(...state);
    tell("Restoring", 0);
    await pause(SETTLE_MS, signal);
    await preview.update(current, toOptions(current.settings), signal, tell);
    showError(null);
  });
}

function describe(photo, facts) {
  $("name").textContent = photo?.file.name ?? "";
  $("facts").textContent = facts ? [`${facts.width} × ${facts.height}`, `${facts.bits}-bit`, ...facts.notes].join(" · ") : "";
  $("panel").disabled = !facts;
  for (const score of ["visibility", "blur"]) {
    $(score).value = facts?.[score] ?? 0;
    $(`${score}-value`).value = facts?.[score].toFixed(2) ?? "–";
  }
  preview.clear();
  viewer.open(facts);
}

function select(photo) {
  current = photo;
  for (const each of photos) each.item.querySelector(".pick").ariaCurrent = each === photo;
  photo?.item.scrollIntoView({ block: "nearest", inline: "nearest" });
  showSettings(photo?.settings ?? DEFAULTS);
  showError(null);
  describe(photo, null);
  replaceWork(async (signal) => {
    if (!photo) return;
    report("Opening", 0);
    const facts = await upload(photo);
    if (!signal.aborted) describe(photo, facts);
  });
}

function countPhotos() {
  document.body.classList.toggle("empty", photos.length === 0);
  document.body.classList.toggle("several", photos.length > 1);
}

function add(files) {
  const added = [...files].map((file) => ({ file, settings: DEFAULTS, item: $("thumbnail").content.firstElementChild.cloneNode(true) }));
  for (const photo of added) {
    const [pick, removeButton] = photo.item.children;
    pick.title = pick.lastElementChild.textContent = photo.file.name;
    pick.onclick = () => select(photo);
    removeButton.ariaLabel = `Remove ${photo.file.name}`;
    removeButton.onclick = () => remove(photo);
    $("strip").append(photo.item);
    photos.push(photo);
    // One at a time, so that a large drop does not fill the server's queue.
    thumbnails = thumbnails.then(() => drawThumbnail(photo)).catch(() => photo.item.classList.add("failed"));
  }
  countPhotos();
  if (added.length) select(added[0]);
}

async function drawThumbnail(photo) {
  if (!photos.includes(photo)) return;
  const image = await view(photo, { show: "draft", size: THUMBNAIL_SIDE });
  photo.item.querySelector("img").replaceWith(image);
}

function remove(photo) {
  const at = photos.indexOf(photo);
  photos.splice(at, 1);
  photo.item.remove();
  countPhotos();
  if (photo === current) select(photos[at] ?? photos.at(-1) ?? null);
  (current?.item.querySelector(".pick") ?? $("choose")).focus();
  forget(photo).catch(showError);
}

function step(by) {
  if (photos.length > 1) select(photos.at((photos.indexOf(current) + by) % photos.length));
}

async function save(photo, onProgress) {
  const query = { ...toOptions(photo.settings), strip_metadata: !$("metadata").checked };
  if ($("format").value) query.format = $("format").value;
  const response = await get(photo, "export", query, { onProgress });
  const link = document.createElement("a");
  link.download = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function download(chosen) {
  if (exporting) return;
  exporting = true;
  showError(null);
  let saved = 0;
  for (const [at, photo] of chosen.entries()) {
    const onProgress = (share) => report(`Exporting ${photo.file.name}`, (at + share) / chosen.length);
    onProgress(0);
    await save(photo, onProgress).then(() => saved++, showError);
  }
  exporting = false;
  report(`Downloaded ${saved} of ${chosen.length}`);
}

onSettings((settings) => {
  current.settings = settings;
  showSettings(settings);
  refresh();
});
showSettings(DEFAULTS);

$("add").onclick = $("choose").onclick = () => $("files").click();
$("files").onchange = ({ target }) => {
  add(target.files);
  target.value = "";
};
$("fit").onclick = () => viewer.zoomTo(null);
$("actual").onclick = () => viewer.zoomTo(1);
$("zoom-in").onclick = () => viewer.zoomBy(ZOOM_STEP);
$("zoom-out").onclick = () => viewer.zoomBy(1 / ZOOM_STEP);
$("download").onclick = () => download([current]);
$("download-all").onclick = () => download([...photos]);
$("sync").onclick = () => {
  for (const photo of photos) photo.settings = current.settings;
  report(`Settings copied to ${photos.length} photos`);
};
$("controls").onsubmit = (event) => event.preventDefault();

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}

const BUTTON_KEYS = { 0: "fit", 1: "actual", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", o: "add", d: "download" };
const ACTION_KEYS = { b: () => viewer.flip(), n: () => step(1), p: () => step(-1) };
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === $("format")) return;
  const key = event.key.toLowerCase();
  $(BUTTON_KEYS[key])?.click();
  ACTION_KEYS[key]?.();
});
