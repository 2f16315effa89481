// Numbers, times and other people's words, as the page shows them. Every time is the browser's own.

import { h } from "./dom.js";

export const count = (number) => number.toLocaleString();
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
}

/** `at` is an ISO time, or Unix seconds. A time of today is shown without its date. */
export function moment(at) {
  const date = new Date(typeof at === "number" ? at * 1000 : at);
  const isToday = date.toDateString() === new Date().toDateString();
  const shown = date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
  const title = date.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
  return h("time", { datetime: date.toISOString(), title }, shown);
}

/** Isolates what someone else wrote, so that its direction cannot reorder its neighbours. */
export const quoted = (text) => h("bdi", {}, text);

export function shortened(text, most) {
  const characters = [...text.slice(0, 2 * most + 2)];
  return characters.length > most ? `${characters.slice(0, most).join("")}…` : text;
}
