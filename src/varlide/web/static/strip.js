// The row of thumbnails, each with its photo's state.

import { remove, select } from "./actions.js";
import { current, nameOf, problemOf, savedNotesOf, statusOf } from "./derived.js";
import { $, fromTemplate, setShown, setText } from "./dom.js";
import { state, subscribe } from "./state.js";
import { hasThumbnail } from "./thumbnails.js";
import { capitalised } from "./words.js";

const tiles = new Map();
let scrolledTo = null;

function newTile(photo) {
  const tile = fromTemplate("tile");
  tile.querySelector(".pick").onclick = () => select(photo);
  tile.querySelector(".remove").onclick = () => remove([photo]);
  return tile;
}

function fill(tile, photo, isCurrent) {
  const [pick, removeButton] = tile.children;
  const [image, name, label] = pick.children;
  const [status, url] = [statusOf(photo), photo.thumbnail?.url ?? null];
  tile.dataset.status = status;
  tile.classList.toggle("stale", !hasThumbnail(photo));
  if (url === null) image.removeAttribute("src");
  else if (image.src !== url) image.src = url;
  setText(name, nameOf(photo));
  setText(label, status === "saved" && savedNotesOf(photo).length ? "Saved · note" : capitalised(status));
  pick.title = [photo.path, problemOf(photo)].filter(Boolean).join(": ");
  pick.ariaCurrent = isCurrent;
  removeButton.ariaLabel = `Remove ${nameOf(photo)}`;
  // Tab stops at one tile, not at hundreds.
  pick.tabIndex = removeButton.tabIndex = isCurrent ? 0 : -1;
}

subscribe(() => {
  const [strip, shown, listed] = [$("strip"), current(), new Set(state.photos)];
  const hadFocus = strip.contains(document.activeElement);
  for (const [photo, tile] of tiles) {
    if (listed.has(photo)) continue;
    tile.remove();
    tiles.delete(photo);
  }
  state.photos.forEach((photo, at) => {
    if (!tiles.has(photo)) tiles.set(photo, strip.insertBefore(newTile(photo), strip.children[at] ?? null));
    fill(tiles.get(photo), photo, photo === shown);
  });
  setShown(strip, Boolean(shown));
  const tile = tiles.get(shown);
  if (hadFocus && !tile?.contains(document.activeElement)) (tile?.firstElementChild ?? $("choose")).focus({ preventScroll: true });
  if (tile && tile !== scrolledTo) {
    // Not scrollIntoView, which on a phone would also scroll the controls away.
    const [left, right] = [tile.offsetLeft - 12, tile.offsetLeft + tile.offsetWidth + 12];
    strip.scrollLeft = Math.min(Math.max(strip.scrollLeft, right - strip.clientWidth), left);
  }
  scrolledTo = tile;
});
