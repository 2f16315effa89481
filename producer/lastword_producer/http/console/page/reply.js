// The box in which staff write to a chat. A reply is sent once, whatever is pressed or lost.

import { call, me, newKey, path } from "./api.js";
import { go } from "./controls.js";
import { h } from "./dom.js";
import { address, sentence } from "./parts.js";

const NAME_CHARACTERS = 64;

// A draft keeps its key until it is sent or changed, even through a reload.
const draftItem = (chat) => `lastword-draft ${chat}`;
const authorItem = () => `lastword-author ${me.name}`;

export const hasDraft = (chat) => sessionStorage.getItem(draftItem(chat)) !== null;

export function focusReply() {
  const form = document.querySelector(".reply");
  (form?.querySelector("input:invalid") ?? form?.querySelector("textarea"))?.focus();
}

export function replyBox(chat) {
  let draft = JSON.parse(sessionStorage.getItem(draftItem(chat))) ?? { text: "" };
  const name = h("input", {
    required: "",
    pattern: ".*\\S.*",
    maxlength: NAME_CHARACTERS,
    autocomplete: "name",
    value: localStorage.getItem(authorItem()),
    input: () => localStorage.setItem(authorItem(), name.value),
  });
  const field = h("textarea", { "aria-label": "Your reply", placeholder: "Your reply", dir: "auto", input: keep, keydown }, draft.text);
  const failure = h("p", { class: "failure", role: "alert" });
  const form = h(
    "form",
    { class: "reply", "data-key": "reply", "data-stateful": "", submit },
    field,
    failure,
    h(
      "div",
      { class: "row" },
      h("label", {}, h("span", {}, "Your name, which they see"), name),
      h("button", { class: "primary", title: "Ctrl+Enter" }, "Send"),
    ),
  );

  function keep() {
    draft = { text: field.value, key: newKey() };
    if (draft.text) sessionStorage.setItem(draftItem(chat), JSON.stringify(draft));
    else sessionStorage.removeItem(draftItem(chat));
  }

  function keydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  async function submit(event) {
    event.preventDefault();
    if (form.ariaBusy || !draft.text.trim()) return;
    form.ariaBusy = "true";
    field.readOnly = true;
    failure.replaceChildren();
    try {
      // With `resume`, the same key also mends a reply whose first request broke off.
      await call("POST", path`chats/${chat}/turns`, { ...draft, query: { author: name.value.trim(), resume: true } });
      field.value = "";
      keep();
      if (form.isConnected) go(address("chat", { chat }));
    } catch (error) {
      failure.append(sentence(error.isTransient
        ? `It may not have been sent: ${error.message}. Send it again as it is, and it will arrive only once.`
        : `It was not sent: ${error.message}.`));
    }
    form.ariaBusy = null;
    field.readOnly = false;
    field.focus();
  }
  return form;
}
