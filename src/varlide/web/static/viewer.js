// The geometry of the stage: zoom, pan, and where each image lies. It never fetches them.

const MAX_ZOOM = 8;
const MARGIN = 16;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Viewer {
  #size = null;
  /** Screen pixels per photo pixel, so that 1 is a true 100% on dense screens. Null fits the photo. */
  #zoom = null;
  #centre = { x: 0, y: 0 };
  /** Each side has a "backdrop" of the whole photo, and over it a "detail" of a region. */
  #layers = new Map();

  constructor(stage, onMove) {
    Object.assign(this, { stage, onMove });
    new ResizeObserver(() => this.#moved()).observe(stage);
  }

  /** Start on a photo of this size, or on none. */
  open(size) {
    this.#size = size;
    this.#zoom = null;
    this.#moved();
  }

  /** Put an image of `region` on the "before" or "after" side. */
  show(side, image, region) {
    const isWhole = region.width === this.#size.width && region.height === this.#size.height;
    this.#remove(side, "detail");
    this.#put(side, isWhole ? "backdrop" : "detail", image, region);
  }

  showBackdrop(side, image) {
    this.#put(side, "backdrop", image, { left: 0, top: 0, width: this.#size.width, height: this.#size.height });
  }

  hasBackdrop(side) {
    return this.#layers.has(`${side} backdrop`);
  }

  clear(side) {
    for (const kind of ["backdrop", "detail"]) this.#remove(side, kind);
  }

  get fitted() {
    return this.#zoom === null;
  }

  get zoom() {
    return this.#zoom ?? this.#fit;
  }

  /** The `region` of the photo that is in sight, and the `size` of its long side on the screen. */
  get view() {
    if (!this.#size) return null;
    const [from, to] = [this.#toPhoto(0, 0), this.#toPhoto(this.stage.clientWidth, this.stage.clientHeight)];
    const [left, top] = [Math.max(0, Math.floor(from.x)), Math.max(0, Math.floor(from.y))];
    const [width, height] = [Math.min(this.#size.width, Math.ceil(to.x)) - left, Math.min(this.#size.height, Math.ceil(to.y)) - top];
    const size = Math.max(1, Math.round(Math.max(width, height) * Math.min(this.zoom, 1)));
    return { region: { left, top, width, height }, size };
  }

  /** Zoom, keeping the point under `at` (by default the middle) in place. */
  zoomTo(zoom, at) {
    if (!this.#size) return;
    const box = this.stage.getBoundingClientRect();
    const point = at ? [at.clientX - box.left, at.clientY - box.top] : [box.width / 2, box.height / 2];
    const held = this.#toPhoto(...point);
    this.#zoom = zoom === null ? null : clamp(zoom, Math.min(this.#fit, 1), MAX_ZOOM);
    const now = this.#toPhoto(...point);
    this.#centre = { x: this.#centre.x + held.x - now.x, y: this.#centre.y + held.y - now.y };
    this.#moved();
  }

  zoomBy(factor, at) {
    if (this.#size) this.zoomTo(this.zoom * factor, at);
  }

  panBy(x, y) {
    if (!this.#size) return;
    this.#centre = { x: this.#centre.x + x / this.#scale, y: this.#centre.y + y / this.#scale };
    this.#moved();
  }

  #put(side, kind, image, region) {
    this.#remove(side, kind);
    image.className = kind;
    this.stage.querySelector(`#${side}`)[kind === "detail" ? "append" : "prepend"](image);
    this.#layers.set(`${side} ${kind}`, { image, region });
    this.#place();
  }

  #remove(side, kind) {
    this.#layers.get(`${side} ${kind}`)?.image.remove();
    this.#layers.delete(`${side} ${kind}`);
  }

  get #fit() {
    const margin = this.stage.clientWidth > 720 ? 2 * MARGIN : 0;
    const [across, down] = [this.stage.clientWidth - margin, this.stage.clientHeight - margin];
    return clamp(devicePixelRatio * Math.min(across / this.#size.width, down / this.#size.height), 1e-3, MAX_ZOOM);
  }

  get #scale() {
    return this.zoom / devicePixelRatio;
  }

  #toPhoto(x, y) {
    return {
      x: this.#centre.x + (x - this.stage.clientWidth / 2) / this.#scale,
      y: this.#centre.y + (y - this.stage.clientHeight / 2) / this.#scale,
    };
  }

  #moved() {
    if (!this.#size) return this.onMove();
    const inside = (centre, length, span) => {
      const half = Math.min(span / this.#scale, length) / 2;
      return clamp(centre, half, length - half);
    };
    this.#centre = {
      x: inside(this.#centre.x, this.#size.width, this.stage.clientWidth),
      y: inside(this.#centre.y, this.#size.height, this.stage.clientHeight),
    };
    this.stage.classList.toggle("zoomed", this.zoom > this.#fit);
    this.stage.classList.toggle("magnified", !this.fitted && this.zoom >= 2);
    this.#place();
    this.onMove();
  }

  #place() {
    const origin = this.#toPhoto(0, 0);
    // Whole screen pixels, or the browser would soften a 100% view by resampling it.
    const css = (length) => `${Math.round(length * this.zoom) / devicePixelRatio}px`;
    for (const { image, region } of this.#layers.values()) {
      const [left, top] = [css(region.left - origin.x), css(region.top - origin.y)];
      Object.assign(image.style, { left, top, width: css(region.width), height: css(region.height) });
    }
  }
}
