// The photos' files. The browser keeps copies in IndexedDB, up to a size, so that they outlast a visit.

import { faultOf } from "./derived.js";
import { state, update } from "./state.js";

let database;
let queue = Promise.resolve();

const miniatureKey = (photo) => `${photo.id}/miniature`;
export const keptBytes = () => state.photos.reduce((sum, photo) => sum + (photo.kept ? photo.size : 0), 0);

/** Resolves to the result of the store's request, once it is committed. */
async function transact(mode, request) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("varlide", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = (await database).transaction("files", mode);
  const asked = request(transaction.objectStore("files"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(asked.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

const read = (key) => transact("readonly", (store) => store.get(key)).catch(() => null);
const write = (request) => transact("readwrite", request);

/** Writes take turns, so that one file at a time is in memory. One that fails leaves its photo not kept. */
function enqueue(task) {
  queue = queue.then(task).catch(() => {});
}

export function keep(photo) {
  enqueue(async () => {
    const fits = keptBytes() + photo.size <= state.setup.keep_mb * 1e6;
    if (photo.kept || !fits || faultOf(photo) || !state.photos.includes(photo)) return;
    // A File is only a path, which leads nowhere once the file is moved.
    const copy = new Blob([await photo.file.arrayBuffer()]);
    await write((store) => store.put(copy, photo.id));
    update(photo, { kept: true, file: null });
  });
}

export function keepMiniature(photo) {
  enqueue(async () => {
    if (photo.kept && state.photos.includes(photo)) await write((store) => store.put(photo.miniature, miniatureKey(photo)));
  });
}

export const keptMiniature = (photo) => read(miniatureKey(photo));

/** Delete the copy. Undo and a running download can still read it until the page is closed. */
export function drop(photo) {
  enqueue(async () => {
    update(photo, { file: photo.file ?? (await read(photo.id)), kept: false });
    await write((store) => store.delete(IDBKeyRange.bound(photo.id, miniatureKey(photo))));
  });
}

/** Delete the copies of photos that are no longer listed, and notice those that the browser has deleted. */
export function tidy(isListed) {
  enqueue(async () => {
    const kept = state.photos.filter((photo) => photo.kept);
    const keys = await transact("readonly", (store) => store.getAllKeys());
    for (const photo of kept) if (!keys.includes(photo.id)) update(photo, { kept: false });
    for (const key of keys) if (!isListed(key.split("/")[0])) await write((store) => store.delete(key));
  });
}

/** The photo's bytes, known to be readable: `fetch` reports a moved file as it does a dead server. */
export async function fileOf(photo) {
  try {
    const file = photo.file ?? (await read(photo.id)) ?? photo.file;
    await file.slice(0, 1).arrayBuffer();
    return file;
  } catch {
    update(photo, { kept: false, error: "It was moved, changed or deleted. Add it again: its settings are still here." });
    throw new Error(photo.error);
  }
}
