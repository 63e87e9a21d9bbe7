// Says whether the stage shows the export, and what else is going on.

import { undo } from "./actions.js";
import { current, faultOf, nameOf, same, staysRaw } from "./derived.js";
import { $, setShown, setText } from "./dom.js";
import { exactQuery, restart } from "./preview.js";
import { state, subscribe } from "./state.js";

const NOTICE_MS = 6000;

let shownNotice = null;

/** How the After side falls short of the export, or null. */
function shortfall(photo) {
  const { shown, preview } = state;
  if (!shown) return preview?.error || faultOf(photo) ? "failed" : "waiting";
  const exact = exactQuery(photo);
  if (!same(shown.options, exact.options)) return "out of date";
  return same(shown, exact) ? null : "draft";
}

function statusLine(photo) {
  if (!shortfall(photo)) return staysRaw(photo) ? "Close to the DNG, which your editor develops" : "Preview matches the export";
  if (!state.online) return "Waiting for the server";
  if (faultOf(photo) || state.preview?.error) return "No preview";
  return photo.facts ? "Restoring…" : "Opening…";
}

subscribe(() => {
  const { preview, online, notice, undos } = state;
  const photo = current();
  const short = photo && shortfall(photo);
  const remark = short ?? (photo && staysRaw(photo) ? "close to the DNG" : null);
  setText($("after-tag"), remark ? `After · ${remark}` : "After");
  document.body.classList.toggle("provisional", Boolean(short));
  setText($("status"), photo ? statusLine(photo) : "");
  $("progress").hidden = !short || preview?.share === undefined;
  $("progress").value = preview?.share ?? 0;

  const cause = photo && (faultOf(photo) ?? preview?.error);
  const offline = !online && "The server does not answer. Start varlide serve again, and the page carries on.";
  setText($("error-text"), offline || (cause ? `${nameOf(photo)}: ${cause}` : ""));
  setShown($("retry"), Boolean(online && cause && !faultOf(photo)));
  $("error").hidden = !offline && !cause;

  setShown($("undo"), undos.length > 0);
  $("undo").title = undos.at(-1)?.label ?? "";
  setText($("notice"), notice?.text ?? "");
  if (notice !== shownNotice) $("notice").animate([{ opacity: 1 }, { opacity: 1, offset: 0.95 }, { opacity: 0 }], NOTICE_MS);
  shownNotice = notice;
});

$("retry").onclick = restart;
$("undo").onclick = undo;
