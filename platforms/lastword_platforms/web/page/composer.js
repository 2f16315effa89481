// The box in which a message is written, with its files.

import { h, icon, patch, ui } from "./dom.js";
import { complain, say, sizeOf } from "./words.js";

const COMPOSING = 229;

/** Whether a key belongs to an input method. Safari ends the composition before it tells of the key. */
export function isComposing(event) {
  return event.isComposing || event.keyCode === COMPOSING;
}

export class Composer {
  /** They come with the feed's greeting. */
  limits = null;
  #files = [];

  /** `actions` has `send(text, files)`, and `changed()` for each change of the text. */
  constructor(actions) {
    this.actions = actions;
    ui.composer.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    ui.text.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
      event.preventDefault();
      this.#submit();
    };
    ui.text.oninput = () => this.#changed();
    ui.text.onpaste = (event) => event.clipboardData.getData("text") || this.#attachFrom(event, event.clipboardData);
    ui.attach.onclick = () => ui.picker.click();
    ui.picker.onchange = (event) => {
      this.#attachFrom(event, ui.picker);
      ui.picker.value = "";
    };
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => this.#attachFrom(event, event.dataTransfer);
  }

  get text() {
    return ui.text.value;
  }

  /** Puts a message back, before whatever has been written and attached since. */
  putBack(text, files = []) {
    ui.text.value = [text, this.text].filter(Boolean).join("\n");
    this.#show([...files, ...this.#files]);
    this.#changed();
  }

  #submit() {
    // Blank lines go from the start, and the first line keeps its indent.
    const text = this.text.trimEnd().replace(/^\s*\n/, "").toWellFormed();
    const files = this.#files;
    const problem = this.#problemWith(text, files);
    complain(problem);
    if (problem || !(text || files.length)) return;
    ui.text.value = "";
    this.#show([]);
    this.actions.send(text, files);
    this.#changed();
    ui.text.focus();
  }

  #problemWith(text, files) {
    const { question_chars, file_bytes, files_per_turn, request_bytes } = this.limits;
    const large = files.find(({ size }) => size > file_bytes);
    const room = request_bytes * 0.74; // Base64 makes four bytes of three.
    if ([...text].length > question_chars) return say("too_long", { most: question_chars });
    if (large) return say("file_too_large", { name: large.name, size: sizeOf(file_bytes) });
    if (files.length > files_per_turn) return say("too_many_files", { most: files_per_turn });
    if (files.reduce((sum, { size }) => sum + size, 0) > room) return say("too_large", { size: sizeOf(room) });
    return "";
  }

  #attachFrom(event, transfer) {
    if (!transfer.files.length) return;
    event.preventDefault();
    if (ui.controls.disabled) return;
    const files = [...this.#files, ...transfer.files];
    const problem = this.#problemWith("", files);
    complain(problem);
    if (!problem) this.#show(files);
    ui.text.focus();
  }

  #show(files) {
    this.#files = files;
    const chip = (file) => {
      const onclick = () => {
        this.#show(files.filter((other) => other !== file));
        complain("");
        ui.text.focus();
      };
      const ariaLabel = say("remove", { name: file.name });
      return h("li", {}, h("button", { type: "button", className: "pill", ariaLabel, onclick }, h("span", {}, file.name), icon("close")));
    };
    patch(ui.attached, files.map(chip));
  }

  #changed() {
    ui.text.style.height = "";
    if (this.text && ui.text.scrollHeight) ui.text.style.height = `${ui.text.scrollHeight}px`;
    this.actions.changed();
  }
}
