// The parts of which the views are made. A string always becomes a text node, never markup.

export function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const address = (view, query) => `#/${view}?${new URLSearchParams(query)}`;
export const turnLink = (id) => h("a", { class: "id", href: address("turn", { id }) }, id);
export const chatLink = (chat) => h("a", { href: address("turns", { chat }) }, chat);
export const quiet = (text) => h("p", { class: "quiet" }, text);
export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, text);
export const card = (title, ...children) => h("section", {}, h("h2", {}, title), ...children);

/** Isolates what someone else wrote, so that its direction cannot reorder its neighbours. */
export const quoted = (text) => h("bdi", {}, text);

export const person = (name, id) =>
  h("span", {}, quoted(name), " ", h("span", { class: "quiet" }, id));

export function shortened(text, most) {
  const characters = [...text.slice(0, 2 * most + 2)];
  return characters.length > most ? `${characters.slice(0, most).join("")}…` : text;
}

export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
}

export const count = (number) => number.toLocaleString();

export function moment(at) {
  const date = new Date(typeof at === "number" ? at * 1000 : at);
  const shown = date.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, shown);
}

export function stateOf(turn) {
  if (turn.state === "dead") return badge("dead", "bad");
  if (turn.status === "failed") return badge("failed", "bad");
  return badge(turn.state, turn.state === "delivered" ? "good" : "busy");
}

/** `columns` maps each heading to a function of a row. On a phone, a cell shows its heading. */
export function table(rows, columns, whenEmpty) {
  if (!rows.length) return quiet(whenEmpty);
  const entries = Object.entries(columns);
  const cells = (row) => entries.map(([name, of]) => h("td", { "data-name": name }, h("div", {}, of(row))));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, entries.map(([name]) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells(row)))),
  );
}

/** Leaves out the facts that have no value. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return h("dl", {}, known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

export const tile = (name, value, tone = "", href = null) =>
  h(href ? "a" : "div", { class: `tile ${tone}`, href }, h("b", {}, value), h("span", {}, name));

/** Buttons of which one may be used once. What its work returns then takes their place. */
export function actions(choices) {
  const result = h("span", { role: "status", tabindex: "-1" });
  const buttons = choices.map(([label, work]) => h("button", { click: () => use(work) }, quoted(label)));
  let isBusy = false;

  async function use(work) {
    if (isBusy) return;
    isBusy = true;
    try {
      result.replaceChildren(...[await work()].flat());
      buttons.forEach((button) => button.remove());
      result.focus();
    } catch (error) {
      result.replaceChildren(badge(`That failed: ${error.message}.`, "bad"));
      isBusy = false;
    }
  }
  return h("div", { class: "actions" }, buttons, result);
}
