// Requests to the server, and the wait for it to come back.

import { state, update } from "./state.js";

const RETRY_MS = 1000;
const POLL_MS = 250;

export class Offline extends Error {
  message = "the server stopped answering";
}

export const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("");

export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal?.throwIfAborted();
}

const askSetup = () => fetch("api/setup").then((response) => (response.ok ? response.json() : null)).catch(() => null);

/** Wait until the server answers. It may be a new one with other limits, so refused files get another try. */
export async function connect() {
  let setup;
  while (!(setup = await askSetup())) await pause(RETRY_MS);
  update(state, { setup, online: true });
  for (const photo of state.photos) update(photo, { error: null });
}

function goOffline() {
  if (state.online) pause(RETRY_MS).then(connect);
  update(state, { online: false });
  return new Offline();
}

/** Like `fetch`, but waits out a full queue, and throws the cause of any other failure. */
export async function call(url, init = {}) {
  const response = await fetch(url, init).catch(async () => {
    init.signal?.throwIfAborted();
    throw (await askSetup()) ? new Error("the connection to the server broke") : goOffline();
  });
  if (response.ok) return response;
  if (response.status === 503) {
    if (!response.headers.has("Retry-After")) throw goOffline();
    await pause(RETRY_MS, init.signal);
    return call(url, init);
  }
  const tooLarge = response.status === 413 && `this server takes up to ${state.setup.max_upload_mb} MB`;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(tooLarge || detail || response.statusText), { status: response.status });
}

/** Run `request(job)`, and meanwhile tell `onProgress` its finished share, from 0 to 1. */
export async function withProgress({ signal, onProgress }, request) {
  const job = randomName();
  let running = Boolean(onProgress);
  (async () => {
    for (await pause(POLL_MS); running; await pause(POLL_MS)) {
      const share = await fetch(`api/progress/${job}`).then((response) => response.json()).catch(() => null);
      if (running && typeof share === "number" && !signal?.aborted) onProgress(share);
    }
  })();
  return request(job).finally(() => (running = false));
}

/** A request that outlives the page, and whose answer does not matter. */
export function discard(url) {
  fetch(url, { method: "DELETE", keepalive: true }).catch(() => {});
}
