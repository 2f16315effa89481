// Joins the feed, the conversation and the composer.

import { blockViews, joinedBlocks } from "./blocks.js";
import { Composer, isComposing } from "./composer.js";
import { Conversation } from "./conversation.js";
import { h, patch, ui } from "./dom.js";
import { loadDraft, saveDraft } from "./draft.js";
import { Outbox, entryOf, newId, refused } from "./outbox.js";
import { forgetPass, pass, passes, person, renewal } from "./pass.js";
import { followTheEnd } from "./scrolling.js";
import { dataUrlOf, download, follow, post } from "./server.js";
import { complain, look, remark, say } from "./words.js";

/** Further clicks on Stop within this time are the same stop, unless another question was asked. */
const STOP_MS = 3000;
const isInBubble = window !== top && window.name === "lastword-bubble";

let isLoaded = false;
let isReplaced = false;
let earlierDraft = loadDraft();
let lastStop = null;
let logo = null;

const composer = new Composer({ send: (text, files) => outbox.send({ id: newId(), text, files }), changed: keepDraft });

const outbox = new Outbox({
  queued(message) {
    lastStop = null;
    keepDraft();
    showUnsent(message);
    followTheEnd();
  },
  settled(message, isStored) {
    const entry = conversation.get(entryOf(message));
    if (!isStored) composer.putBack(message.text, message.files);
    keepDraft();
    if (entry && isStored) conversation.show({ ...entry, is_asked: true });
    else if (entry) conversation.remove(entry.id);
  },
});

const conversation = new Conversation({
  command,
  press,
  isSending: (id) => outbox.unsent.some((message) => entryOf(message) === id),
  resend({ id, text }) {
    if (conversation.get(`${id}_0`)) complain(say("attach_again"));
    else outbox.send({ id: id.slice("q_".length), text, files: [] });
  },
});

/** These say nothing of the chat, and only the account's `origins` can be around the page. */
function tellTheSite(what) {
  parent.postMessage({ type: `lastword:${what}` }, "*");
}

// Sending

function keepDraft() {
  if (!isReplaced) saveDraft(composer.text, outbox.unsent);
}

function showUnsent(message) {
  const id = entryOf(message);
  const local = { id, place: Number.MAX_SAFE_INTEGER, isLocal: true, sender: conversation.greeting.person, text: message.text, is_asked: false };
  conversation.show(conversation.get(id) ?? local);
}

function command(name) {
  const text = `/${name}`;
  if (!outbox.unsent.some((message) => message.text === text)) outbox.send({ id: newId(), text, files: [] });
}

/** Returns whether the server has stored it as a rating. */
async function press(entry, { value, kind }) {
  if (kind === "suggestion") followTheEnd();
  try {
    const { notice, is_rated } = await post("presses", { value, entry: entry.id });
    (is_rated ? remark : complain)(notice);
    return is_rated;
  } catch (refusal) {
    refused(refusal);
    return false;
  }
}

function stop() {
  if (!lastStop || performance.now() - lastStop.at > STOP_MS) lastStop = { id: newId(), at: performance.now() };
  post("stop", { id: lastStop.id }).catch(refused);
  ui.text.focus();
}

// Receiving

function greet(greeting) {
  const { title, welcome, commands, limits } = (conversation.greeting = greeting);
  composer.limits = limits;
  document.title = ui.title.textContent = title;
  patch(ui.greeting, welcome.length ? blockViews(joinedBlocks(welcome)) : [h("p", { className: "invitation" }, say("empty"))]);
  ui.newChat.hidden = !commands.includes("new");
  if (greeting.logo) logo ??= download("logo", greeting.logo).then(showLogo, () => (logo = null));
  document.body.classList.toggle("branded", Boolean(greeting.logo));
}

/** Opened in a tab of its own, an SVG at a `blob:` address would run its scripts as this origin. */
async function showLogo(blob) {
  const address = await dataUrlOf(blob);
  for (const holder of [ui.logo, ui.mark]) holder.querySelector("img").src = address;
  document.querySelector("link[rel=icon]").href = address;
}

function apply(changes) {
  conversation.apply(changes, !isLoaded);
  if (changes.has_more) return;
  const mayStop = conversation.isAnswering && conversation.greeting.commands.includes("stop");
  if (!mayStop && document.activeElement === ui.stop) ui.text.focus();
  ui.stop.hidden = !mayStop;
  ui.connection.textContent = "";
  if (conversation.speak(isLoaded) && isInBubble) tellTheSite("answered");
  if (!isLoaded) begin();
}

/** The server has taken the pass, so the page opens, for the first time or after a renewal. */
function begin() {
  isLoaded = true;
  ui.composer.hidden = ui.controls.disabled = ui.newChat.disabled = false;
  complain("");
  outbox.unsent.forEach(showUnsent);
  if (earlierDraft) takeUp(earlierDraft);
  if (isInBubble) tellTheSite("ready");
  // A frame must not take the focus from the page around it.
  if (window === top || document.hasFocus()) ui.text.focus();
}

/** Goes on with what was being written and sent before a reload. */
function takeUp(draft) {
  earlierDraft = null;
  composer.putBack(draft.text);
  for (const { id, text, hadFiles } of draft.unsent) {
    if (!hadFiles) outbox.send({ id, text, files: [] });
    else if (!conversation.get(entryOf({ id }))) {
      composer.putBack(text);
      complain(say("attach_again"));
    }
  }
}

/** Takes the conversation off the screen. What is in the box is hidden, and waits for a renewal. */
function end() {
  isLoaded = false;
  conversation.clear();
  ui.controls.disabled = ui.newChat.disabled = true;
  for (const node of [ui.stop, ui.thinking, ui.welcome, ui.composer]) node.hidden = true;
  for (const node of [ui.spoken, ui.connection, ui.notice]) node.replaceChildren();
}

function hear(event) {
  if (isReplaced) return;
  if (event.type === "greeting") greet(event);
  else apply(event);
}

function showReconnecting() {
  ui.connection.textContent = say("reconnecting");
}

// Wiring

for (const [name, colour] of Object.entries(look.colours)) document.documentElement.style.setProperty(name, colour);
ui.stop.onclick = stop;
ui.newChat.onclick = () => {
  conversation.startAfresh();
  ui.text.focus();
};
ui.close.hidden = !isInBubble;
ui.close.onclick = () => tellTheSite("close");
document.onkeydown = (event) => {
  if (event.key !== "Escape" || isComposing(event)) return;
  if (!ui.stop.hidden) stop();
  else if (isInBubble) tellTheSite("close");
};
// The bubble gives its frame the focus when it opens.
onfocus = () => isInBubble && document.activeElement === document.body && matchMedia("(hover)").matches && ui.text.focus();
// A browser may keep this page, and show it again when its pass has long ended.
onpagehide = end;
passes.addEventListener("replaced", () => {
  isReplaced = true;
  saveDraft("", []);
  end();
});
if (isInBubble) tellTheSite("loaded");

for (;;) {
  const refusal = await follow(hear, showReconnecting);
  if (isReplaced) break;
  end();
  if (refusal.status === 401) {
    forgetPass();
    if (isInBubble) showReconnecting();
    else complain(say(pass || window === top ? "ended" : "no_pass"));
    tellTheSite("expired");
  } else complain(say("closed", { id: person })); // A new pass would be refused as well, so none is asked for.
  await renewal();
}
