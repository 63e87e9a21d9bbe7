// All that the page knows. Modules change it through `update`, and redraw in `subscribe`.

export const DEFAULT_CHOICES = Object.freeze({ format: "", quality: "", keepMetadata: true });

export const state = {
  /** The server's controls, file types and limits. No listener runs before it is known. */
  setup: null,
  online: true,
  photos: [],
  currentId: null,
  /** The export choices, which all photos share. */
  choices: DEFAULT_CHOICES,
  /** The part of the current photo in sight, and its size on the screen. */
  view: null,
  /** The query whose answer the After side shows. */
  shown: null,
  /** Of the work on the preview: `{ share }`, `{ error }`, or null if there is none. */
  preview: null,
  /** The running download: `{ pending, text, share, controller }`. */
  job: null,
  /** `{ text }`: what the last action did. */
  notice: null,
  /** `{ label, run }` for each action that can be undone, the latest last. */
  undos: [],
  /** Whether the browser refuses to store settings. */
  storageFailed: false,
};

/** The fields of a photo that outlast a visit. */
export const STORED_FIELDS = ["id", "order", "path", "size", "modified", "settings", "kept", "saved", "unsaved"];

export function newPhoto(fields) {
  return {
    /** The controls that differ from their defaults, named as the server names them. */
    settings: {},
    /** Whether the browser has a copy of the file. If not, `file` is the only way to it. */
    kept: false,
    file: null,
    /** Why the file cannot be read. */
    error: null,
    /** Of the last download that worked: `{ fields, notes }`. */
    saved: null,
    /** Why the last download did not. */
    unsaved: null,
    /** What the server found in it. */
    facts: null,
    /** The numbers that Auto stands for, with the `options` that they are for. */
    tone: null,
    /** A small copy, and `{ options, url }` of that copy restored. */
    miniature: null,
    thumbnail: null,
    ...fields,
  };
}

const listeners = [];
let scheduled = false;

export function subscribe(listener) {
  listeners.push(listener);
}

/** Change `state` or one of its photos. Listeners run once, after all the changes of this turn. */
export function update(target, changes) {
  if (Object.entries(changes).every(([key, value]) => target[key] === value)) return;
  Object.assign(target, changes);
  if (scheduled || !state.setup) return;
  scheduled = true;
  queueMicrotask(() => {
    scheduled = false;
    for (const listener of listeners) listener();
  });
}

export function announce(text) {
  update(state, { notice: { text } });
}

export const ready = new Promise(subscribe);
