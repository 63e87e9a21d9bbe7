// Says what this browser keeps, and clears it.

import { clear } from "./actions.js";
import { atRisk } from "./derived.js";
import { $, setText } from "./dom.js";
import { keptBytes } from "./files.js";
import { DEFAULT_CHOICES, state, subscribe } from "./state.js";
import { counted, megabytes } from "./words.js";

function describe() {
  const limit = megabytes(state.setup.keep_mb * 1e6);
  if (state.storageFailed) return "This browser refuses to keep your work, so leaving the page loses it.";
  if (!state.photos.length) return `${state.choices === DEFAULT_CHOICES ? "Nothing yet" : "Only the export choices"}. Photos are kept up to ${limit}.`;
  const [kept, exposed] = [state.photos.filter((photo) => photo.kept).length, atRisk().length];
  const rest = exposed ? ` Not kept: ${counted(exposed, "photo")}, to be added again if you leave.` : "";
  return `${counted(kept, "photo")} (${megabytes(keptBytes())} of up to ${limit}), all names and settings, and the export choices.${rest}`;
}

subscribe(() => setText($("kept"), describe()));

$("clear").onclick = () => {
  if (!state.photos.length || confirm("Remove all photos and settings from this browser? Your own files stay as they are.")) clear();
};
