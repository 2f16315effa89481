// Failed turns and dead letters, and what can be done about each.

import { call, getPage, may, path } from "./api.js";
import { actions, pager } from "./controls.js";
import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { ASKED, sentence, shardsAway, stacked, table, turnLink, warnings } from "./parts.js";

export async function failures(query) {
  const [failed, dead] = await Promise.all([
    getPage("failed", { after: query.failed }),
    getPage("dead", { after: query.dead }),
  ]);
  const list = (title, found, ...children) =>
    h("section", { "data-key": title }, h("h2", {}, `${title} (${count(found.total)})`), children);
  const body = [
    warnings(shardsAway(dead)),
    list(
      "Failed turns",
      failed,
      table(failed.turns.toReversed(), (turn) => turn.id, {
        ...ASKED,
        Cause: (turn) => stacked(sentence(turn.error), moment(turn.failed_at)),
        Retry: may("manage") && askAgain,
      }, "No question has been left with a notice in place of its answer."),
      pager(failed.next, { parameter: "failed" }),
    ),
    list(
      "Dead letters",
      dead,
      may("manage") && dead.total > 1 && actions([["Retry all", retryAll]], { isRepeatable: true }),
      table(dead.turns.toReversed(), (turn) => turn.id, {
        ...ASKED,
        Cause: (turn) => stacked(
          sentence(turn.reason),
          turn.error && ["Its answer had failed too: ", sentence(turn.error)],
          moment(turn.dead_at),
        ),
        Retry: may("manage") && ((turn) => retryOrDrop(turn.id, turn.error)),
      }, "No answer has been given up."),
      pager(dead.next, { parameter: "dead" }),
    ),
  ];
  return { title: "Failures", body };
}

export function askAgain({ id }) {
  async function ask() {
    const { turn, repeated } = await call("POST", path`turns/${id}/retry`);
    return [repeated ? "It had already been asked again as " : "Asked again as ", turnLink(turn)];
  }
  return actions([["Ask again", ask]]);
}

/** A letter whose answer had failed holds only a notice, so its retry asks the question again. */
export function retryOrDrop(id, hasFailed) {
  async function retry() {
    const done = await call("POST", path`dead/${id}/retry`);
    if (!done.changed) return sentence(done.summary);
    return [done.asked_again_as ? "Asked again as " : "Sent again as ", turnLink(done.retried_as)];
  }

  async function drop() {
    const done = await call("DELETE", path`dead/${id}`);
    return done.changed ? "Dropped" : sentence(done.summary);
  }

  return actions([[hasFailed ? "Ask again" : "Send again", retry], ["Drop", drop]]);
}

const retryAll = async () => sentence((await call("POST", "dead/retry")).summary);
