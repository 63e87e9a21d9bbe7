// Pointer input for a range. The browser's own jumps at the first touch, even if that begins a scroll.

const THUMB_WIDTH = 13;
const SLOP = 8;

/** The CSS passes the input's pointer events to `track`, its parent, and lets vertical swipes scroll. */
export function slideByPointer(input) {
  const track = input.parentElement;
  let start = null;
  let sliding = false;

  function slideTo({ clientX }) {
    const { left, width } = input.getBoundingClientRect();
    const before = input.value;
    input.value = Number(input.min) + ((input.max - input.min) * (clientX - left - THUMB_WIDTH / 2)) / (width - THUMB_WIDTH);
    if (input.value !== before) input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  const moved = (event) => [Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)];

  track.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary || input.matches(":disabled")) return;
    track.setPointerCapture(event.pointerId);
    start = event;
    sliding = event.pointerType === "mouse";
    if (!sliding) return;
    event.preventDefault();
    input.focus({ preventScroll: true });
    slideTo(event);
  };
  track.onpointermove = (event) => {
    if (event.pointerId !== start?.pointerId) return;
    const [across, down] = moved(event);
    sliding ||= across > SLOP && across > 2 * down;
    if (sliding) slideTo(event);
  };
  track.onpointerup = (event) => {
    if (event.pointerId === start?.pointerId && Math.hypot(...moved(event)) <= SLOP) slideTo(event);
  };
  // Also when the browser takes the gesture for a scroll.
  track.onlostpointercapture = () => (start = null);
}
