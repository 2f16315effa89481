// The parts of which the views are made.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { moment, quoted, shortened } from "./format.js";

export const address = (view, query = {}) => `#/${view}?${queryOf(query)}`.replace(/\?$/, "");

/** The view that the address names, and its query. */
export function here() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  return { name, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const link = (label, view, query) => h("a", { href: address(view, query) }, label);
export const turnLink = (id) => h("a", { class: "id", href: address("turn", { id }) }, id);
export const chatLink = (chat) => link(chat, "chat", { chat });
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, text);
export const card = (title, ...children) => h("section", { "data-key": title }, h("h2", {}, title), children);
export const words = (text) => h("p", { class: "text", dir: "auto" }, text);
export const excerpt = (text) => quoted(shortened(text, 120));

/** The first stands above the others, which are small. */
export const stacked = (first, ...others) => [first, others.filter(Boolean).map((each) => h("small", {}, each))];

export const person = (name, id) =>
  h("span", {}, name && [quoted(name), " "], h("span", { class: name ? "quiet" : null }, id));

/** A program's message has no question, so its own text stands for one. */
export const questionOf = (turn) => (turn.question ? excerpt(turn.question) : turn.answer && ["Sends: ", excerpt(turn.answer)]);

/** Who asked and what, for a row that stands for a turn. */
export const ASKED = {
  Person: (row) => stacked(row.person ? person(row.person_name, row.person) : "A program", chatLink(row.chat)),
  Question: (row) => stacked(questionOf(row), turnLink(row.id)),
};

const IN_A_SENTENCE = /(`[^`]+`|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z|(?<=[Tt]urn )[0-9a-f]{20}\b)/;
// A sentence may quote a name, which must not turn the words after it around.
const DIRECTION_MARKS = /[\u202a-\u202e\u2066-\u2069]/g;

/** A sentence of the server's, with its times made local and its turns made links. */
export function sentence(text) {
  const shown = (part, place) => {
    if (place % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", {}, part.slice(1, -1));
    if (!part.endsWith("Z")) return turnLink(part);
    return Date.parse(part) ? moment(part) : part; // An error may quote anything.
  };
  return h("bdi", { dir: "ltr" }, text.replace(DIRECTION_MARKS, "").split(IN_A_SENTENCE).map(shown));
}

export function stateOf(turn) {
  if (turn.state === "dead") return badge("dead", "bad");
  if (turn.status === "failed") return badge("failed", "bad");
  return badge(turn.state, turn.state === "delivered" ? "good" : "busy");
}

/**
 * `columns` maps each heading to a function of a row, and `keyOf` tells a row from the others.
 * On a phone, a cell shows its heading.
 */
export function table(rows, keyOf, columns, whenEmpty) {
  const entries = Object.entries(columns).filter(([, of]) => of);
  const cells = (row) => entries.map(([name, of]) => h("td", { "data-name": name }, h("div", {}, of(row))));
  return [
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, entries.map(([name]) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, rows.map((row) => h("tr", { "data-key": keyOf(row), "data-row": "" }, cells(row)))),
    ),
    !rows.length && quiet(whenEmpty),
  ];
}

/** Leaves out the facts that have no value. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return h("dl", {}, known.map(([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));
}

export const tile = (name, value, tone = "", href = null) =>
  h(href ? "a" : "div", { class: `tile ${tone}`, href }, h("b", {}, value), h("span", {}, name));

export const warnings = (sentences) =>
  sentences.length > 0 && h("ul", { class: "warnings" }, sentences.map((text) => h("li", {}, sentence(text))));

export const shardsAway = (report) => (report.shards_away ?? []).map((shard) => `Shard ${shard} is away, and is not counted.`);
