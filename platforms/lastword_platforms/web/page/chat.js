// Joins the feed, the list and the composer.

import { loadDraft, saveDraft } from "./draft.js";
import { Entries, sizeOf } from "./entries.js";
import { pass, passes } from "./pass.js";
import { follow, post } from "./server.js";
import { element } from "./spans.js";

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const ENDED = "This link is not valid, or has expired. Please ask for a new one.";
const NO_PASS = "Please reload the page to open the chat.";

const unsent = [];
const spoken = new Map();
let attached = [];
let isAnswering = false;
let isLoaded = false;
let isAtEnd = true;
let sending = Promise.resolve();
let earlierDraft = loadDraft();
let isReplaced = false;

const entries = new Entries(ui.entries, {
  complain,
  isSending: (id) => unsent.some((message) => entryOf(message) === id),
  press: (value) => post("presses", { value }).then(({ notice }) => complain(notice), refused),
  resend({ id, text }) {
    if (entries.get(`${id}_0`)) complain("Please attach the files, and send the message again.");
    else send({ id: id.slice("q_".length), text, files: [] });
  },
});

function entryOf(message) {
  return `q_${message.id}`;
}

function newId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function complain(text) {
  ui.notice.textContent = text;
}

function refused(error) {
  complain(error.status === 401 ? ENDED : `That was not sent: ${error.message}.`);
}

function renewal() {
  return new Promise((resume) => passes.addEventListener("renewed", resume, { once: true }));
}

function keepDraft() {
  if (!isReplaced) saveDraft(ui.text.value, unsent);
}

function putBack(text) {
  ui.text.value = [text, ui.text.value].filter(Boolean).join("\n");
  fitText();
}

// Sending

/** Messages go one after another, so they arrive in their order. */
function send(message) {
  const id = entryOf(message);
  unsent.push(message);
  keepDraft();
  showUnsent(message);
  isAtEnd = true;
  sending = sending.then(async () => {
    let isStored = true;
    try {
      await deliver(message);
    } catch (error) {
      refused(error);
      isStored = false;
      putBack(message.text);
      if (!attached.length) showAttached(message.files);
    }
    unsent.splice(unsent.indexOf(message), 1);
    keepDraft();
    if (!isStored) entries.remove(id);
    else if (entries.get(id)) entries.show({ ...entries.get(id), is_asked: true });
  });
}

function showUnsent(message) {
  const id = entryOf(message);
  const place = Number.MAX_SAFE_INTEGER;
  const local = { id, place, isLocal: true, sender: entries.greeting.person, text: message.text, is_asked: false };
  entries.show(entries.get(id) ?? local);
  ui.empty.hidden = true;
}

/** A message whose pass has ended waits for the next one. */
async function deliver(message) {
  const fields = { ...message, files: await Promise.all(message.files.map(encoded)) };
  for (;;) {
    try {
      return await post("messages", fields);
    } catch (error) {
      if (error.status !== 401) throw error;
      await renewal();
    }
  }
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, mime: file.type, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} could not be read`));
    reader.readAsDataURL(file);
  });
}

function problemWith(text, files) {
  const { question_chars, file_bytes, files_per_turn, request_bytes } = entries.greeting.limits;
  const large = files.find(({ size }) => size > file_bytes);
  const room = request_bytes * 0.74; // Base64 makes four bytes of three.
  if ([...text].length > question_chars) return `A message may have ${question_chars.toLocaleString()} characters.`;
  if (large) return `${large.name} is too large. A file may have ${sizeOf(file_bytes)}.`;
  if (files.length > files_per_turn) return `A message may have ${files_per_turn} files.`;
  if (files.reduce((sum, { size }) => sum + size, 0) > room) return `A message's files may have ${sizeOf(room)} in all.`;
  return "";
}

function attach(files) {
  const problem = problemWith("", files);
  complain(problem);
  if (problem) return;
  showAttached(files);
  ui.text.focus();
}

function showAttached(files) {
  attached = files;
  const chips = files.map((file) => {
    const onclick = () => attach(attached.filter((other) => other !== file));
    const remove = element("button", { className: "pill", ariaLabel: `Remove ${file.name}`, onclick }, `${file.name} ✕`);
    return element("li", {}, remove);
  });
  ui.attached.replaceChildren(...chips);
}

function attachFrom(event, transfer) {
  if (!transfer.files.length || ui.controls.disabled) return;
  event.preventDefault();
  attach([...attached, ...transfer.files]);
}

function fitText() {
  ui.text.style.height = "auto";
  ui.text.style.height = `${ui.text.scrollHeight}px`;
}

function stop() {
  if (isAnswering) post("stop", { id: newId() }).catch(refused);
  ui.text.focus();
}

// Receiving

function greet(greeting) {
  entries.greeting = greeting;
  document.title = ui.title.textContent = greeting.title;
}

