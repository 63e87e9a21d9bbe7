// The before/after stage: zoom, pan and the divider. It places images but never fetches them.

const MAX_ZOOM = 8;
const MARGIN = 16;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Viewer {
  #size = null;
  /** Screen pixels per photo pixel, so that 1 is a true 100% on dense screens. Null fits the photo. */
  #zoom = null;
  #centre = { x: 0, y: 0 };
  #layers = new Map();
  #pointers = new Map();
  #split = 50;

  constructor(stage, divider, onMove) {
    Object.assign(this, { stage, divider, onMove });
    new ResizeObserver(() => this.#moved()).observe(stage);
    this.#listenToStage();
    this.#listenToDivider();
  }

  /** Start on a photo of this size, or on none. */
  open(size) {
    for (const { image } of this.#layers.values()) image.remove();
    this.#layers.clear();
    this.#size = size;
    this.zoomTo(null);
  }

  /** Put an image of `region` on the "before" or "after" side, as its "overview" or its "detail". */
  show(side, kind, image, region) {
    this.hide(side, kind);
    image.className = kind;
    this.stage.querySelector(`#${side}`)[kind === "detail" ? "append" : "prepend"](image);
    this.#layers.set(`${side} ${kind}`, { image, region });
    this.#place();
  }

  hide(side, kind) {
    this.#layers.get(`${side} ${kind}`)?.image.remove();
    this.#layers.delete(`${side} ${kind}`);
  }

  get whole() {
    return { left: 0, top: 0, width: this.#size.width, height: this.#size.height };
  }

  get fitted() {
    return this.#zoom === null;
  }

  get zoom() {
    return this.#zoom ?? this.#fit;
  }

  /** The photo's pixels that are in sight. */
  get region() {
    const [from, to] = [this.#toPhoto(0, 0), this.#toPhoto(this.stage.clientWidth, this.stage.clientHeight)];
    const [left, top] = [Math.max(0, Math.floor(from.x)), Math.max(0, Math.floor(from.y))];
    const width = Math.min(this.#size.width, Math.ceil(to.x)) - left;
    return { left, top, width, height: Math.min(this.#size.height, Math.ceil(to.y)) - top };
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

  flip() {
    this.#splitAt(this.#split === 100 ? 0 : 100);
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

  #panBy(x, y) {
    if (!this.#size) return;
    this.#centre = { x: this.#centre.x + x / this.#scale, y: this.#centre.y + y / this.#scale };
    this.#moved();
  }

  #moved() {
    if (!this.#size) return;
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

  #splitAt(percent) {
    this.#split = clamp(percent, 0, 100);
    this.stage.style.setProperty("--split", `${this.#split}%`);
    this.divider.setAttribute("aria-valuenow", Math.round(this.#split));
  }

  #listenToStage() {
    const on = (type, listener) => this.stage.addEventListener(type, listener, { passive: false });
    on("pointerdown", (event) => {
      this.stage.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    });
    on("lostpointercapture", (event) => this.#pointers.delete(event.pointerId));
    on("pointermove", (event) => {
      const last = this.#pointers.get(event.pointerId);
      if (!last) return;
      this.#pointers.set(event.pointerId, event);
      const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
      const gap = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
      if (other) this.zoomBy(gap(event) / gap(last), other);
      else this.#panBy(last.clientX - event.clientX, last.clientY - event.clientY);
    });
    on("dblclick", (event) => this.zoomTo(this.fitted ? 1 : null, event));
    on("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), event);
    });
    on("keydown", (event) => {
      if (event.target !== this.stage || !ARROWS[event.key]) return;
      event.preventDefault();
      this.#panBy(...ARROWS[event.key].map((step) => step * 80));
    });
  }

  #listenToDivider() {
    this.divider.addEventListener("pointerdown", (event) => {
      event.stopPropagation();
      this.divider.setPointerCapture(event.pointerId);
    });
    this.divider.addEventListener("pointermove", (event) => {
      const box = this.stage.getBoundingClientRect();
      if (this.divider.hasPointerCapture(event.pointerId)) this.#splitAt((100 * (event.clientX - box.left)) / box.width);
    });
    this.divider.addEventListener("keydown", (event) => {
      const [across, down] = ARROWS[event.key] ?? { Home: [-50, 0], End: [50, 0] }[event.key] ?? [0, 0];
      if (!across && !down) return;
      event.preventDefault();
      this.#splitAt(this.#split + 2 * (across - down));
    });
  }
}
