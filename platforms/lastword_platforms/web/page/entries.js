// The list of entries. Each has one element, found by its id, so nothing can show twice.

import { download } from "./server.js";
import { element, formatted } from "./spans.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TOOL_STATUS = /^[⏳✓✗] /;

export function sizeOf(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export class Entries {
  #items = new Map();
  greeting = null;

  /** `actions` has `press(value)`, `resend(entry)`, `isSending(id)` and `complain(text)`. */
  constructor(list, actions) {
    this.list = list;
    this.actions = actions;
  }

  get all() {
    return [...this.#items.values()].map(({ entry }) => entry).sort((a, b) => a.place - b.place);
  }

  get(id) {
    return this.#items.get(id)?.entry;
  }

  isLive({ sender, text }) {
    return !sender && Boolean(this.greeting.cursor) && Boolean(text?.endsWith(this.greeting.cursor));
  }

  show(entry) {
    const look = JSON.stringify([entry, this.actions.isSending(entry.id)]);
    const earlier = this.#items.get(entry.id);
    if (earlier?.look === look) return;
    const node = earlier?.node ?? element("li");
    const wasOpen = node.querySelector("details")?.open;
    if (node.contains(document.activeElement)) this.list.parentElement.focus({ preventScroll: true });
    this.#fill(node, entry);
    if (wasOpen) node.querySelector("details")?.setAttribute("open", "");
    this.#items.set(entry.id, { entry, node, look });
    if (earlier?.entry.place !== entry.place) {
      const next = this.all.find(({ place }) => place > entry.place);
      this.list.insertBefore(node, next ? this.#items.get(next.id).node : null);
    }
  }

  remove(id) {
    this.#items.get(id)?.node.remove();
    this.#items.delete(id);
  }

  clear() {
    this.list.replaceChildren();
    this.#items.clear();
  }

  #fill(node, entry) {
    const { sender, file, buttons } = entry;
    const isOwn = sender?.id === this.greeting.person.id;
    const isLive = this.isLive(entry);
    const text = isLive ? entry.text.slice(0, -this.greeting.cursor.length) : entry.text;
    const classes = { question: sender, answer: !sender, own: isOwn, live: isLive, status: !sender && TOOL_STATUS.test(text) };
    node.className = Object.keys(classes).filter((name) => classes[name]).join(" ");
    const author = isOwn ? "You" : sender ? sender.name || sender.id : this.greeting.title;
    const parts = [element("small", { className: sender && !isOwn ? "" : "unseen" }, `${author}:`)];
    if (text) parts.push(element("div", { className: "text" }, sender ? text : formatted(text, entry.spans)));
    if (file) parts.push(...this.#file(entry));
    if (buttons?.length) parts.push(this.#choices(buttons));
    if (isOwn && entry.is_asked === false) parts.push(this.#onItsWay(entry));
    node.hidden = parts.length === 1;
    node.replaceChildren(...parts);
  }

  #onItsWay(entry) {
    if (this.actions.isSending(entry.id)) return element("small", {}, "Sending…");
    const onclick = () => this.actions.resend(entry);
    return element("button", { className: "pill", onclick }, "This may not have arrived. Send again");
  }

  #choices(buttons) {
    const group = element("div", { className: "choices", role: "group", ariaLabel: "Choices" });
    const lock = (isLocked) => [...group.children].forEach((each) => (each.ariaDisabled = isLocked));
    for (const { label, value } of buttons) {
      const onclick = async ({ target }) => {
        if (target.ariaDisabled === "true") return;
        lock(true);
        await this.actions.press(value);
        lock(false);
      };
      group.append(element("button", { className: "pill", onclick }, label));
    }
    return group;
  }

  #file({ id, file }) {
    const onclick = async () => {
      try {
        const href = await download(id, "application/octet-stream");
        element("a", { href, download: file.name }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60_000);
      } catch (error) {
        const why = error.status === 404 ? "is no longer kept" : "cannot be opened with this link";
        this.actions.complain(`${file.name} ${why}.`);
      }
    };
    const size = element("small", {}, sizeOf(file.size));
    const save = element("button", { className: "pill", title: "Save", onclick }, `${file.name} `, size);
    if (!PICTURES.includes(file.mime)) return [save];
    const picture = element("img", { className: "picture", alt: file.name, hidden: true });
    picture.onload = () => (picture.hidden = false);
    const nearby = new IntersectionObserver((sightings) => {
      if (!sightings.some((each) => each.isIntersecting)) return;
      nearby.disconnect();
      download(id, file.mime).then((address) => (picture.src = address), () => picture.remove());
    });
    nearby.observe(save);
    return [picture, save];
  }
}
