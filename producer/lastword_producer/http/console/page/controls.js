// What the reader operates: buttons that act, forms that filter, and the links between a list's pages.

import { h } from "./dom.js";
import { quoted } from "./format.js";
import { refresh } from "./live.js";
import { address, here, sentence } from "./parts.js";

/**
 * Buttons of which one may be used once. `choices` holds pairs of a label and its work, and what the
 * work returns takes the buttons' place, unless they are repeatable. It is given the `field`, if any.
 */
export function actions(choices, { field, isPrimary, isRepeatable } = {}) {
  const outcome = h("span", { class: "outcome", role: "status", tabindex: "-1" });
  const failure = h("span", { class: "failure", role: "alert" });
  const buttons = choices.map(([label, work]) =>
    h("button", { type: "button", class: isPrimary ? "primary" : null, click: () => use(work) }, quoted(label)));
  const key = JSON.stringify(choices.map(([label]) => label));
  const group = h("div", { class: "actions", "data-key": key, "data-stateful": "" }, field, buttons, outcome, failure);

  async function use(work) {
    if (group.ariaBusy) return;
    group.ariaBusy = "true";
    failure.replaceChildren();
    try {
      const said = await work(field);
      if (said) {
        outcome.replaceChildren(...[said].flat());
        if (!isRepeatable) for (const control of [field, ...buttons]) if (control) control.remove();
        outcome.focus({ preventScroll: true });
      }
    } catch (error) {
      failure.append(sentence(`${error.isTransient ? "That may have failed" : "That failed"}: ${error.message}.`));
    }
    await refresh();
    group.ariaBusy = null;
  }
  return group;
}

/** Goes to an address. To go where one already is loads it afresh. */
export function go(hash) {
  if (hash === location.hash) refresh();
  else location.hash = hash;
}

/**
 * A form whose fields are parameters of the view's address. `fields` maps each name to its label and
 * its input's attributes, or its `options`. `leadsTo` makes the address of what was typed.
 */
export function filters(fields, verb, leadsTo = (typed) => address(here().name, typed)) {
  function submit(event) {
    event.preventDefault();
    const typed = [...new FormData(event.currentTarget)].map(([name, value]) => [name, value.trim()]);
    go(leadsTo(Object.fromEntries(typed)));
  }

  function control(name, { options, ...attributes }) {
    const value = here().query[name] ?? "";
    if (!options) return h("input", { name, value, maxlength: 200, autocomplete: "off", ...attributes });
    const option = ([each, label]) => h("option", { value: each, selected: each === value ? "" : null }, label);
    return h("select", { name }, Object.entries(options).map(option));
  }

  const labelled = Object.entries(fields).map(
    ([name, { label, ...rest }]) => h("label", {}, h("span", {}, label), control(name, rest)),
  );
  return h("form", { class: "filters", role: "search", submit }, labelled, h("button", { class: "primary" }, verb));
}

export const PERIOD = { from: { label: "From", type: "date" }, to: { label: "To", type: "date" } };

// A cursor leads only forward, so the way back is remembered.
const previousPages = new Map();

/** The cursor of the page that is shown is the address's `parameter`, so a refresh stays on that page. */
export function pager(next, { parameter = "after", back = "Previous page", on = "Next page", first = "First page" } = {}) {
  const { name, query } = here();
  const current = query[parameter];
  if (next) previousPages.set(`${name} ${next}`, current);
  const previous = previousPages.get(`${name} ${current}`);
  const link = (label, cursor) =>
    h("a", { "data-key": label, href: address(name, { ...query, [parameter]: cursor }) }, label);
  const links = [current && link(first), previous && link(back, previous), next && link(on, next)];
  return h("div", { class: "pager" }, links);
}
