// The `varlide restore` command that gives a folder the current photo's look.

import { current, exportFieldsOf } from "./derived.js";
import { $ } from "./dom.js";
import { announce, state, subscribe } from "./state.js";

/** The command in parts, between which a line may break. */
function partsOf(photo) {
  const flags = Object.entries(exportFieldsOf(photo)).map(([name, value]) => {
    const flag = `--${name.replaceAll("_", "-")}`;
    return value === true ? flag : `${flag} ${value}`;
  });
  // A browser does not say where a file lies.
  return ["varlide restore .", ...flags, state.setup.restore_flags].filter(Boolean);
}

subscribe(() => {
  const parts = current() ? partsOf(current()) : [];
  if ($("command").textContent === parts.join(" ")) return;
  const spans = parts.map((textContent) => Object.assign(document.createElement("span"), { textContent }));
  $("command").replaceChildren(...spans.flatMap((span) => [" ", span]).slice(1));
});

$("copy").onclick = async () => {
  $("command").hidden = false;
  try {
    await navigator.clipboard.writeText($("command").textContent);
    announce("Copied. Run it in the folder with your photos.");
  } catch {
    // Over plain HTTP from another device, there is no clipboard.
    getSelection().selectAllChildren($("command"));
    announce("Copy the selected command, and run it in the folder with your photos.");
  }
};
