// The chat's entries, drawn as questions and answers. All the entries of a turn are one answer.

import { answerView, spokenText } from "./answer.js";
import { classes, h, patch, ui } from "./dom.js";
import { loadRatings, saveRatings } from "./draft.js";
import { fileView } from "./files.js";
import { stay } from "./scrolling.js";
import { announce, say } from "./words.js";

const TYPED_COMMAND = /^[/!](\w+)$/;

/** The command that a question is, if any. A suggested reply's id starts with `s_`, and it is none. */
function commandOf({ key, entries: [first, ...more] }) {
  return key.startsWith("q_") && !more.length ? TYPED_COMMAND.exec(first.text?.trim() ?? "")?.[1].toLowerCase() : undefined;
}

export class Conversation {
  greeting = null;
  isAnswering = false;
  #entries = new Map();
  /** The key of the answer that is being written. */
  #growing = null;
  #showsEarlier = false;
  #views = new Map();
  #spoken = new Map();
  #ratings = loadRatings();

  /** `actions` has `press(entry, button)`, `command(name)`, `resend(entry)` and `isSending(id)`. */
  constructor(actions) {
    this.actions = actions;
  }

  get(id) {
    return this.#entries.get(id);
  }

  show(entry) {
    this.#entries.set(entry.id, entry);
    this.draw();
  }

  remove(id) {
    this.#entries.delete(id);
    this.draw();
  }

  clear() {
    for (const each of [this.#entries, this.#views, this.#spoken]) each.clear();
    [this.isAnswering, this.#growing] = [false, null];
    patch(ui.entries, []);
  }

  /** Asks for a new chat, unless nothing has been asked since the last. */
  startAfresh() {
    const asked = this.#messages().findLast(({ sender }) => sender);
    this.#showsEarlier = false;
    if (asked && commandOf(asked) !== "new") this.actions.command("new");
    else this.draw();
  }

  /** Takes in an event of the feed. In the first read, only the last entry can be one that is being written. */
  apply({ kept, entries, has_more, is_answering }, isFirstRead) {
    const keep = kept && new Set(kept);
    for (const { id, isLocal } of keep ? this.#entries.values() : []) {
      if (!keep.has(id) && !isLocal) this.#entries.delete(id);
    }
    // Each connection starts with the whole chat, most of which is no news.
    const changed = entries.filter((entry) => JSON.stringify(entry) !== JSON.stringify(this.get(entry.id)));
    for (const entry of changed) this.#entries.set(entry.id, entry);
    if (has_more) return;
    const news = new Set(isFirstRead ? [this.#sorted().findLast(({ isLocal }) => !isLocal)] : changed);
    const latest = this.#messages().findLast((message) => !message.sender && message.entries.some((entry) => news.has(entry)));
    this.isAnswering = is_answering;
    this.#growing = is_answering ? (latest?.key ?? this.#growing) : null;
    this.draw();
  }

  /** Tells a screen reader each new answer once it is whole, and returns whether there was one. */
  speak(isAloud) {
    const whole = this.#messages().filter(({ key, sender }) => !sender && key !== this.#growing);
    let hasSpoken = false;
    for (const { key, entries } of whole) {
      const before = this.#spoken.get(key);
      if (before && isSame(before.entries, entries)) continue;
      const text = spokenText(entries);
      this.#spoken.set(key, { entries, text });
      if (!isAloud || !text || text === before?.text) continue;
      announce(text);
      hasSpoken = true;
    }
    return hasSpoken;
  }

  draw() {
    const all = this.#messages();
    // What came before a new chat is folded away, once the bot has answered that command.
    const fresh = all.findLastIndex((each, index) => this.#offered(each) === "new" && all[index + 1]);
    const shown = this.#showsEarlier || fresh < 0 ? all : all.slice(fresh);
    const asked = shown.findLastIndex(({ sender }) => this.#isOwn(sender));
    const wasAsked = asked >= 0 && [undefined, "retry"].includes(commandOf(shown[asked]));
    const mayRetry = wasAsked && !this.isAnswering && this.greeting.commands.includes("retry");

    const views = new Map();
    const items = shown.map((message, index) => {
      const { key, sender, entries } = message;
      const state = sender
        ? { isSending: this.actions.isSending(key) }
        : { isLive: key === this.#growing, isRecent: index > asked, mayRetry: mayRetry && index === shown.length - 1, rating: this.#ratings[key] };
      const inputs = [this.greeting, ...entries, ...Object.values(state)];
      const known = this.#views.get(key);
      const view = known && isSame(known.inputs, inputs) ? known.view : this.#view(message, state);
      views.set(key, { inputs, view });
      return view;
    });
    this.#views = views;

    const hadFocus = ui.entries.contains(document.activeElement);
    patch(ui.entries, [shown.length < all.length && this.#earlier(), ...items]);
    if (hadFocus && !ui.entries.contains(document.activeElement)) ui.scroller.focus({ preventScroll: true });
    ui.welcome.hidden = all.length > 0;
    ui.thinking.hidden = !this.isAnswering || views.has(this.#growing);
  }

  #sorted() {
    return [...this.#entries.values()].sort((a, b) => a.place - b.place);
  }

  /** The entries of each turn, and those of each question with its files, where the first stands. */
  #messages() {
    const messages = new Map();
    for (const entry of this.#sorted()) {
      const { id, sender, file, turn } = entry;
      const key = sender && file ? id.slice(0, id.lastIndexOf("_")) : sender ? id : (turn ?? id);
      if (!messages.has(key)) messages.set(key, { key, sender, entries: [] });
      messages.get(key).entries.push(entry);
    }
    return [...messages.values()];
  }

  #isOwn(sender) {
    return sender?.id === this.greeting.person.id;
  }

  #offered(message) {
    const command = commandOf(message);
    return this.greeting.commands.includes(command) ? command : undefined;
  }

  #view(message, state) {
    if (message.sender) return this.#question(message, state);
    const rate = async (entry, button) => {
      if (!(await this.actions.press(entry, button))) return;
      saveRatings(Object.assign(this.#ratings, { [message.key]: button.value }));
      this.draw();
    };
    return answerView(message, { ...state, author: this.greeting.title }, { ...this.actions, rate });
  }

  #question(message, { isSending }) {
    const { key, sender, entries } = message;
    const isOwn = this.#isOwn(sender);
    const asked = entries.find(({ file }) => !file);
    const divider = { new: say("new_chat"), retry: say("retry") }[this.#offered(message)];
    const resend = () => this.actions.resend(asked);
    return h(
      "li",
      { key, className: classes({ question: !divider, own: isOwn && !divider }) },
      h("small", { className: classes({ unseen: isOwn }) }, `${isOwn ? say("you") : sender.name || sender.id}:`),
      entries.filter(({ file }) => file).map(fileView),
      divider ? h("p", { className: "divider" }, divider) : asked?.text && h("div", { className: "text" }, asked.text),
      isOwn && asked?.is_asked === false && isSending && h("small", { className: "sending" }, say("sending")),
      isOwn && asked?.is_asked === false && !isSending && h("button", { className: "pill", onclick: resend }, say("send_again")),
    );
  }

  #earlier() {
    const onclick = () => {
      this.#showsEarlier = true;
      stay();
      this.draw();
    };
    return h("li", { key: "earlier", className: "earlier" }, h("button", { className: "pill", onclick }, say("earlier")));
  }
}

function isSame(some, others) {
  return some.length === others.length && some.every((each, index) => each === others[index]);
}
