// What follows from the state. Nothing here changes it.

import { state } from "./state.js";
import { megabytes } from "./words.js";

export const CANCELLED = "Cancelled before it was saved.";

export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
export const nameOf = ({ path }) => path.split("/").at(-1);
export const isOneOf = (suffixes, { path }) => suffixes.some((suffix) => path.toLowerCase().endsWith(suffix));
export const current = () => state.photos.find((photo) => photo.id === state.currentId) ?? null;

/** Whether the photo goes out as a DNG, which leaves light and colour to the editor. */
export const staysRaw = (photo) => state.choices.format === "dng" && isOneOf(state.setup.raw, photo);

function strengthsOf({ settings: { denoise, deblur } }) {
  return Object.fromEntries(Object.entries({ deblur, denoise }).filter(([, value]) => value !== undefined));
}

/** The controls with which the photo is shown. */
export function optionsOf(photo) {
  return staysRaw(photo) ? { exposure: "off", ...strengthsOf(photo) } : photo.settings;
}

/** The fields of the photo's export, which are also the command's flags. Defaults are left out. */
export function exportFieldsOf(photo) {
  const { format, quality, keepMetadata } = state.choices;
  const metadata = keepMetadata ? {} : { strip_metadata: true };
  if (staysRaw(photo)) return { ...strengthsOf(photo), format, ...metadata };
  return { ...photo.settings, ...(format && format !== "dng" && { format }), ...(quality && { quality }), ...metadata };
}

/** Why the photo cannot be worked on, or null. */
export function faultOf(photo) {
  const { videos, max_upload_mb: limit } = state.setup;
  if (isOneOf(videos, photo)) return "The page takes photos. Restore clips with the command varlide restore.";
  if (photo.size > limit * 1e6) {
    return `It has ${megabytes(photo.size)}, and this server takes up to ${limit} MB (varlide serve --max-upload-mb).`;
  }
  if (!photo.kept && !photo.file) return "This browser has no copy of it. Add it again: its settings are still here.";
  return photo.error;
}

/** Why the photo failed to open or to download, or null. */
export function problemOf(photo) {
  return faultOf(photo) ?? (state.job?.pending.includes(photo) ? null : photo.unsaved);
}

const isSaved = (photo) => same(photo.saved?.fields, exportFieldsOf(photo));

/** What the download of the photo as it is now changed or left out. */
export const savedNotesOf = (photo) => (isSaved(photo) ? photo.saved.notes : []);

export function statusOf(photo) {
  const problem = problemOf(photo);
  if (problem) return problem === CANCELLED ? "cancelled" : "failed";
  if (state.job?.pending.includes(photo)) return "waiting";
  if (isSaved(photo)) return "saved";
  if (Object.keys(photo.settings).length) return "tuned";
  return photo.thumbnail ? "auto" : "waiting";
}

/** The photos whose files would be gone after leaving the page. */
export const atRisk = () => state.photos.filter((photo) => !photo.kept && !faultOf(photo));
