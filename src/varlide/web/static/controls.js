// The three controls. Their settings belong to a photo; the form shows the current photo's.

const form = document.getElementById("controls");
const SLIDERS = ["mean", "denoise", "deblur"];

export const DEFAULTS = Object.freeze(read());

function read() {
  return Object.fromEntries(["mode", ...SLIDERS].map((name) => [name, form.elements[name].value]));
}

export function showSettings(settings) {
  form.elements.mode.value = settings.mode;
  for (const name of SLIDERS) {
    const slider = form.elements[name];
    const idle = name === "mean" && settings.mode !== "manual";
    slider.value = settings[name];
    slider.parentElement.classList.toggle("idle", idle);
    slider.parentElement.style.setProperty("--share", `${(100 * (slider.value - slider.min)) / (slider.max - slider.min)}%`);
    form.elements[`${name}-value`].value = idle ? settings.mode : Number(slider.value).toFixed(2);
  }
}

export function onSettings(listener) {
  document.getElementById("adjust").addEventListener("input", (event) => {
    if (event.target.id === "mean") form.elements.mode.value = "manual";
    listener(read());
  });
  form.elements.reset.addEventListener("click", () => listener(DEFAULTS));
}

/** The settings as the server and the command line take them. */
export function toOptions({ mode, mean, denoise, deblur }) {
  return { exposure: mode === "manual" ? mean : mode, denoise, deblur };
}
