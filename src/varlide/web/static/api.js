// The server's calls. It remembers only a few photos, so one that it has dropped is sent again.

const POLL_MS = 250;

async function call(url, init) {
  let response;
  try {
    response = await fetch(url, init);
  } catch (error) {
    throw init.signal?.aborted ? error : new Error("The server does not answer. Is varlide serve still running?");
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const fallback = response.status === 413 ? "The file is over the server's upload limit." : response.statusText;
  throw Object.assign(new Error(detail ?? fallback), { status: response.status });
}

/** Resolves to the photo's id, size and scores. */
export function upload(photo) {
  const body = new FormData();
  body.append("file", photo.file);
  photo.upload ??= call("api/photos", { method: "POST", body })
    .then((response) => response.json())
    .catch((error) => {
      photo.upload = null;
      throw error;
    });
  return photo.upload;
}

export async function forget(photo) {
  const sent = await photo.upload?.catch(() => null);
  if (sent) await call(`api/photos/${sent.id}`, { method: "DELETE" });
}

/** GET `view` or `export` of a photo. `onProgress` receives the finished share, from 0 to 1. */
export async function get(photo, what, query, { signal, onProgress } = {}) {
  const job = Math.random().toString(36).slice(2);
  let running = true;
  const poll = onProgress && setInterval(async () => {
    const share = await fetch(`api/progress/${job}`).then((response) => response.json(), () => null);
    if (running && share !== null && !signal?.aborted) onProgress(share);
  }, POLL_MS);
  const ask = async () => {
    const { id } = await upload(photo);
    return call(`api/photos/${id}/${what}?${new URLSearchParams({ ...query, job })}`, { signal });
  };
  try {
    return await ask();
  } catch (error) {
    if (error.status !== 404) throw error;
    photo.upload = null;
    return await ask();
  } finally {
    running = false;
    clearInterval(poll);
  }
}

/** A decoded image of one view of a photo, or null for a draft that is not needed. */
export async function view(photo, query, options) {
  const response = await get(photo, "view", query, options);
  if (response.status === 204) return null;
  const image = new Image();
  image.alt = "";
  image.src = URL.createObjectURL(await response.blob());
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  options?.signal?.throwIfAborted();
  return image;
}
