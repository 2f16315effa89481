// Signs in, and shows the view that the address names.
// A view is a function from the address's query to {title, body, under, seconds, startsPaused}. `under` names
// its entry in the navigation, and `seconds` is the time between its refreshes.

import { hasToken, identify, isOperator, keepToken, may, me, signOut } from "./api.js";
import { archived, audit, search } from "./archive.js";
import { chat, waiting } from "./chat.js";
import { h, patchChildren } from "./dom.js";
import { failures } from "./failures.js";
import { follow, shown } from "./live.js";
import { overview } from "./overview.js";
import { here, quiet, sentence } from "./parts.js";
import { chats, refused } from "./people.js";
import { prompts } from "./prompts.js";
import { scheduled } from "./scheduled.js";
import { turn, turns } from "./turns.js";
import { usage } from "./usage.js";

const VIEWS = new Map(Object.entries({
  overview, chats, chat, turns, turn, waiting, prompts, refused, failures, scheduled, usage, audit, search, archived,
}));

const [main, heading, content, nav, problem, session, who] = [
  "main", "h1", "#content", "nav", "#problem", "#session", "#who",
].map((name) => document.querySelector(name));
let latest = 0;

function show() {
  if (!hasToken()) return askForToken("");
  const { name: wanted, query } = here();
  const name = VIEWS.has(wanted) ? wanted : "overview";
  let isDrawn = false;

  follow(async (mayDraw) => {
    const mine = ++latest;
    try {
      const isHeld = () => isDrawn && !mayDraw();
      // Without a view to load, this is how a revoked token is noticed.
      if (!me || !may("read") || isHeld()) await identify();
      if (isHeld()) return;
      const view = may("read") ? await VIEWS.get(name)(query) : nothingToRead();
      if (mine !== latest) return;
      complain("");
      if (isHeld()) return;
      draw(view, name, isDrawn);
      shown(view);
      isDrawn = true;
    } catch (error) {
      if (mine !== latest) return;
      if (error.status === 401) return askForToken(me ? "This token has been revoked." : "That is not a token of this API.");
      // Any other refusal takes the view away, since what it showed may have been erased.
      isDrawn &&= error.isTransient;
      complain(`This could not be loaded: ${error.message}.${isDrawn ? " What is shown may be out of date." : ""}`);
      if (!isDrawn) {
        content.replaceChildren();
        draw({ title: "Not loaded", body: [] }, name, true);
      }
      if (error.status === undefined) throw error;
    }
  });
}

const complain = (text) => patchChildren(problem, h("p", {}, text && sentence(text)));

function nothingToRead() {
  const reason = `The console needs the scope read, and this token has only: ${me.scopes.join(", ")}.`;
  return { title: "Nothing to show", body: [h("section", {}, quiet(reason))] };
}

function draw({ title, body, under }, name, isRefresh) {
  document.title = `${title} · lastword`;
  patchChildren(heading, h("h1", {}, title));
  drawFrame(under ?? name);
  const fresh = h("div", {}, body);
  if (isRefresh) return patchChildren(content, fresh);
  content.replaceChildren(...fresh.childNodes);
  scrollTo(0, 0);
  (content.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
}

function drawFrame(current) {
  session.hidden = !hasToken();
  nav.hidden = !me || !may("read");
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${current}` ? "page" : null;
  who.textContent = me && !isOperator(me.name) ? [me.name, me.accounts?.join(", ")].filter(Boolean).join(" · ") : "";
}

// The field has no name, so not even a form that is sent could put the token into an address.
function askForToken(complaint) {
  latest++;
  signOut();
  follow(() => {});
  complain(complaint);
  const field = h("input", { id: "token", type: "password", required: "", autocomplete: "current-password", "data-first": "" });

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
    quiet("It is the value of LASTWORD_HTTP__API_TOKEN, or a token that was made for you. Only this tab keeps it."),
  );
  draw({ title: "Sign in", body: [h("section", { class: "narrow" }, form)] });
}

document.querySelector("#sign-out").addEventListener("click", () => askForToken(""));
// A link to the view that is already shown loads it afresh.
nav.addEventListener("click", (event) => event.target.hash === location.hash && show());
addEventListener("hashchange", show);
show();
