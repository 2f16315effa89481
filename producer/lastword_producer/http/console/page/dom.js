// Builds elements, and brings those on the page up to date. A string always becomes a text node, never markup.

const listeners = new WeakMap();

/** An attribute that is a function is a listener. Children that are false, null or empty are left out. */
export function fill(node, attributes, children) {
  listeners.set(node, attributes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, (event) => listeners.get(node)[name](event));
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/**
 * Makes `shown` look like `fresh` with the fewest changes, so that focus, typed text and scrolling stay.
 * `data-key` tells an element from its siblings. One with `data-stateful` looks after itself.
 */
export function patch(shown, fresh) {
  if (shown instanceof Text) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  shown.removeAttribute("data-gone");
  if ("stateful" in shown.dataset) return;
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  listeners.set(shown, listeners.get(fresh));
  patchChildren(shown, fresh);
}

export function patchChildren(shown, fresh) {
  const unmatched = Map.groupBy(shown.childNodes, identity);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(identity(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const child of [...shown.childNodes].filter((each) => !wanted.includes(each))) {
    if (child.dataset?.key && isInUse(child)) {
      child.dataset.gone = "";
      wanted.splice(wanted.indexOf(child.previousSibling) + 1, 0, child);
    } else child.remove();
  }
  // To move an element takes the focus from it, so the others move around the one that has it.
  let next = shown.firstChild;
  for (const child of wanted) {
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;

/** A row that has left its list stays while it has the focus, typed text, or the outcome of a button. */
const isInUse = (node) =>
  node.contains(document.activeElement)
  || node.querySelector(".outcome:not(:empty)")
  || [...node.querySelectorAll("textarea")].some((field) => field.value);
