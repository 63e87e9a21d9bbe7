// Checks each photo and keeps its thumbnail up to date: one at a time, so that the preview seldom waits.

import { decode, post } from "./api.js";
import { Offline, pause } from "./connection.js";
import { current, faultOf, isOneOf, optionsOf, same } from "./derived.js";
import { keepMiniature, keptMiniature } from "./files.js";
import { state, subscribe, update } from "./state.js";

// While a slider moves, the preview comes first.
const SETTLE_MS = 300;

let running = false;

export const hasThumbnail = (photo) => same(photo.thumbnail?.options, optionsOf(photo));

function next() {
  const due = state.online ? state.photos.filter((photo) => !faultOf(photo) && !hasThumbnail(photo)) : [];
  const doubtful = due.find((photo) => !photo.miniature && !isOneOf(state.setup.pictures, photo));
  return doubtful ?? due.find((photo) => photo === current()) ?? due[0];
}

/** The file is sent once. After that its miniature stands in for it. */
async function draw(photo) {
  if (!photo.miniature) {
    const kept = await keptMiniature(photo);
    update(photo, { miniature: kept ?? (await (await decode("api/photos/miniature", photo)).blob()) });
    if (!kept) keepMiniature(photo);
  }
  if (photo.thumbnail && photo === current()) await pause(SETTLE_MS);
  const options = optionsOf(photo);
  let url = null;
  try {
    url = URL.createObjectURL(await (await post("api/restore", photo.miniature, "miniature.png", options)).blob());
  } catch (error) {
    // Any other cause shows in the preview or the download. The tile stays blank.
    if (error instanceof Offline) return;
  }
  URL.revokeObjectURL(photo.thumbnail?.url);
  update(photo, { thumbnail: { options, url } });
}

subscribe(async () => {
  if (running) return;
  running = true;
  // `decode` has put a failure into the state. A body that broke off is asked for again.
  for (let photo; (photo = next()); ) await draw(photo).catch(() => {});
  running = false;
});
