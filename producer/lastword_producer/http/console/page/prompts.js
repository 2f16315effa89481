// The prompts that wait for a decision.

import { call, get } from "./api.js";
import { actions, chatLink, facts, h, moment, quiet, turnLink } from "./parts.js";

const LIMIT = 50;

export async function prompts() {
  const waiting = (await get("prompts", { limit: LIMIT })).prompts;
  const body = [
    ...waiting.map(shown),
    !waiting.length && h("section", {}, quiet("No prompt waits.")),
    waiting.length === LIMIT && quiet(`These are the ${LIMIT} that expire first.`),
  ];
  return { title: "Waiting prompts", body, under: "prompts" };
}

// The detail is shown whole, since an operator may approve by it.
function shown(prompt) {
  const deciding = (answer, done) => async () => {
    const after = await call("POST", `prompts/${prompt.id}/decision`, answer);
    return after.counted ? done : "It had already been decided.";
  };
  return h(
    "section",
    {},
    h("p", { class: "text", dir: "auto" }, prompt.text),
    prompt.detail && h("pre", {}, prompt.detail),
    facts({
      Chat: chatLink(prompt.chat),
      "Asked in": prompt.ask_in && chatLink(prompt.ask_in),
      Turn: turnLink(prompt.turn),
      Approvers: prompt.approvers.join(", "),
      Expires: moment(prompt.expires_at),
    }),
    actions([
      ...prompt.choices.map(({ id, label }) => [label, deciding({ choice: id }, `You chose ${label}.`)]),
      ["Cancel the prompt", deciding({ cancel: true }, "You cancelled it.")],
    ]),
  );
}
