// What is known of the current photo: its name, size, scores, shake and notes.

import { current, nameOf, savedNotesOf } from "./derived.js";
import { $, setText } from "./dom.js";
import { subscribe } from "./state.js";
import { capitalised, withoutFlags } from "./words.js";

subscribe(() => {
  const photo = current();
  const facts = photo?.facts;
  setText($("name"), photo ? nameOf(photo) : "");
  setText($("facts"), facts ? `${facts.width} × ${facts.height} · ${facts.bits}-bit` : "");
  for (const score of ["visibility", "blur"]) setText($(`${score}-value`), facts?.[score].toFixed(2) ?? "–");
  setText($("shake"), capitalised(facts?.shake ?? ""));
  const notes = new Set([...(facts?.notes ?? []), ...(photo ? savedNotesOf(photo) : [])]);
  setText($("notes"), [...notes].map((note) => capitalised(withoutFlags(note))).join("\n"));
});
