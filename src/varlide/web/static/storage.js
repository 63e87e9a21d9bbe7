// The list of photos, their settings and the export choices, mirrored in localStorage.
// It is written at once, and a key for each photo lets two tabs work side by side.

import { atRisk } from "./derived.js";
import { tidy } from "./files.js";
import { DEFAULT_CHOICES, newPhoto, ready, state, STORED_FIELDS, subscribe, update } from "./state.js";

const PREFIX = "varlide/";
const PHOTO = `${PREFIX}photo/`;
const CHOICES = `${PREFIX}choices`;
const CURRENT = `${PREFIX}current`;

/** What localStorage holds, as far as this tab knows. */
const stored = new Map();

function records() {
  const wanted = new Map();
  for (const photo of state.photos) {
    wanted.set(PHOTO + photo.id, JSON.stringify(Object.fromEntries(STORED_FIELDS.map((name) => [name, photo[name]]))));
  }
  if (state.choices !== DEFAULT_CHOICES) wanted.set(CHOICES, JSON.stringify(state.choices));
  if (state.currentId) wanted.set(CURRENT, state.currentId);
  return wanted;
}

function save() {
  const wanted = records();
  try {
    for (const key of stored.keys()) {
      if (wanted.has(key)) continue;
      localStorage.removeItem(key);
      stored.delete(key);
    }
    for (const [key, text] of wanted) {
      if (stored.get(key) === text) continue;
      localStorage.setItem(key, text);
      stored.set(key, text);
    }
  } catch {
    update(state, { storageFailed: true });
  }
}

/** Take in a record that an earlier visit or another tab wrote or removed. */
function take(key) {
  const text = localStorage.getItem(key);
  if (key === CURRENT || !key.startsWith(PREFIX) || text === (stored.get(key) ?? null)) return;
  if (text === null) stored.delete(key);
  else stored.set(key, text);
  const record = JSON.parse(text);
  if (key === CHOICES) return update(state, { choices: record ?? DEFAULT_CHOICES });
  const known = state.photos.find((photo) => key === PHOTO + photo.id);
  if (known && record) return update(known, record);
  const photos = record ? [...state.photos, newPhoto(record)] : state.photos.filter((photo) => photo !== known);
  const currentId = photos.some((photo) => photo.id === state.currentId) ? state.currentId : (photos[0]?.id ?? null);
  update(state, { photos: photos.sort((first, second) => first.order - second.order), currentId });
}

function load() {
  try {
    for (const key of new Set([...stored.keys(), ...Object.keys(localStorage)])) take(key);
    const last = localStorage.getItem(CURRENT);
    if (state.photos.some((photo) => photo.id === last)) update(state, { currentId: last });
  } catch {
    update(state, { storageFailed: true });
  }
}

export function tidyFiles() {
  tidy((id) => state.photos.some((photo) => photo.id === id) || (!state.storageFailed && PHOTO + id in localStorage));
}

load();
ready.then(tidyFiles);
subscribe(save);
addEventListener("storage", ({ key }) => (key === null ? load() : take(key)));
addEventListener("pageshow", ({ persisted }) => persisted && load());
addEventListener("beforeunload", (event) => {
  if (!state.setup) return;
  if (state.job || atRisk().length || (state.storageFailed && state.photos.length)) event.preventDefault();
});
