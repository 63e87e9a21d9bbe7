// The lasting list of the files that failed to open or to download, by cause.

import { remove } from "./actions.js";
import { faultOf, problemOf, same } from "./derived.js";
import { $, fromTemplate, setShown, setText } from "./dom.js";
import { download } from "./downloads.js";
import { state, subscribe, update } from "./state.js";

const unopened = () => state.photos.filter(faultOf);
const unsaved = () => state.photos.filter((photo) => !faultOf(photo) && problemOf(photo));
const drawn = new Map();

function draw(section, photos) {
  const rows = [...Map.groupBy(photos, problemOf)].map(([cause, group]) => [group.map(({ path }) => path).join(", "), cause]);
  setShown(section, rows.length > 0);
  setText(section.querySelector(".hint"), String(photos.length));
  if (same(rows, drawn.get(section))) return;
  drawn.set(section, rows);
  const items = rows.map((texts) => {
    const item = fromTemplate("problem");
    texts.forEach((text, at) => setText(item.children[at], text));
    return item;
  });
  section.querySelector("ul").replaceChildren(...items);
}

subscribe(() => {
  draw($("unopened"), unopened());
  draw($("unsaved"), unsaved());
});

$("reopen").onclick = () => unopened().forEach((photo) => update(photo, { error: null }));
$("remove-unopened").onclick = () => remove(unopened());
$("download-unsaved").onclick = () => download(unsaved());
$("dismiss-unsaved").onclick = () => unsaved().forEach((photo) => update(photo, { unsaved: null }));
