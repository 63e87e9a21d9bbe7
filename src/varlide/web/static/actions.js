// What the user can do to the list of photos and their settings.

import { release } from "./api.js";
import { randomName } from "./connection.js";
import { current, faultOf, nameOf, same } from "./derived.js";
import { drop, keep } from "./files.js";
import { announce, DEFAULT_CHOICES, newPhoto, state, update } from "./state.js";
import { tidyFiles } from "./storage.js";
import { counted } from "./words.js";

const MOST_UNDOS = 20;

export function select(photo) {
  update(state, { currentId: photo?.id ?? null });
}

export function step(by) {
  const { photos } = state;
  if (photos.length) select(photos.at((photos.indexOf(current()) + by) % photos.length));
}

function insert(added) {
  update(state, { photos: [...state.photos, ...added].sort((first, second) => first.order - second.order) });
}

/** Open each `{ file, path }`. One that is listed already keeps its settings. Returns how many were. */
export function add(entries) {
  const listed = new Set(state.photos);
  let order = Math.max(Date.now(), state.photos.at(-1)?.order ?? 0);
  let repeats = 0;
  const photos = entries.map(({ file, path }) => {
    const found = { path, size: file.size, modified: file.lastModified };
    const alike = [...listed].filter((photo) => photo.size === file.size && nameOf(photo) === file.name);
    // A lost file may come back from another folder, and phones date a file anew each time it is picked.
    const known = alike.find((photo) => photo.path === path && photo.modified === found.modified) ?? alike.find(faultOf);
    if (!known) return newPhoto({ id: randomName(), order: ++order, file, ...found });
    listed.delete(known);
    if (faultOf(known)) update(known, { file: known.kept ? null : file, error: null, ...found });
    else repeats++;
    return known;
  });
  insert(photos.filter((photo) => !state.photos.includes(photo)));
  photos.forEach(keep);
  if (photos.length) select(photos.find((photo) => !faultOf(photo)) ?? photos[0]);
  return repeats;
}

function allowUndo(label, run) {
  update(state, { undos: [...state.undos, { label, run }].slice(-MOST_UNDOS) });
  announce(label);
}

export function undo() {
  const last = state.undos.at(-1);
  if (!last) return;
  update(state, { undos: state.undos.slice(0, -1) });
  last.run();
  announce(`Undone: ${last.label}`);
}

export function remove(photos) {
  const staying = state.photos.filter((photo) => !photos.includes(photo));
  const shown = current();
  if (photos.includes(shown)) select(staying.find((photo) => photo.order > shown.order) ?? staying.at(-1));
  update(state, { photos: staying });
  photos.forEach(drop);
  photos.forEach(release);
  state.photos.forEach(keep); // There may be room for more now.
  allowUndo(`Removed ${photos.length === 1 ? nameOf(photos[0]) : counted(photos.length, "file")}`, () => {
    insert(photos);
    photos.forEach(keep);
    select(photos[0]);
  });
}

export function tune(name, value) {
  const { defaults } = state.setup;
  const all = { ...defaults, ...current().settings, [name]: value };
  const settings = Object.fromEntries(Object.entries(all).filter(([key, chosen]) => chosen !== defaults[key]));
  update(current(), { settings });
}

function replaceSettings(photos, settings, label) {
  const before = photos.map((photo) => photo.settings);
  for (const photo of photos) update(photo, { settings });
  allowUndo(label, () => {
    // A photo that has been tuned since keeps that work.
    photos.forEach((photo, at) => same(photo.settings, settings) && update(photo, { settings: before[at] }));
  });
}

export function reset() {
  replaceSettings([current()], {}, `Reset ${nameOf(current())}`);
}

export function useForAll() {
  replaceSettings(state.photos, current().settings, `Copied the settings to ${counted(state.photos.length, "photo")}`);
}

export function choose(changes) {
  update(state, { choices: { ...state.choices, ...changes } });
}

/** Forget everything, here and on the server. */
export function clear() {
  state.job?.controller.abort();
  state.photos.forEach(release);
  update(state, { photos: [], currentId: null, choices: DEFAULT_CHOICES, undos: [] });
  tidyFiles();
  announce("Cleared. This browser keeps nothing now.");
}
