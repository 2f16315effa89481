// An answer's blocks become descriptions of elements. See text/structure.py for what a block has.

import { copy } from "./clipboard.js";
import { classes, h, icon } from "./dom.js";
import { highlighted } from "./highlight.js";
import { stay } from "./scrolling.js";
import { formatted } from "./spans.js";
import { say } from "./words.js";

const TASKS = ["☐", "☑"];

// A block that has not changed is the same object, so only a growing one is worked on again.
const joins = new WeakMap();
const views = new WeakMap();

/** The blocks of these entries, with those that a page's end has cut made whole again. */
export function joinedBlocks(entries) {
  const blocks = [];
  for (const block of entries.flatMap((entry) => entry.blocks ?? [])) {
    const start = block.continues && blocks.at(-1)?.kind === block.kind && blocks.pop();
    if (start && joins.get(block)?.start !== start) joins.set(block, { start, whole: joined(start, block) });
    blocks.push(start ? joins.get(block).whole : block);
  }
  return blocks;
}

function joined(first, { text = "", joint = "", spans = [], rows }) {
  if (rows) return { ...first, rows: [...first.rows, ...rows.slice(1)] };
  const before = (first.text ?? "") + joint;
  const moved = spans.map((span) => ({ ...span, start: span.start + before.length, end: span.end + before.length }));
  return { ...first, text: before + text, spans: [...(first.spans ?? []), ...moved] };
}

function code({ text = "", language = "" }) {
  const onclick = ({ currentTarget }) => copy(text, currentTarget);
  const button = h("button", { className: "tool", onclick }, icon("copy"), icon("done"), say("copy"));
  // Whatever may scroll sideways needs a way to it for the keyboard.
  const lines = h("pre", { tabIndex: 0, translate: false }, h("code", {}, highlighted(text, language)));
  return h("figure", { className: "code" }, h("div", { className: "bar" }, h("span", {}, language), button), lines);
}

function table({ rows: [header, ...rows], align = [] }) {
  const line = (tag) => (row) => {
    if (!views.has(row)) {
      const cell = (each, column) => h(tag, { className: classes({ [align[column]]: true, long: each.text.length > 24 }) }, formatted(each));
      views.set(row, h("tr", {}, row.map(cell)));
    }
    return views.get(row);
  };
  const head = header.some(({ text }) => text) && h("thead", {}, line("th")(header));
  const grid = h("table", {}, head, h("tbody", {}, rows.map(line("td"))));
  return h("div", { className: "table", role: "group", ariaLabel: say("table"), tabIndex: 0 }, grid);
}

function describe(block) {
  const { kind, level, marker } = block;
  if (kind === "code") return code(block);
  if (kind === "table") return table(block);
  if (kind === "rule") return h("hr");
  if (kind === "heading") return h(`h${Math.min(level + 1, 6)}`, {}, formatted(block)); // The page has the h1.
  const box = TASKS.includes(marker) && h("input", { type: "checkbox", disabled: true, checked: marker === "☑" });
  return h("p", {}, box ? h("label", {}, box, formatted(block)) : formatted(block));
}

function view(block) {
  if (!views.has(block)) views.set(block, describe(block));
  return views.get(block);
}

/** Nests blocks by their levels. It takes the next one, and has all so far in `top`. */
class Lists {
  top = [];
  #open = [];

  /** Puts something that is no item into the item of its level, or after all lists. */
  add({ kind, level = 0 }, described) {
    this.#closeBelow(kind === "heading" || kind === "item" ? 0 : level);
    this.#place().push(described);
  }

  addItem(block) {
    const { level, marker = "" } = block;
    const number = Number.parseInt(marker);
    const tag = Number.isNaN(number) ? "ul" : "ol";
    this.#closeBelow(level);
    if (this.#open.at(-1)?.level === level && this.#open.at(-1).list.tag !== tag) this.#open.pop();
    if (this.#open.at(-1)?.level !== level) {
      const list = h(tag);
      this.#place().push(list);
      this.#open.push({ level, list });
    }
    const properties = tag === "ol" ? { value: number } : { className: classes({ task: TASKS.includes(marker) }) };
    const { list } = this.#open.at(-1);
    list.children.push(h("li", properties, view(block)));
    if (tag === "ol") list.properties.className = `digits-${Math.min(String(number).length, 4)}`;
  }

  #closeBelow(level) {
    while (this.#open.at(-1)?.level > level) this.#open.pop();
  }

  #place() {
    return this.#open.at(-1)?.list.children.at(-1).children ?? this.top;
  }
}

function addAll(lists, blocks) {
  for (const block of blocks) {
    if (block.kind === "item") lists.addItem(block);
    else lists.add(block, view(block));
  }
  return lists.top;
}

function quotation(blocks) {
  const inner = addAll(new Lists(), blocks);
  if (!blocks[0].folded) return h("blockquote", {}, inner);
  return h("details", {}, h("summary", { onclick: stay }, say("reasoning")), inner);
}

export function blockViews(blocks) {
  const runs = [];
  for (const block of blocks) {
    const last = runs.at(-1)?.[0];
    if (last && last.quoted === block.quoted && last.folded === block.folded) runs.at(-1).push(block);
    else runs.push([block]);
  }
  const lists = new Lists();
  for (const run of runs) {
    if (run[0].quoted) lists.add(run[0], quotation(run));
    else addAll(lists, run);
  }
  return lists.top;
}
