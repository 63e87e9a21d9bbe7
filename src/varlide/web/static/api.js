// The server's calls about a photo. It holds only a few, so one that it has dropped is sent again.

import { call, discard, Offline, randomName, withProgress } from "./connection.js";
import { nameOf } from "./derived.js";
import { fileOf } from "./files.js";
import { update } from "./state.js";
import { causeIn } from "./words.js";

const owner = randomName();
/** For each photo, the promise of its id on the server and its facts. */
const uploads = new WeakMap();

export function post(url, file, name, fields = {}, signal = undefined) {
  const body = new FormData();
  body.append("file", file, name);
  for (const entry of Object.entries(fields)) body.append(...entry);
  return call(url, { method: "POST", body, signal });
}

/** Send the photo's file with these fields. `watch` may hold a `signal` and `onProgress`. */
export async function send(url, photo, fields, watch) {
  const file = await fileOf(photo);
  return withProgress(watch, (job) => post(url, file, photo.path, { ...fields, job }, watch.signal));
}

/** Have the server decode the photo. Unless the server is down, a failure is the photo's. */
export async function decode(url, photo) {
  try {
    return await post(url, await fileOf(photo), photo.path);
  } catch (error) {
    if (!(error instanceof Offline)) update(photo, { error: causeIn(error.message, nameOf(photo)) });
    throw error;
  }
}

/** Resolves to the photo's id, size and scores. */
export function hold(photo) {
  if (!uploads.has(photo)) {
    const upload = decode(`api/photos?owner=${owner}`, photo).then((response) => response.json());
    upload.catch(() => uploads.delete(photo));
    uploads.set(photo, upload);
  }
  return uploads.get(photo);
}

export function release(photo) {
  uploads.get(photo)?.then(({ id }) => discard(`api/photos/${id}`), () => {});
  uploads.delete(photo);
}

addEventListener("pagehide", () => discard(`api/photos?owner=${owner}`));

/** GET `view`, `tone` or `export` of a photo. */
export function get(photo, what, query, watch) {
  return withProgress(watch, async (job) => {
    const ask = async () => {
      const { id } = await hold(photo);
      return call(`api/photos/${id}/${what}?${new URLSearchParams({ ...query, job })}`, { signal: watch.signal });
    };
    return ask().catch((error) => {
      if (error.status !== 404) throw error;
      uploads.delete(photo);
      return ask();
    });
  });
}

/** A decoded image of one view of a photo, or null for a draft that is not needed. */
export async function view(photo, query, watch) {
  const response = await get(photo, "view", query, watch);
  if (response.status === 204) return null;
  const image = new Image();
  image.alt = "";
  image.src = URL.createObjectURL(await response.blob());
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  watch.signal.throwIfAborted();
  return image;
}
