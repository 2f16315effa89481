// From a person to their chats, from a chat to its turns, and from a turn to its timeline.

import { call, get } from "./api.js";
import {
  actions, address, card, chatLink, count, duration, facts, h, moment, person, quiet, quoted,
  shortened, stateOf, table, turnLink,
} from "./parts.js";

const LIMIT = 50;
const TEXT_CHARACTERS = 20000;
const TURN_ID = /^[0-9a-f]{20}$/;

const cutOff = (rows) => rows.length === LIMIT && quiet(`These are the latest ${LIMIT}.`);

export async function chats({ sender = "" }) {
  const found = await get("chats", { limit: LIMIT, ...(sender && { sender }) });
  const field = h("input", { id: "sender", type: "search", value: sender, maxlength: 200, autocomplete: "off" });

  function submit(event) {
    event.preventDefault();
    const wanted = field.value.trim();
    location.hash = TURN_ID.test(wanted) ? address("turn", { id: wanted }) : address("chats", { sender: wanted });
  }

  const everyone = sender && found.chats.length > 0
    && h("p", {}, h("a", { href: address("turns", { sender }) }, "Their turns in all these chats"));
  const list = table(found.chats, {
    Person: (row) => person(row.name, row.sender),
    Chat: (row) => chatLink(row.chat),
    "Last asked": (row) => moment(row.asked_at),
  }, sender ? "Nobody with this id or name has asked lately." : "Nobody has asked lately.");
  const body = [
    h(
      "form",
      { role: "search", submit },
      h("label", { for: "sender" }, "A person's id, a part of their name, or a turn's id"),
      h("div", { class: "row" }, field, h("button", { class: "primary" }, "Search")),
    ),
    card(sender ? "Found" : "Latest", list, cutOff(found.chats), everyone),
  ];
  return { title: "Chats", body };
}

export async function turns(query) {
  const found = await get("turns", { ...query, limit: LIMIT });
  const list = table(found.turns.toReversed(), {
    Turn: (turn) => [turnLink(turn.id), h("br"), moment(turn.accepted_at)],
    ...(query.sender && { Chat: (turn) => chatLink(turn.chat) }),
    From: (turn) => (turn.sender ? person(turn.sender_name, turn.sender) : turn.source),
    Question: (turn) => quoted(shortened(turn.question, 120)),
    "Where it is": (turn) => [stateOf(turn), " ", quoted(turn.summary)],
  }, "No turn is stored. A thread is a chat of its own.");
  const body = [card("Latest first", list, cutOff(found.turns))];
  return { title: `Turns of ${query.chat ?? query.sender}`, body, under: "chats" };
}

export async function turn({ id = "" }) {
  const found = await get(`turns/${encodeURIComponent(id)}/timeline`);
  const { usage, delivery } = found;
  const text = (title, words) =>
    words && card(title, h("p", { class: "text", dir: "auto" }, shortened(words, TEXT_CHARACTERS)));
  const details = facts({
    Chat: chatLink(found.chat),
    From: found.sender && person(found.sender_name, found.sender),
    Source: found.source,
    Owner: found.owner,
    "Retry of": found.retry_of && turnLink(found.retry_of),
    Resumes: found.resumes && turnLink(found.resumes),
    "Firing of": found.firing_of && turnLink(found.firing_of),
    "Retried as": found.retried_as && turnLink(found.retried_as),
    "Asked again as": found.asked_again_as && turnLink(found.asked_again_as),
    Status: found.status,
    Provider: found.provider,
    Tokens: usage.input + usage.output && `${count(usage.input)} in, ${count(usage.output)} out`,
    Files: found.files.length && quoted(found.files.join(", ")),
    "Message ids": delivery.receipts.map((receipt) => receipt.message_id ?? "without an id").join(", "),
    "Agent error": found.error,
    "Delivery error": delivery.error,
    Trace: found.trace_id,
  });
  const body = [
    h("section", {}, h("p", {}, stateOf(found), " ", quoted(found.summary)), repairs(found)),
    h("div", { class: "pair" }, card("Timeline", timeline(found.timeline)), card("Details", details)),
    text("Question", found.question),
    text("Answer", found.answer),
  ];
  const isLive = !["delivered", "dead"].includes(found.state);
  return { title: `Turn ${found.id}`, body, under: "chats", isLive };
}

function timeline(steps) {
  const since = (step) => (Date.parse(step.at) - Date.parse(steps[0].at)) / 1000;
  return h("ol", { class: "timeline" }, steps.map((step, n) => h(
    "li",
    {},
    h("span", {}, h("b", {}, step.event), " ", h("span", { class: "quiet" }, step.worker)),
    n ? h("span", { title: step.at }, `+${duration(since(step))}`) : moment(step.at),
  )));
}

function repairs(found) {
  if (found.state === "dead") return !found.retried_as && resendOrDrop(found.id);
  const mayBeAsked = found.status === "failed" && found.source === "agent" && !found.asked_again_as;
  return mayBeAsked && askAgain(found.id);
}

function askAgain(id) {
  const ask = async () => ["Asked again as ", turnLink((await call("POST", `turns/${id}/retry`)).turn)];
  return actions([["Ask again", ask]]);
}

function resendOrDrop(id) {
  const resend = async () => ["Sent again as ", turnLink((await call("POST", `dead/${id}/retry`)).retried_as)];
  const drop = () => call("DELETE", `dead/${id}`).then(() => "Dropped");
  return actions([["Send again", resend], ["Drop", drop]]);
}

export async function failures() {
  const [failed, dead] = await Promise.all([get("failed", { limit: LIMIT }), get("dead", { limit: LIMIT })]);
  const place = { Turn: (turn) => turnLink(turn.id), Chat: (turn) => chatLink(turn.chat) };
  const body = [
    card(
      `Failed turns (${count(failed.total)})`,
      table(failed.turns.toReversed(), {
        ...place,
        Failed: (turn) => moment(turn.failed_at),
        Cause: (turn) => quoted(turn.error),
        Retry: (turn) => askAgain(turn.id),
      }, "No question has been left with a notice in place of its answer."),
      cutOff(failed.turns),
    ),
    card(
      `Dead letters (${count(dead.total)})`,
      table(dead.turns.toReversed(), {
        ...place,
        Died: (turn) => moment(turn.dead_at),
        Reason: (turn) => quoted(turn.reason),
        Retry: (turn) => resendOrDrop(turn.id),
      }, "No answer has been given up."),
      cutOff(dead.turns),
    ),
  ];
  return { title: "Failures", body };
}
