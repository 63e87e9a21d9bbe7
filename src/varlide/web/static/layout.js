// Which parts of the page are there: the welcome, or the photo and its panel.

import { $, setShown } from "./dom.js";
import { state, subscribe } from "./state.js";

subscribe(() => {
  const count = state.photos.length;
  const [coming, going] = (count ? ["stage", "welcome"] : ["welcome", "stage"]).map($);
  document.body.classList.toggle("empty", count === 0);
  document.body.classList.toggle("several", count > 1);
  $("panel").disabled = count === 0;
  coming.hidden = false;
  setShown(going, false, count ? $("stage") : $("choose"));
});
