// Joins the feed, the list and the composer.

import { Entries, sizeOf } from "./entries.js";
import { follow, post, remember, takePass } from "./server.js";
import { element } from "./spans.js";

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const ENDED = "This link is not valid, or has expired. Please ask for a new one.";

takePass();
const unsent = history.state?.unsent ?? [];
const spoken = new Map();
let attached = [];
let isAnswering = false;
let isLoaded = false;
let isAtEnd = true;
let sending = Promise.resolve();
let lastState = history.state;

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

function keepUnsent() {
  remember({ unsent: unsent.filter(({ files }) => !files.length) }); // Files are too large to keep.
  lastState = history.state;
}

// Sending

function send(message) {
  unsent.push(message);
  keepUnsent();
  queue(message);
}

/** Messages go one after another, so they arrive in their order. */
function queue(message) {
  const id = entryOf(message);
  const place = Number.MAX_SAFE_INTEGER;
  const local = { id, place, isLocal: true, sender: entries.greeting.person, text: message.text, is_asked: false };
  entries.show(entries.get(id) ?? local);
  ui.empty.hidden = true;
  isAtEnd = true;
  sending = sending.then(async () => {
    let isStored = true;
    try {
      await post("messages", { ...message, files: await Promise.all(message.files.map(encoded)) });
    } catch (error) {
      refused(error);
      if (error.status === 401) return; // It is sent once this page gets a new pass.
      isStored = false;
      ui.text.value = [message.text, ui.text.value].filter(Boolean).join("\n");
      fitText();
    }
    unsent.splice(unsent.indexOf(message), 1);
    keepUnsent();
    if (!isStored) entries.remove(id);
    else if (entries.get(id)) entries.show({ ...entries.get(id), is_asked: true });
  });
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
  attached = files;
  const chips = files.map((file) => {
    const onclick = () => attach(attached.filter((other) => other !== file));
    const remove = element("button", { className: "pill", ariaLabel: `Remove ${file.name}`, onclick }, `${file.name} ✕`);
    return element("li", {}, remove);
  });
  ui.attached.replaceChildren(...chips);
  ui.text.focus();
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

function begin() {
  isLoaded = true;
  ui.controls.disabled = false;
  unsent.forEach(queue);
  if (window === top) ui.text.focus(); // In a frame it would take the focus from the page around it.
}

// Wiring

ui.composer.onsubmit = (event) => {
  event.preventDefault();
  const text = ui.text.value.trim().toWellFormed();
  const problem = problemWith(text, attached);
  if (problem || !(text || attached.length)) return complain(problem);
  send({ id: newId(), text, files: attached });
  ui.text.value = "";
  attach([]);
  fitText();
};
ui.text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  ui.composer.requestSubmit();
};
ui.text.oninput = fitText;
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

onhashchange = () => {
  takePass(lastState);
  location.reload();
};

await follow(
  (event) => (event.type === "greeting" ? greet(event) : apply(event)),
  () => (ui.connection.textContent = "Reconnecting…"),
);
ui.controls.disabled = true;
for (const node of [ui.stop, ui.thinking, ui.empty]) node.hidden = true;
ui.connection.textContent = "";
complain(ENDED);
parent.postMessage({ type: "lastword:expired" }, "*");
