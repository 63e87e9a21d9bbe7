// Fills the viewer: the original, a quick draft if the photo is large, then the export's own pixels.

import { get, hold, view } from "./api.js";
import { Offline, pause } from "./connection.js";
import { current, faultOf, nameOf, optionsOf, same } from "./derived.js";
import { $ } from "./dom.js";
import { drawHistogram } from "./histogram.js";
import { viewer } from "./stage.js";
import { state, subscribe, update } from "./state.js";
import { causeIn } from "./words.js";

// About a second's work. A view at 100% is seldom larger, so its draft is at the export's own scale.
const DRAFT_SIDE = 1152;
// What a pan uncovers, until the new region arrives.
const BACKDROP_SIDE = 512;
// A photo with more pixels than this takes long enough to be worth a draft.
const QUICK_PIXELS = 1e6;
const SETTLE_MS = 120;
// The server can drop a full render only between tiles, so one starts when the hand has come to rest.
const REST_MS = 500;

let work = new AbortController();
/** What the running or finished work is for. */
let purpose = null;
let openedFacts = null;
let shownBefore = null;

/** The query for the export's own pixels of what is in sight. */
export const exactQuery = (photo) => ({ show: "restored", ...state.view, options: optionsOf(photo) });

function clearSide(side) {
  viewer.clear(side);
  drawHistogram($(`histogram-${side}`), null);
  if (side === "after") update(state, { shown: null });
  else shownBefore = null;
}

const fetchView = (photo, { region, options, ...rest }, watch) => view(photo, { ...rest, ...region, ...options }, watch);

async function draw(side, photo, query, watch) {
  if (same(query, side === "after" ? state.shown : shownBefore)) return;
  const image = await fetchView(photo, query, watch);
  if (!image) return;
  // Pixels of two settings are never on the stage together.
  if (side === "after" && !same(query.options, state.shown?.options)) viewer.clear(side);
  viewer.show(side, image, query.region);
  drawHistogram($(`histogram-${side}`), image);
  if (side === "after") update(state, { shown: query });
  else shownBefore = query;
}

async function drawBackdrop(side, photo, query, signal) {
  if (viewer.hasBackdrop(side)) return;
  viewer.showBackdrop(side, await fetchView(photo, { ...query, size: BACKDROP_SIDE }, { signal }));
}

async function findTone(photo, options, signal) {
  if (same(photo.tone?.options, options)) return;
  const found = await (await get(photo, "tone", options, { signal })).json();
  update(photo, { tone: { ...found, options } });
}

/** Bring the stage up to date, fetching only what changed. */
async function refresh(photo, signal) {
  await pause(SETTLE_MS, signal);
  // The facts open the viewer, whose view then starts this anew.
  if (!photo.facts) return update(photo, { facts: await hold(photo) });
  const exact = exactQuery(photo);
  const { options } = exact;
  await draw("before", photo, { show: "original", ...state.view }, { signal });
  await findTone(photo, options, signal);
  if (photo.facts.width * photo.facts.height > QUICK_PIXELS && !same(state.shown, exact)) {
    const draft = { ...exact, show: "draft", size: DRAFT_SIDE, unless_ready: true };
    await draw("after", photo, draft, { signal });
    if (same(state.shown, draft)) await pause(REST_MS, signal);
  }
  await draw("after", photo, exact, { signal, onProgress: (share) => update(state, { preview: { share } }) });
  update(state, { preview: null });
  await drawBackdrop("before", photo, { show: "original" }, signal);
  await drawBackdrop("after", photo, { show: "draft", options }, signal);
}

/** Start work in place of whatever the stage was waiting for. The server drops the old request. */
export function restart() {
  const photo = current();
  work.abort();
  const { signal } = (work = new AbortController());
  const canWork = photo && !faultOf(photo) && state.online;
  update(state, { preview: canWork ? { share: 0 } : null });
  if (!canWork) return;
  refresh(photo, signal).catch((error) => {
    if (signal.aborted || error instanceof Offline) return;
    clearSide("after");
    update(state, { preview: { error: causeIn(error.message, nameOf(photo)) } });
  });
}

subscribe(() => {
  const photo = current();
  const facts = photo?.facts ?? null;
  if (facts !== openedFacts) {
    openedFacts = facts;
    ["before", "after"].forEach(clearSide);
    viewer.open(facts);
  }
  const wanted = photo && [photo.id, exactQuery(photo), faultOf(photo), state.online];
  if (same(wanted, purpose)) return;
  purpose = wanted;
  restart();
});
