// Copies code as it is, and an answer as Markdown.

import { nest } from "./spans.js";
import { announce, complain, say } from "./words.js";

const COPIED_MS = 2000;
const MARKS = { bold: "**", italic: "*", strikethrough: "~~" };
const MARKERS = { "•": "-", "☐": "- [ ]", "☑": "- [x]" };
const RULES = { center: ":-:", right: "--:" };

/** Copies the text, and marks the button that was pressed for it. */
export async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    if (!copyByCommand(text)) return complain(say("not_copied"));
  }
  announce(say("copied"));
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, COPIED_MS);
}

/** The older way, which also works without HTTPS, and in a frame that was given no permission. */
function copyByCommand(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isCopied;
}

/** More backticks than the code has in a row. */
function fence(code, least) {
  return "`".repeat((code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));
}

function inline({ text = "", spans = [] }) {
  const wrap = ({ style, detail }, parts) => {
    const inner = parts.join("");
    if (style === "text_link") return inner === detail ? inner : `[${inner}](${detail})`;
    if (style === "code") return [fence(inner, 1), inner, fence(inner, 1)].join(inner.includes("`") ? " " : "");
    // Markdown takes no mark that has a space on its inner side.
    return inner.replace(/\S(?:.*\S)?/s, (words) => MARKS[style] + words + MARKS[style]);
  };
  return nest(text, spans, wrap).join("");
}

function table({ rows: [header, ...rows], align = [] }) {
  const cells = (row) => row.map((cell) => inline(cell).replaceAll("|", "\\|").replaceAll("\n", "<br>"));
  const lines = [cells(header), header.map((_, column) => RULES[align[column]] ?? "---"), ...rows.map(cells)];
  return lines.map((line) => `| ${line.join(" | ")} |`).join("\n");
}

function source(block) {
  const { kind, text = "", level, marker = "•", language = "" } = block;
  if (kind === "heading") return `${"#".repeat(level)} ${inline(block)}`;
  if (kind === "item") return `${MARKERS[marker] ?? marker} ${inline(block).replaceAll("\n", "\n    ")}`;
  if (kind === "code") return `${fence(text, 3)}${language}\n${text}\n${fence(text, 3)}`;
  if (kind === "table") return table(block);
  return kind === "rule" ? "---" : inline(block);
}

function gapBetween(before, { kind, quoted }) {
  if (!before) return "";
  if (before.quoted !== quoted) return "\n\n";
  if (before.kind === "item" && (kind === "item" || (kind === "code" && !before.text))) return "\n";
  return quoted ? "\n>\n" : "\n\n";
}

export function markdown(blocks) {
  const written = blocks.map((block, index) => {
    const { kind, level = 0, quoted } = block;
    const depth = kind === "heading" ? 0 : level - (kind === "item");
    const margin = (quoted ? "> " : "") + "    ".repeat(Math.max(depth, 0));
    return gapBetween(blocks[index - 1], block) + margin + source(block).replaceAll("\n", `\n${margin}`);
  });
  return written.join("");
}
