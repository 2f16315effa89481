// A chat's transcript, where a person takes over from the agent, and the chats that wait for one.

import { call, getPage, isOperator, may, path } from "./api.js";
import { actions, pager } from "./controls.js";
import { h } from "./dom.js";
import { counted, moment, quoted, shortened } from "./format.js";
import { refresh } from "./live.js";
import {
  address, badge, card, chatLink, excerpt, link, person, quiet, stacked, table, words,
} from "./parts.js";
import { focusReply, hasDraft, replyBox } from "./reply.js";

const MESSAGE_CHARACTERS = 20000;
const SPEAKERS = { person: "A person", agent: "The agent", program: "A program", notice: "A notice", decision: "It was" };
const PAUSED_BY = { tool: "a tool", agent: "the agent" };
const AFTER_A_NAME = { staff: ", staff", decision: " decided" };

export async function chat({ chat: name = "", after }) {
  const { pause, messages, next } = await getPage(path`chats/${name}/transcript`, { after });

  async function takeOver() {
    await call("POST", path`chats/${name}/pause`);
    await refresh();
    focusReply();
  }

  async function handBack() {
    await call("POST", path`chats/${name}/resume`);
    document.querySelector("main").focus({ preventScroll: true });
  }

  // The two buttons are far apart, so that a double click cannot press both.
  const body = [
    h(
      "section",
      { "data-key": "owner" },
      h(
        "div",
        { class: "row wraps" },
        h("p", {}, pause
          ? stacked([stateOf(pause), " ", quoted(pause.reason)], describe(pause))
          : [badge("with the agent", "good"), " The agent answers here."]),
        pause && may("send") && actions([["Hand back", handBack]]),
      ),
    ),
    h(
      "section",
      { "data-key": "transcript" },
      h(
        "div",
        { class: "row wraps" },
        link("Its turns", "turns", { chat: name }),
        pager(next, { first: "Latest", back: "Later", on: "Earlier" }),
      ),
      h(
        "div",
        { class: "log", role: "log", tabindex: "0", "aria-label": "Transcript" },
        messages.length ? conversation(messages) : quiet("No message is stored. A thread is a chat of its own."),
      ),
      may("send") && [
        !pause && actions([["Take over", takeOver]], { isPrimary: true }),
        (pause || hasDraft(name)) && replyBox(name),
      ],
    ),
  ];
  return { title: `Chat ${name}`, body, under: pause ? "waiting" : "chats", seconds: 2 };
}

const stateOf = (pause) =>
  (pause.answered_by && !pause.waiting_since ? badge("with staff", "good") : badge("waits for a person", "busy"));

const pauser = (pause) => PAUSED_BY[pause.means] ?? (pause.token && !isOperator(pause.token) ? pause.token : "the operator");

const describe = (pause) =>
  [`Paused by ${pauser(pause)} at `, moment(pause.since), ". Unless staff write, the agent is back at ", moment(pause.until), "."];

/** With `isStored`, each message's time leads to its turn. */
export function conversation(messages, isStored = true) {
  const shown = (message) => h(
    "article",
    { class: `message ${message.role}`, "data-key": `${message.turn} ${message.role}` },
    h(
      "small",
      {},
      h("b", {}, quoted(message.name || message.sender || SPEAKERS[message.role])),
      AFTER_A_NAME[message.role],
      " · ",
      isStored ? h("a", { href: address("turn", { id: message.turn }) }, moment(message.at)) : moment(message.at),
      " ",
      progress(message),
    ),
    message.text && words(shortened(message.text, MESSAGE_CHARACTERS)),
    message.files.length > 0 && quiet(`${counted(message.files.length, "file")}: `, quoted(message.files.join(", "))),
  );
  return h("div", { class: "messages" }, messages.map(shown));
}

/** Only an answer has a status. */
function progress({ state, status }) {
  if (!status) return ["queued", "running"].includes(state) && badge("being answered", "busy");
  if (state === "dead") return badge("not delivered", "bad");
  if (state !== "delivered") return badge("on its way", "busy");
  return status !== "done" && badge(status, status === "failed" ? "bad" : "busy");
}

export async function waiting({ after }) {
  const found = await getPage("paused", { after });
  const list = table(found.paused, (row) => row.chat, {
    Chat: (row) => stacked(chatLink(row.chat), row.reason && quoted(row.reason)),
    "Last message": ({ last }) => last && stacked(
      excerpt(last.text || last.files.join(", ")),
      last.role === "person" ? person(last.name, last.sender) : quoted(last.name || SPEAKERS[last.role]),
    ),
    State: (row) => stacked(
      stateOf(row),
      row.answered_by && !row.waiting_since
        ? [quoted(row.answered_by), " wrote at ", moment(row.answered_at)]
        : ["Since ", moment(row.waiting_since ?? row.since)],
    ),
    "Agent is back": (row) => moment(row.until),
  }, "No chat waits for a person.");
  return { title: "Waiting for a person", body: [card("Paused longest first", list, pager(found.next))] };
}
