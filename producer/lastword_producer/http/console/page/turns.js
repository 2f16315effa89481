// The turns of a chat or of a person, and one turn with its timeline.

import { get, getPage, may, path } from "./api.js";
import { pager } from "./controls.js";
import { h } from "./dom.js";
import { askAgain, retryOrDrop } from "./failures.js";
import { count, duration, moment, quoted, shortened } from "./format.js";
import {
  card, chatLink, facts, person, questionOf, sentence, stacked, stateOf, table, turnLink, words,
} from "./parts.js";

const TEXT_CHARACTERS = 20000;

export async function turns({ chat, sender, after }) {
  const found = await getPage("turns", { chat, sender, after });
  const list = table(found.turns.toReversed(), (turn) => turn.id, {
    Turn: (turn) => stacked(turnLink(turn.id), moment(turn.accepted_at)),
    From: (turn) => stacked(from(turn) || turn.source, sender && chatLink(turn.chat)),
    Question: questionOf,
    "Where it is": (turn) => [stateOf(turn), " ", sentence(turn.summary)],
  }, "No turn is stored. A thread is a chat of its own.");
  return { title: `Turns of ${chat ?? sender}`, body: [card("Latest first", list, pager(found.next))], under: "chats" };
}

const from = (turn) => (turn.author ? quoted(turn.author) : turn.sender && person(turn.sender_name, turn.sender));

export async function turn({ id = "" }) {
  const found = await get(path`turns/${id}/timeline`);
  const { usage, delivery } = found;
  const text = (title, said) => said && card(title, words(shortened(said, TEXT_CHARACTERS)));
  const details = facts({
    Chat: chatLink(found.chat),
    From: from(found),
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
    "Agent error": found.error && sentence(found.error),
    "Delivery error": delivery.error && sentence(delivery.error),
    Trace: found.trace_id,
  });
  const body = [
    h("section", {}, h("p", {}, stateOf(found), " ", sentence(found.summary)), may("manage") && repairs(found)),
    h("div", { class: "pair" }, card("Timeline", timeline(found.timeline)), card("Details", details)),
    text("Question", found.question),
    text("Answer", found.answer),
  ];
  return { title: `Turn ${found.id}`, body, under: "chats" };
}

function timeline(steps) {
  const since = (step) => (Date.parse(step.at) - Date.parse(steps[0].at)) / 1000;
  const what = (step) => stacked(
    [h("b", {}, step.event), " ", h("span", { class: "quiet" }, step.worker)],
    step.summary && sentence(step.summary),
    step.resumed_as && ["The answer goes on in ", turnLink(step.resumed_as)],
  );
  return h("ol", { class: "timeline" }, steps.map((step, n) => h(
    "li",
    { "data-key": `${step.event} ${step.prompt ?? ""}` },
    h("span", {}, what(step)),
    n ? h("span", { title: new Date(step.at).toLocaleString() }, `+${duration(since(step))}`) : moment(step.at),
  )));
}

function repairs(found) {
  if (found.retried_as || found.asked_again_as) return null;
  const hasFailed = found.status === "failed" && found.source === "agent";
  if (found.state !== "dead") return hasFailed && askAgain(found);
  return !found.timeline.some((step) => step.event === "dropped") && retryOrDrop(found.id, hasFailed);
}
