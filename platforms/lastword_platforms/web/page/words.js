// The page's own words, which the server has put into index.html, and where they are said.

import { ui } from "./dom.js";

const SPOKEN_MS = 10_000;
const REMARK_MS = 5000;

export const look = JSON.parse(ui.look.text);

let remarkTimer;

/** The sentence `web.NAME` of the catalogue. */
export function say(name, parameters = {}) {
  const worded = (value) => value.toLocaleString(look.language);
  return look.words[name].replace(/\{(\w+)\}/g, (_, parameter) => worded(parameters[parameter]));
}

export function sizeOf(bytes) {
  if (bytes < 1000) return say("bytes", { number: bytes });
  const [unit, size, maximumFractionDigits] = bytes < 1e6 ? ["kilobyte", 1e3, 0] : ["megabyte", 1e6, 1];
  return (bytes / size).toLocaleString(look.language, { style: "unit", unit, maximumFractionDigits });
}

/** Shows what went wrong until the next thing is said. */
export function complain(text) {
  clearTimeout(remarkTimer);
  ui.notice.className = "trouble";
  ui.notice.textContent = text;
}

/** Shows something for a moment. */
export function remark(text) {
  complain(text);
  ui.notice.className = "";
  remarkTimer = setTimeout(() => complain(""), REMARK_MS);
}

/** Takes a complaint back, unless something else has been said since. */
export function retract(text) {
  if (ui.notice.textContent === text) complain("");
}

/** Tells a screen reader. */
export function announce(text) {
  const line = ui.spoken.appendChild(document.createElement("p"));
  line.textContent = text;
  setTimeout(() => line.remove(), SPOKEN_MS);
}
