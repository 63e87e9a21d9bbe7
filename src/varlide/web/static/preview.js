// Fills the viewer: the original, a quick draft if the photo is large, then the export's own pixels.

import { view } from "./api.js";
import { drawHistogram } from "./histogram.js";

// About a second's work. A view at 100% is seldom larger, so its draft is at the export's own scale.
const DRAFT_SIDE = 1152;
// A photo with more pixels than this takes long enough to be worth a draft.
const QUICK_PIXELS = 1e6;
// The server can drop a full render only between tiles, so one starts when the hand has come to rest.
const REST_MS = 500;

export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}

export class Preview {
  /** For each side, the query whose answer it shows. */
  #drawn = {};

  constructor(viewer) {
    this.viewer = viewer;
  }

  clear() {
    this.#drawn = {};
    for (const side of ["before", "after"]) drawHistogram(document.getElementById(`histogram-${side}`), null);
  }

  /** Bring the stage up to date, fetching only what changed. `report(text, share)` tells of the work. */
  async update(photo, options, signal, report) {
    const { region, whole, zoom } = this.viewer;
    const size = Math.max(1, Math.round(Math.max(region.width, region.height) * Math.min(zoom, 1)));
    const isWhole = region.width === whole.width && region.height === whole.height;
    const shows = (side, query) => this.#drawn[side] === JSON.stringify(query);

    const draw = async (side, query, onProgress) => {
      if (shows(side, query)) return;
      const image = await view(photo, query, { signal, onProgress });
      if (!image) return;
      this.#drawn[side] = JSON.stringify(query);
      this.viewer.show(side, isWhole ? "overview" : "detail", image, region);
      if (isWhole) this.viewer.hide(side, "detail");
      drawHistogram(document.getElementById(`histogram-${side}`), image);
      if (side === "after") document.getElementById("after-tag").textContent = query.show === "draft" ? "After · draft" : "After";
    };

    const exact = { show: "restored", size, ...region, ...options };
    const isSlow = whole.width * whole.height > QUICK_PIXELS;
    await draw("before", { show: "original", size, ...region });
    if (isSlow && !shows("after", exact)) {
      const draft = { ...exact, show: "draft", size: DRAFT_SIDE, unless_ready: true };
      await draw("after", draft);
      if (shows("after", draft)) await pause(REST_MS, signal);
    }
    await draw("after", exact, (share) => report("Restoring", share));
    report("Preview matches the export");
  }
}
