// One answer: its text and files, what it offers, and the buttons that copy, rate and retry it.

import { blockViews, joinedBlocks } from "./blocks.js";
import { copy, markdown } from "./clipboard.js";
import { classes, h, icon, iconButton, oneAtATime } from "./dom.js";
import { fileView } from "./files.js";
import { link } from "./spans.js";
import { say } from "./words.js";

function buttonsOf(entries, kind) {
  return entries.flatMap((entry) => (entry.buttons ?? []).filter((button) => button.kind === kind).map((button) => ({ entry, button })));
}

/** The blocks that are the answer itself. */
function ownBlocks(entries) {
  return joinedBlocks(entries.filter(({ is_status }) => !is_status)).filter(({ folded }) => !folded);
}

export function spokenText(entries) {
  const worded = ({ text, rows }) => text ?? rows?.map((row) => row.map((cell) => cell.text).join(", ")).join("\n");
  const files = entries.filter(({ file }) => file).map(({ file }) => say("file", file));
  const choices = buttonsOf(entries, "choice").map(({ button }) => button.label).join(", ");
  return [...ownBlocks(entries).map(worded), ...files, choices && `${say("choices")}: ${choices}`].filter(Boolean).join("\n");
}

/** Runs of entries that read as one text. A file, a status or a prompt's buttons end a run. */
function sections(entries) {
  const runs = [];
  for (const entry of entries) {
    const last = runs.at(-1)?.at(-1);
    const goesOn = last && !last.file && !entry.file && last.is_status === entry.is_status && !buttonsOf([last], "choice").length;
    if (goesOn) runs.at(-1).push(entry);
    else runs.push([entry]);
  }
  return runs;
}

function pills(name, offers, press) {
  const pill = ({ entry, button }) =>
    h("button", { key: button.value, className: "pill", onclick: oneAtATime(() => press(entry, button)) }, button.label);
  const key = `${name} ${offers[0]?.entry.id}`;
  return offers.length > 0 && h("div", { key, className: name, role: "group", ariaLabel: say(name) }, offers.map(pill));
}

function section(run, press) {
  const [{ id, file, is_status }] = run;
  if (file) return [fileView(run[0])];
  const [blocks, choices] = [joinedBlocks(run), buttonsOf(run, "choice")];
  const className = classes({ text: true, status: is_status, asks: choices.length });
  return [blocks.length > 0 && h("div", { key: id, className }, blockViews(blocks)), pills("choices", choices, press)];
}

/** A model may have written the label, so the host stands beside it. */
function linkButton({ label, url }) {
  const { host } = Object.assign(document.createElement("a"), { href: url });
  return link(url, { className: "pill" }, h("span", {}, `${label} `), h("small", {}, host), icon("leave"));
}

function tools(entries, { mayRetry, rating }, { rate, command }) {
  const thumb = ({ entry, button }) => {
    const name = button.value.endsWith(":up") ? "good" : "bad";
    const onclick = oneAtATime(() => rate(entry, button));
    return iconButton(name, say(name), { key: name, ariaPressed: String(rating === button.value), onclick });
  };
  const onCopy = ({ currentTarget }) => copy(markdown(ownBlocks(entries)), currentTarget);
  const copying = { key: "copy", className: "tool", ariaLabel: say("copy_answer"), title: say("copy_answer"), onclick: onCopy };
  return h(
    "div",
    { key: "tools", className: "tools" },
    entries.some(({ blocks, is_status }) => blocks?.length && !is_status) && h("button", copying, icon("copy"), icon("done")),
    buttonsOf(entries, "feedback").map(thumb),
    mayRetry && iconButton("retry", say("retry"), { key: "retry", onclick: () => command("retry") }),
  );
}

/** `isRecent` says that the person has asked nothing since, so that its suggested replies still fit. */
export function answerView({ key, entries }, state, actions) {
  const { author, isLive, isRecent } = state;
  const links = entries.flatMap((entry) => entry.links ?? []);
  const isAsking = buttonsOf(entries, "choice").length > 0;
  return h(
    "li",
    { key, className: classes({ answer: true, live: isLive }) },
    h("small", { className: "unseen" }, `${author}:`),
    sections(entries).flatMap((run) => section(run, actions.press)),
    links.length > 0 && h("div", { key: "links", className: "links" }, links.map(linkButton)),
    !isLive && !isAsking && tools(entries, state, actions),
    isRecent && pills("suggestions", buttonsOf(entries, "suggestion"), actions.press),
  );
}
