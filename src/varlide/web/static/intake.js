// Files and folders, chosen or dropped.

import { add } from "./actions.js";
import { isOneOf } from "./derived.js";
import { $ } from "./dom.js";
import { announce, ready, state } from "./state.js";
import { counted } from "./words.js";

const byPath = new Intl.Collator(undefined, { numeric: true });

const isHidden = (name) => name.startsWith(".") || state.setup.housekeeping.includes(name.toLowerCase());

/** Open `{ file, path }`s. In a folder, as for the command, only pictures and clips count. */
function open(entries, unreadable = []) {
  const { pictures, videos } = state.setup;
  const visible = entries.filter(({ path }) => !path.split("/").slice(1).some(isHidden));
  const wanted = visible.filter((entry) => !entry.path.includes("/") || isOneOf([...pictures, ...videos], entry));
  const repeats = add(wanted);
  const remarks = [
    !wanted.length && "No photos were found.",
    repeats && `Already open: ${counted(repeats, "photo")}.`,
    visible.length > wanted.length && `Passed over ${counted(visible.length - wanted.length, "other file")}.`,
    unreadable.length && `Could not read ${unreadable.join(", ")}.`,
  ].filter(Boolean);
  if (remarks.length) announce(remarks.join(" "));
}

const sorted = (entries) => entries.sort((first, second) => byPath.compare(first.path, second.path));

/** The files below a dropped folder. What cannot be read is added to `unreadable`. */
async function walk(entry, unreadable) {
  const path = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ file: await new Promise((...settle) => entry.file(...settle)), path }];
    const [reader, found] = [entry.createReader(), []];
    // A folder is listed in batches, until one is empty.
    for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      for (const child of batch) if (!isHidden(child.name)) found.push(...(await walk(child, unreadable)));
    }
    return sorted(found);
  } catch {
    unreadable.push(path);
    return [];
  }
}

async function openDropped(items) {
  // The items are void once the event has ended.
  const dropped = [...items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  await ready;
  const [entries, unreadable] = [[], []];
  for (const [entry, file] of dropped) {
    entries.push(...(entry?.isDirectory ? await walk(entry, unreadable) : [{ file, path: file.name }]));
  }
  if (dropped.length) open(entries, unreadable);
}

for (const input of [$("files"), $("folder")]) {
  input.onchange = async () => {
    const entries = [...input.files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));
    input.value = "";
    await ready;
    open(input.webkitdirectory ? sorted(entries) : entries);
  };
}
$("add").onclick = $("choose").onclick = () => $("files").click();
$("add-folder").onclick = () => $("folder").click();

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") openDropped(event.dataTransfer.items);
  });
}
