// The messages that the server does not have yet. They go one after another, so they keep their order.

import { renewal } from "./pass.js";
import { dataUrlOf, post } from "./server.js";
import { complain, say } from "./words.js";

export function newId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export function entryOf(message) {
  return `q_${message.id}`;
}

export function refused({ status, message }) {
  complain(status === 401 ? say("ended") : `${say("not_sent")} ${message}`);
}

export class Outbox {
  unsent = [];
  #sending = Promise.resolve();

  /** `actions` has `queued(message)`, and `settled(message, isStored)`. */
  constructor(actions) {
    this.actions = actions;
  }

  send(message) {
    this.unsent.push(message);
    this.actions.queued(message);
    this.#sending = this.#sending.then(async () => {
      const isStored = await deliver(message).then(() => true, refused);
      this.unsent.splice(this.unsent.indexOf(message), 1);
      this.actions.settled(message, isStored);
    });
  }
}

/** A message whose pass has ended waits for the next one. */
async function deliver(message) {
  const fields = { ...message, files: await Promise.all(message.files.map(encoded)) };
  for (;;) {
    try {
      return await post("messages", fields);
    } catch (error) {
      if (error.status !== 401) throw error;
      await renewal();
    }
  }
}

async function encoded(file) {
  try {
    return { name: file.name, mime: file.type, data: (await dataUrlOf(file)).split(",")[1] ?? "" };
  } catch {
    throw new Error(say("file_unreadable", { name: file.name }));
  }
}
