export const $ = (id) => document.getElementById(id);

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

/** Only on a change, or a screen reader would say it again and a selection would be lost. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Show or hide. Focus that would vanish with the element goes to `heir`, or else to the photo. */
export function setShown(element, shown, heir) {
  const losesFocus = !shown && element.contains(document.activeElement);
  element.hidden = !shown;
  if (losesFocus) (heir ?? $($("stage").hidden ? "choose" : "stage")).focus({ preventScroll: true });
}
