// Shows the view that the address names, and keeps a live one fresh.
// A view is a function from the address's query to {title, body, isLive, under}.

import { dropToken, hasToken, keepToken } from "./api.js";
import { overview } from "./overview.js";
import { h } from "./parts.js";
import { prompts } from "./prompts.js";
import { scheduled } from "./scheduled.js";
import { chats, failures, turn, turns } from "./turns.js";
import { usage } from "./usage.js";

const VIEWS = new Map(Object.entries({ overview, chats, turns, turn, failures, prompts, scheduled, usage }));
const REFRESH_MS = 5000;
const FOCUSABLE = "a, button, input, [tabindex]";

const [main, nav, problem, signOut] = ["main", "nav", "#problem", "#sign-out"].map((name) =>
  document.querySelector(name),
);
let latest = 0;
let timer;

async function show(isRefresh = false) {
  const mine = ++latest;
  clearTimeout(timer);
  if (!hasToken()) return askForToken("");
  const [wanted, query] = location.hash.slice(2).split("?");
  const name = VIEWS.has(wanted) ? wanted : "overview";
  try {
    const view = await VIEWS.get(name)(Object.fromEntries(new URLSearchParams(query)));
    if (mine !== latest) return;
    problem.textContent = "";
    draw(view, name, isRefresh);
    if (view.isLive) refreshLater();
  } catch (error) {
    if (mine !== latest) return;
    if (error.status === 401) return askForToken("That is not the API's token.");
    const stale = isRefresh ? " What is shown may be out of date." : "";
    problem.textContent = `This could not be loaded: ${error.message}.${stale}`;
    if (!isRefresh) draw({ title: "Not loaded", body: [] }, name);
    if (error.status === 0 || error.status >= 500) refreshLater();
  }
}

// It leaves the page alone while someone selects text or reads a chart.
function refreshLater() {
  timer = setTimeout(() => {
    const isInUse = !getSelection().isCollapsed || main.querySelector(".cursor:not([d=''])");
    if (document.hidden || isInUse) refreshLater();
    else show(true);
  }, REFRESH_MS);
}

function draw({ title, body, under }, name, isRefresh) {
  const focused = [...main.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  document.title = `${title} · lastword`;
  nav.hidden = signOut.hidden = !hasToken();
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${under ?? name}` ? "page" : null;
  main.replaceChildren(h("h1", {}, title), ...body.filter(Boolean));
  if (isRefresh) return main.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  (main.querySelector("input") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

// The field has no name, so not even a form that is sent could put the token into an address.
function askForToken(complaint) {
  dropToken();
  problem.textContent = complaint;
  const field = h("input", { id: "token", type: "password", required: "", autocomplete: "current-password" });

  function submit(event) {
    event.preventDefault();
    keepToken(field.value.trim());
    show();
  }

  const form = h(
    "form",
    { submit },
    h("label", { for: "token" }, "The API's token"),
    h("div", { class: "row" }, field, h("button", { class: "primary" }, "Sign in")),
    h("p", { class: "quiet" }, "It is the value of LASTWORD_HTTP__API_TOKEN. Only this tab keeps it."),
  );
  draw({ title: "Sign in", body: [h("section", { class: "narrow" }, form)] });
}

signOut.addEventListener("click", () => {
  dropToken();
  show();
});
// A link to the view that is already shown loads it afresh.
nav.addEventListener("click", (event) => event.target.hash === location.hash && show());
addEventListener("hashchange", () => show());
show();