function apply({ kept, entries: changed, has_more, is_answering }) {
  const keep = kept && new Set(kept);
  for (const { id, isLocal } of keep ? entries.all : []) {
    if (!keep.has(id) && !isLocal) entries.remove(id);
  }
  for (const entry of changed) entries.show(entry);
  if (has_more) return;
  const all = entries.all;
  isAnswering = is_answering;
  if (!isAnswering && document.activeElement === ui.stop) ui.text.focus();
  ui.stop.hidden = !isAnswering;
  ui.thinking.hidden = !isAnswering || all.some((entry) => entries.isLive(entry));
  ui.empty.hidden = all.length > 0;
  ui.connection.textContent = "";
  speak(all);
  if (!isLoaded) begin();
}

/** A screen reader hears each new answer once it is whole, and not again with every word. */
function speak(all) {
  for (const entry of all.filter(({ sender }) => !sender)) {
    const isGrowing = entries.isLive(entry) || (isAnswering && entry === all.at(-1));
    const words = entry.file ? `File: ${entry.file.name}` : entry.text;
    if (isGrowing || spoken.get(entry.id) === words) continue;
    spoken.set(entry.id, words);
    if (!isLoaded) continue;
    const choices = entry.buttons?.map(({ label }) => label).join(", ");
    const line = ui.spoken.appendChild(element("p", {}, choices ? `${words} Choices: ${choices}` : words));
    setTimeout(() => line.remove(), 10_000);
  }
}

/** The server has taken the pass, so the page opens, for the first time or after a renewal. */
function begin() {
  isLoaded = true;
  ui.composer.hidden = ui.attached.hidden = ui.controls.disabled = false;
  complain("");
  unsent.forEach(showUnsent);
  if (earlierDraft) takeUp(earlierDraft);
  // A frame must not take the focus from the page around it.
  if (window === top || document.hasFocus()) ui.text.focus();
}

/** Goes on with what was being written and sent before a reload. */
function takeUp(draft) {
  earlierDraft = null;
  putBack(draft.text);
  for (const { id, text, hadFiles } of draft.unsent) {
    if (!hadFiles) send({ id, text, files: [] });
    else if (!entries.get(entryOf({ id }))) {
      putBack(text);
      complain("Please attach the files, and send the message again.");
    }
  }
  keepDraft();
}

/** Takes the conversation off the screen. What is in the box is hidden, and waits for a renewal. */
function end() {
  isLoaded = isAnswering = false;
  entries.clear();
  spoken.clear();
  ui.controls.disabled = true;
  for (const node of [ui.stop, ui.thinking, ui.empty, ui.composer, ui.attached]) node.hidden = true;
  for (const node of [ui.spoken, ui.connection, ui.notice]) node.replaceChildren();
}

function hear(event) {
  if (isReplaced) return;
  if (event.type === "greeting") greet(event);
  else apply(event);
}

// Wiring

ui.composer.onsubmit = (event) => {
  event.preventDefault();
  const text = ui.text.value.trim().toWellFormed();
  const problem = problemWith(text, attached);
  if (problem || !(text || attached.length)) return complain(problem);
  ui.text.value = "";
  send({ id: newId(), text, files: attached });
  attach([]);
  fitText();
};
ui.text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  ui.composer.requestSubmit();
};
ui.text.oninput = () => {
  fitText();
  keepDraft();
};
ui.text.onpaste = (event) => event.clipboardData.getData("text") || attachFrom(event, event.clipboardData);
ui.attach.onclick = () => ui.picker.click();
ui.picker.onchange = (event) => {
  attachFrom(event, ui.picker);
  ui.picker.value = "";
};
ui.stop.onclick = stop;
document.onkeydown = (event) => {
  if (event.key === "Escape" && !event.isComposing) stop();
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => attachFrom(event, event.dataTransfer);

// The list follows its end, unless the person has scrolled up to read.
let lastTop = 0;
ui.scroller.onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = ui.scroller;
  isAtEnd = scrollHeight - scrollTop - clientHeight < 40 || (isAtEnd && scrollTop >= lastTop);
  lastTop = scrollTop;
};
const resizes = new ResizeObserver(() => isAtEnd && ui.scroller.scrollTo(0, ui.scroller.scrollHeight));
for (const node of [ui.scroller, ui.entries, ui.thinking]) resizes.observe(node);

// A browser may keep this page, and show it again when its pass has long ended.
onpagehide = end;
passes.addEventListener("replaced", () => {
  isReplaced = true;
  saveDraft("", []);
  end();
});

for (;;) {
  const refusal = await follow(hear, () => (ui.connection.textContent = "Reconnecting…"));
  if (isReplaced) break;
  end();
  if (refusal.status === 401) {
    complain(pass || window === top ? ENDED : NO_PASS);
    parent.postMessage({ type: "lastword:expired" }, "*");
  } else complain(`This chat is closed to you: ${refusal.message}.`); // A new pass would be refused as well, so none is asked for.
  await renewal();
}
