// The export choices, the download buttons and their progress.

import { choose } from "./actions.js";
import { current, faultOf, isOneOf, staysRaw } from "./derived.js";
import { $, setShown, setText } from "./dom.js";
import { download } from "./downloads.js";
import { state, subscribe } from "./state.js";

let startedBy = $("download");

subscribe(() => {
  const { choices, job, photos, setup } = state;
  const photo = current();
  const isDng = choices.format === "dng";
  // Safari shows hidden options.
  $("dng").hidden = $("dng").disabled = !isDng && !photos.some((each) => isOneOf(setup.raw, each));
  $("format").value = choices.format;
  $("quality").value = choices.quality;
  $("metadata").checked = choices.keepMetadata;
  $("dng-hint").hidden = !isDng || !photo;
  if (photo) setText($("dng-hint"), staysRaw(photo) ? "A DNG leaves light and colour to your editor." : "This photo is not RAW, so it keeps its format.");

  $("download").ariaDisabled = !photo || Boolean(faultOf(photo));
  // The row that takes the focus must be shown first.
  $(job ? "job" : "downloads").hidden = false;
  setShown($(job ? "downloads" : "job"), false, job ? $("cancel") : startedBy);
  setText($("job-text"), job?.text ?? "");
  $("job-progress").value = job?.share ?? 0;
});

$("format").onchange = ({ target }) => choose({ format: target.value });
$("quality").onchange = ({ target }) => choose({ quality: target.value });
$("metadata").onchange = ({ target }) => choose({ keepMetadata: target.checked });
$("downloads").onclick = async ({ target }) => {
  if (state.job) return;
  if (target === $("downloads") || target.ariaDisabled === "true") return;
  startedBy = target;
  await download(target === $("download") ? [current()] : state.photos);
  // Show what failed, unless the user has gone on to something else.
  if (document.activeElement === target) document.querySelector(".problems:not([hidden])")?.scrollIntoView({ block: "nearest" });
};
// Not the second click of a double click on Download all, whose place Cancel takes.
$("cancel").onclick = ({ detail }) => detail < 2 && state.job?.controller.abort();
