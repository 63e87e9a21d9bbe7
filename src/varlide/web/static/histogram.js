const CHANNELS = ["#d9534a", "#4aa857", "#4a7bd9"];
const BINS = 128;
const SAMPLE_SIDE = 384;

/** Draw the red, green and blue histograms of `image`, or clear the canvas if there is none. */
export function drawHistogram(canvas, image) {
  const pen = canvas.getContext("2d");
  pen.reset();
  if (!image) return;
  const counts = count(image);
  // Square roots, and a peak that ignores the two ends: clipped black would flatten all the rest.
  const peak = Math.sqrt(Math.max(1, ...counts.flatMap((bins) => bins.slice(1, -1))));
  pen.globalCompositeOperation = "screen";
  counts.forEach((bins, channel) => {
    pen.beginPath();
    pen.moveTo(0, canvas.height);
    bins.forEach((n, bin) => pen.lineTo((bin / (BINS - 1)) * canvas.width, canvas.height * (1 - (0.9 * Math.sqrt(n)) / peak)));
    pen.lineTo(canvas.width, canvas.height);
    pen.fillStyle = CHANNELS[channel];
    pen.fill();
  });
}

function count(image) {
  const sampler = new OffscreenCanvas(SAMPLE_SIDE, SAMPLE_SIDE).getContext("2d");
  sampler.imageSmoothingEnabled = false; // Averaging would hide noise and clipping.
  sampler.drawImage(image, 0, 0, SAMPLE_SIDE, SAMPLE_SIDE);
  const { data } = sampler.getImageData(0, 0, SAMPLE_SIDE, SAMPLE_SIDE);
  const counts = CHANNELS.map(() => Array(BINS).fill(0));
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3]) counts.forEach((bins, channel) => bins[(data[at + channel] * BINS) >> 8]++);
  }
  return counts;
}
