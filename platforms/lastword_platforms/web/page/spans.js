// Text and its spans become descriptions of elements.

import { h } from "./dom.js";

const TAGS = { bold: "strong", italic: "em", strikethrough: "s", code: "code" };
const LINK = /^(https?:\/\/|mailto:)/i;
const BARE_LINK = /\bhttps?:\/\/[^\s<>"“”«»\u3000-\u303f\uff00-\uff20]+/g;
const OPENERS = { ")": "(", "]": "[" };

/** A link that opens in a new tab, or mere text if its address is not safe to follow. */
export function link(href, properties, ...children) {
  if (!LINK.test(href)) return h("span", {}, ...children);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer", ...properties }, ...children);
}

/** An address without the sentence's punctuation. A bracket stays if it closes one of its own. */
function trimmed(address) {
  const count = (mark) => address.split(mark).length;
  const unopened = Object.fromEntries(Object.entries(OPENERS).map(([end, start]) => [end, count(end) - count(start)]));
  let end = address.length;
  while (".,;:!?'".includes(address[end - 1]) || unopened[address[end - 1]]-- > 0) end--;
  return address.slice(0, end);
}

function bareLinks(text, spans) {
  const literal = spans.filter(({ style }) => style === "text_link" || style === "code");
  return [...text.matchAll(BARE_LINK)]
    .map(({ 0: found, index }) => ({ style: "text_link", start: index, detail: trimmed(found) }))
    .map((bare) => ({ ...bare, end: bare.start + bare.detail.length }))
    .filter((bare) => !literal.some((span) => span.start < bare.end && bare.start < span.end));
}

/** Cuts the text wherever a span starts or ends, and has `wrap(span, parts)` join each span's parts. */
export function nest(text, given, wrap) {
  const spans = given.filter(({ start, end }) => start < end).sort((a, b) => a.start - b.start || b.end - a.end);
  const edges = [...new Set([0, text.length, ...spans.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
  const open = [{ parts: [] }];
  let next = 0;
  for (const [index, edge] of edges.entries()) {
    const starting = [];
    while (open.some(({ span }) => span?.end <= edge)) {
      const { span, parts } = open.pop();
      open.at(-1).parts.push(wrap(span, parts));
      if (span.end > edge) starting.unshift(span); // It only overlaps the one that ends.
    }
    while (spans[next]?.start === edge) starting.push(spans[next++]);
    open.push(...starting.map((span) => ({ span, parts: [] })));
    if (edge < text.length) open.at(-1).parts.push(text.slice(edge, edges[index + 1]));
  }
  return open[0].parts;
}

export function formatted({ text = "", spans = [] }) {
  const wrap = ({ style, detail }, parts) => (style === "text_link" ? link(detail, {}, parts) : h(TAGS[style] ?? "span", {}, parts));
  return nest(text, [...spans, ...bareLinks(text, spans)], wrap);
}
