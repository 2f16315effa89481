// What a person has written and the server does not have yet, and the thumbs that they have pressed.
// It outlasts a reload, and is given back only to the same person in the same chat.

import { holder } from "./pass.js";

const KEY = `lastword:${location.pathname}:${holder}`;
const RATINGS_KEY = `${KEY}:ratings`;
// In a private window, a frame of another site may use no storage but a partitioned cookie.
const COOKIE = "lastword_draft=";
const COOKIE_CHARACTERS = 4000;
const COOKIE_SECONDS = 3600;

/** Returns the `text` in the box, and the `unsent` messages. */
export function loadDraft() {
  let kept;
  try {
    kept = sessionStorage.getItem(KEY);
  } catch {
    kept = readCookie();
  }
  return { text: "", unsent: [], ...JSON.parse(kept ?? "{}") };
}

/** Files are too large to keep, so a message only says whether it had any. */
export function saveDraft(text, messages) {
  const unsent = messages.map(({ id, text, files }) => ({ id, text, hadFiles: files.length > 0 }));
  const kept = text || unsent.length ? JSON.stringify({ text, unsent }) : null;
  try {
    if (kept) sessionStorage.setItem(KEY, kept);
    else sessionStorage.removeItem(KEY);
  } catch {
    writeCookie(kept);
  }
}

/** Returns the value of the thumb that was pressed, by turn. */
export function loadRatings() {
  try {
    return JSON.parse(sessionStorage.getItem(RATINGS_KEY)) ?? {};
  } catch {
    return {};
  }
}

export function saveRatings(ratings) {
  try {
    sessionStorage.setItem(RATINGS_KEY, JSON.stringify(ratings));
  } catch {
    // Without storage, a thumb looks pressed until the next reload.
  }
}

function readCookie() {
  try {
    const cookie = document.cookie.split("; ").find((each) => each.startsWith(COOKIE));
    const { key, kept } = JSON.parse(decodeURIComponent(cookie.slice(COOKIE.length)));
    return key === KEY ? kept : null;
  } catch {
    return null;
  }
}

function writeCookie(kept) {
  const value = encodeURIComponent(JSON.stringify({ key: KEY, kept }));
  const isKept = kept && value.length <= COOKIE_CHARACTERS;
  const attributes = `Max-Age=${isKept ? COOKIE_SECONDS : 0}; Secure; SameSite=None; Partitioned`;
  document.cookie = `${COOKIE}${isKept ? value : ""}; ${attributes}`;
}
