// Keeps the view that is shown up to date, and says how old it is whenever it is not.

import { duration } from "./format.js";

const TICK_MS = 1000;
const USUAL_SECONDS = 3;

const [note, button] = ["#age", "#pause"].map((name) => document.querySelector(name));
let load;
let periodMs;
let shownAt;
let triedAt;
let isLoading = false;
let isPaused = false;

/** From now on, `loader` is called whenever a refresh is due. It asks its argument whether it may
 * draw, and tells `shown` when it has. */
export function follow(loader) {
  load = loader;
  isPaused = false;
  shownAt = undefined;
  periodMs = USUAL_SECONDS * 1000;
  return refresh();
}

export function shown({ seconds = USUAL_SECONDS, startsPaused = false }) {
  if (shownAt === undefined) isPaused = startsPaused;
  shownAt = Date.now();
  periodMs = seconds * 1000;
}

/** Loads the view now. What the reader asked for is drawn even while the view is held. */
export async function refresh({ isAsked = true } = {}) {
  isLoading = true;
  try {
    await load(() => isAsked || !hold());
  } finally {
    isLoading = false;
    triedAt = Date.now();
    sayAge();
  }
}

/** Why the view must not change just now. A row that moved could put another's button under the pointer. */
function hold() {
  if (isPaused) return "Paused";
  if (!getSelection().isCollapsed) return "Paused while text is selected";
  const isAiming = matchMedia("(hover: hover)").matches && document.querySelector("[data-row] .actions button:hover");
  return isAiming ? "Paused while you point at a button" : "";
}

function sayAge() {
  const age = Date.now() - shownAt;
  const reason = hold() || (age > periodMs + 3 * TICK_MS ? "Not up to date" : "");
  note.parentNode.hidden = shownAt === undefined;
  note.textContent = reason ? `${reason}. This is ${duration(Math.round(age / 1000))} old.` : "Live";
  note.className = reason ? "busy" : "good";
  button.textContent = isPaused ? "Go live" : "Pause view";
}

function tick() {
  if (document.hidden) return;
  if (!isLoading && Date.now() - triedAt >= periodMs - TICK_MS / 2) refresh({ isAsked: false });
  sayAge();
}

button.addEventListener("click", () => {
  isPaused = !isPaused;
  if (isPaused) sayAge();
  else refresh();
});
document.addEventListener("visibilitychange", tick);
setInterval(tick, TICK_MS);
