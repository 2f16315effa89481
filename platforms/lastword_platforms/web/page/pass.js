// The pass. A page serves one person in one chat, and the browser's history never changes which.
//
// Going back makes a browser load a frame as its history remembers it, whatever link the page
// around it has by then. So a frame keeps its pass in memory, and leaves it in the history only for
// a reload that it sees coming. A page of its own has nothing around it, and keeps the pass there.
//
// The chat of `lastword up` is its user's alone, so the browser keeps that pass for any new tab too.

const isFramed = window !== top;
const seesNavigations = Boolean(window.navigation?.currentEntry);
const LOCAL_CHAT = "web:local";
const LOCAL_KEY = `lastword:${location.pathname}`;
const isLocal = !isFramed && ["127.0.0.1", "[::1]", "localhost"].includes(location.hostname);

export let pass = firstPass();
/** The chat and the person, which a renewal leaves as they are. */
export const holder = holderOf(pass);
export const person = claimsOf(pass)[1];
/** It sends `renewed` after a new pass for the same holder, and `replaced` after one for another. */
export const passes = new EventTarget();
let successor = "";

function firstPass() {
  const [inAddress, inHistory] = [location.hash.slice(1), history.state?.pass ?? ""];
  const how = performance.getEntriesByType("navigation")[0]?.type;
  if (isFramed && how === "back_forward") return "";
  return inAddress || (!isFramed || how === "reload" ? inHistory : "") || locally((storage) => storage.getItem(LOCAL_KEY)) || "";
}

/** Runs `work` where a pass to the local chat may be kept. The browser may allow no storage. */
function locally(work) {
  try {
    return isLocal && work(localStorage);
  } catch {
    return false;
  }
}

export function renewal() {
  return new Promise((resume) => passes.addEventListener("renewed", resume, { once: true }));
}

/** The server has refused the pass, so no new tab is to be given it. */
export function forgetPass() {
  locally((storage) => storage.getItem(LOCAL_KEY) === pass && storage.removeItem(LOCAL_KEY));
}

/** The chat and the person that a pass names. */
function claimsOf(token) {
  try {
    return JSON.parse(atob(token.split(".")[0].replaceAll("-", "+").replaceAll("_", "/"))).slice(0, 2);
  } catch {
    return [];
  }
}

function holderOf(token) {
  return JSON.stringify(claimsOf(token));
}

/** Takes any pass out of the address, and out of the history unless it is to be kept there. */
function tidy(isReloading = false) {
  const kept = successor || (isReloading || !isFramed ? pass : "");
  if (claimsOf(kept)[0] === LOCAL_CHAT) locally((storage) => storage.setItem(LOCAL_KEY, kept));
  history.replaceState({ ...history.state, pass: kept }, "", location.pathname);
}

function receive(token) {
  if (!successor && holderOf(token) === holder) {
    pass = token;
    tidy();
    passes.dispatchEvent(new Event("renewed"));
  } else {
    successor = token; // This page never uses it. It starts afresh, so that nothing carries over.
    passes.dispatchEvent(new Event("replaced"));
    tidy();
    location.reload();
  }
}

// A new link differs only in its fragment, so the browser would stay here and add to its history.
if (seesNavigations) {
  navigation.onnavigate = (event) => {
    const token = new URL(event.destination.url).hash.slice(1);
    if (event.navigationType === "reload" && history.state?.pass !== (successor || pass)) {
      if (!event.cancelable) return;
      event.preventDefault();
      setTimeout(() => {
        tidy(true);
        location.reload();
      });
    } else if (token && event.destination.sameDocument && event.navigationType !== "traverse") {
      event.preventDefault();
      setTimeout(() => receive(token));
    }
  };
}
onhashchange = ({ newURL }) => {
  const token = new URL(newURL).hash.slice(1);
  if (token && !seesNavigations) receive(token);
};
onpopstate = () => tidy();
tidy();
