// Numbers and the server's messages, in the page's words.

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function megabytes(bytes) {
  const [value, unit] = bytes >= 1e9 ? [bytes / 1e9, "GB"] : [bytes / 1e6, "MB"];
  return `${Number(value.toFixed(bytes >= 1e5 ? 1 : 3))} ${unit}`;
}

/** The codecs' messages name the command's flags, where the page has controls. */
export function withoutFlags(message) {
  return message
    .replace(/^\.(\w+)/, (_, suffix) => suffix.toUpperCase())
    .replace(/--format (\w+)/g, (_, name) => `the format ${name.toUpperCase()}`)
    .replaceAll("or --strip-metadata", "or untick Keep metadata")
    .replaceAll("--strip-metadata", "unticking Keep metadata")
    .replaceAll("--max-megapixels", "varlide serve --max-megapixels")
    .replace(/--(format|quality)/g, "$1");
}

/** A message about the file `name` as a sentence that does not repeat the name. */
export function causeIn(message, name) {
  const cause = withoutFlags(message.startsWith(`${name}: `) ? message.slice(name.length + 2) : message);
  return capitalised(cause.replace(/\.?$/, "."));
}
