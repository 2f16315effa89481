// Describes elements, and changes the document only where it differs from a description. So a
// selection, the focus and a scroll position outlast each change. Nothing here reads text as markup.

const SVG = "http://www.w3.org/2000/svg";

/** The name and the description with which each node was last drawn. */
const drawn = new WeakMap();

export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

/**
 * Describes an element. A child is a description, a text, a list of those, or something false.
 * `key` tells it from its siblings, and `created(node)` is called once.
 */
export function h(tag, { key, created, ...properties } = {}, ...children) {
  return { tag, key, created, properties, children: children.flat() };
}

/** One of the symbols in index.html. */
export function icon(name) {
  const created = (svg) => {
    svg.ariaHidden = "true";
    svg.appendChild(document.createElementNS(SVG, "use")).setAttribute("href", `#${name}-icon`);
  };
  return { tag: "svg", key: name, created };
}

export function iconButton(name, label, properties) {
  return h("button", { className: "tool", ariaLabel: label, title: label, ...properties }, icon(name));
}

/** Makes these the children of `parent`. A description that it was given before costs nothing. */
export function patch(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.name ?? node, node]));
  const counts = {};
  const nodes = children.filter(Boolean).map((child) => {
    const tag = child.tag ?? "#text";
    const name = `${tag} ${child.key ?? `#${(counts[tag] = (counts[tag] ?? 0) + 1)}`}`;
    const node = unused.get(name) ?? create(child);
    unused.delete(name);
    const before = drawn.get(node)?.child;
    if (before !== child) update(node, before, child);
    drawn.set(node, { name, child });
    return node;
  });
  for (const node of unused.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ tag, created }) {
  if (!tag) return new Text();
  const node = tag === "svg" ? document.createElementNS(SVG, tag) : document.createElement(tag);
  created?.(node);
  return node;
}

function update(node, before, child) {
  if (!child.tag) return updateText(node, child);
  if (!child.properties) return;
  for (const name of Object.keys({ ...before?.properties, ...child.properties })) {
    const value = child.properties[name];
    if (value !== before?.properties[name]) node[name] = value ?? (name === "className" ? "" : null);
  }
  patch(node, child.children);
}

function updateText(node, text) {
  const old = node.data;
  let same = text.startsWith(old) ? old.length : 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}

/** The names whose values are true, as a `className`. */
export function classes(names) {
  return Object.keys(names).filter((name) => names[name]).join(" ");
}

/** A click handler that takes no further click on its group's buttons until `work` is done. */
export function oneAtATime(work) {
  return async ({ currentTarget: button }) => {
    if (button.ariaDisabled === "true") return;
    const group = button.closest("[role=group]")?.querySelectorAll("button") ?? [button];
    for (const each of group) each.ariaDisabled = "true";
    await work(button);
    for (const each of group) each.ariaDisabled = null;
  };
}
