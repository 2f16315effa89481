// Text and spans become elements. Nothing here reads text as markup.

const TAGS = { bold: "strong", italic: "em", strikethrough: "s", code: "code", pre: "pre", blockquote: "blockquote" };
const BLOCKS = ["expandable_blockquote", "blockquote", "pre"];
const LINK = /^(https?:\/\/|mailto:)/i;
const BARE_LINK = /\bhttps?:\/\/[^\s<>"]*[^\s<>".,;:!?')\]]/g;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function wrapper({ style, detail }) {
  if (style === "text_link" && LINK.test(detail)) {
    return element("a", { href: detail, title: detail, target: "_blank", rel: "noopener noreferrer" });
  }
  if (style === "expandable_blockquote") return element("details", {}, element("summary", {}, "Reasoning"));
  // A block of code may scroll sideways, which needs a way to it for the keyboard.
  return element(TAGS[style] ?? "span", style === "pre" ? { tabIndex: 0 } : {});
}

function bareLinks(text, spans) {
  const literal = spans.filter(({ style }) => ["text_link", "code", "pre"].includes(style));
  return [...text.matchAll(BARE_LINK)]
    .map(({ 0: detail, index }) => ({ style: "text_link", start: index, end: index + detail.length, detail }))
    .filter((link) => !literal.some((span) => span.start < link.end && link.start < span.end));
}

function depth({ style }) {
  return BLOCKS.includes(style) ? BLOCKS.indexOf(style) : BLOCKS.length;
}

/** Cuts the text wherever a span starts or ends, and puts each piece inside the spans over it. */
export function formatted(text, given) {
  const spans = [...given, ...bareLinks(text, given)];
  spans.sort((a, b) => a.start - b.start || b.end - a.end || depth(a) - depth(b));
  const edges = [...new Set([0, text.length, ...spans.flatMap((span) => [span.start, span.end])])];
  edges.sort((a, b) => a - b);
  const root = document.createDocumentFragment();
  const open = [];
  for (const [index, start] of edges.slice(0, -1).entries()) {
    const over = spans.filter((span) => span.start <= start && start < span.end);
    const firstEnded = open.findIndex(({ span }, level) => span !== over[level]);
    const ended = firstEnded < 0 ? [] : open.splice(firstEnded);
    for (const span of over.slice(open.length)) {
      open.push({ span, node: (open.at(-1)?.node ?? root).appendChild(wrapper(span)) });
    }
    const piece = text.slice(start, edges[index + 1]);
    const followsBlock = ended.some(({ span }) => BLOCKS.includes(span.style)); // It ends its own line.
    (open.at(-1)?.node ?? root).append(followsBlock ? piece.replace(/^\n/, "") : piece);
  }
  return root;
}
