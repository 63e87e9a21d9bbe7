// A download: one photo as a file, or several as a ZIP that the server streams straight to the browser's disk.

import { get, send } from "./api.js";
import { call, discard, Offline } from "./connection.js";
import { CANCELLED, exportFieldsOf, faultOf, nameOf } from "./derived.js";
import { announce, state, update } from "./state.js";
import { causeIn, counted } from "./words.js";

const UNFINISHED = "Its download did not finish.";

/** The address of the ZIP being made. */
let archive = null;

const report = (changes) => update(state, { job: { ...state.job, ...changes } });

function settle(photo, changes) {
  update(photo, changes);
  report({ pending: state.job.pending.filter((other) => other !== photo) });
}

const succeed = ({ photo, fields, notes = [] }) => settle(photo, { saved: { fields, notes }, unsaved: null });

function fail({ photo }, error) {
  settle(photo, { unsaved: error.name === "AbortError" ? CANCELLED : causeIn(error.message, nameOf(photo)) });
}

function follow(href, name) {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

const notesIn = (response) => JSON.parse(decodeURIComponent(response.headers.get("Varlide-Notes")));

function watch({ photo }, at, count) {
  const onProgress = (share) => report({ share: (at + share) / count });
  report({ text: count > 1 ? `${at + 1} of ${count}: ${nameOf(photo)}` : nameOf(photo), share: at / count });
  return { signal: state.job.controller.signal, onProgress };
}

async function saveFile(item) {
  const { photo, fields } = item;
  // A DNG is made from the file itself. Any other format can reuse the preview's work.
  const response = await (fields.format === "dng"
    ? send("api/restore", photo, fields, watch(item, 0, 1))
    : get(photo, "export", fields, watch(item, 0, 1)));
  const url = URL.createObjectURL(await response.blob());
  follow(url, decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]));
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  succeed({ ...item, notes: notesIn(response) });
}

async function saveZip(items) {
  const key = await (await call("api/archives", { method: "POST" })).json();
  const { signal } = state.job.controller;
  const sent = [];
  let started = false;
  archive = `api/archives/${key}`;
  for (const [at, item] of items.entries()) {
    if (signal.aborted) break;
    try {
      sent.push(item);
      item.notes = notesIn(await send(`api/restore/into/${key}`, item.photo, item.fields, watch(item, at, items.length)));
      // Not before there is something in it, so that nobody gets an empty ZIP.
      if (!started) follow(archive, "");
      started = true;
    } catch (error) {
      if (error instanceof Offline || error.status === 410) throw error;
      if (!signal.aborted) fail(sent.pop(), error);
    }
  }
  if (started) {
    const controller = new AbortController();
    report({ text: "Waiting for the browser to save the ZIP", controller });
    // The photo at which Cancel was pressed may or may not have got in.
    const count = await (await call(`${archive}/close`, { method: "POST", signal: controller.signal })).json();
    sent.slice(0, count).forEach(succeed);
  }
  signal.throwIfAborted();
}

/** Save the photos with the settings and choices of this moment, whatever changes meanwhile. */
export async function download(photos) {
  if (state.job) return;
  const pending = photos.filter((photo) => !faultOf(photo));
  const items = pending.map((photo) => ({ photo, fields: exportFieldsOf(photo) }));
  update(state, { job: { pending, text: "", share: 0, controller: new AbortController() } });
  // Stored first, so that it is on the list if the page is closed.
  for (const photo of pending) update(photo, { unsaved: UNFINISHED });
  try {
    if (items.length) await (photos.length > 1 ? saveZip(items) : saveFile(items[0]));
  } catch (error) {
    for (const item of items) if (state.job.pending.includes(item.photo)) fail(item, error);
  }
  endZip();
  update(state, { job: null });
  const saved = pending.filter((photo) => !photo.unsaved).length;
  const all = counted(photos.length, "photo");
  if (state.photos.length) announce(saved === photos.length ? `Saved ${all}.` : `Saved ${saved} of ${all}. See the list for why.`);
}

/** What is in the ZIP by now makes a whole one. */
function endZip() {
  if (archive) discard(archive);
  archive = null;
}

addEventListener("pagehide", endZip);
