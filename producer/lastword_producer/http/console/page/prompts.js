// The prompts that wait for a decision.

import { call, getPage, may, newKey, path } from "./api.js";
import { actions, pager } from "./controls.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { chatLink, excerpt, facts, person, quiet, turnLink, words } from "./parts.js";

export async function prompts({ after }) {
  const found = await getPage("prompts", { after });
  const body = [
    found.prompts.map(shown),
    !found.prompts.length && h("section", {}, quiet("No prompt waits.")),
    pager(found.next),
  ];
  return { title: "Waiting prompts", body };
}

// The detail is shown whole, since an operator may approve by it.
function shown(prompt) {
  return h(
    "section",
    { "data-key": prompt.id, "data-row": "" },
    words(prompt.text),
    prompt.detail && h("pre", {}, prompt.detail),
    facts({
      Person: prompt.person && person(prompt.person_name, prompt.person),
      Question: prompt.question && excerpt(prompt.question),
      Chat: chatLink(prompt.chat),
      "Asked in": prompt.ask_in && chatLink(prompt.ask_in),
      Turn: turnLink(prompt.turn),
      Approvers: prompt.approvers.join(", "),
      Expires: moment(prompt.expires_at),
    }),
    may("decide") && answers(prompt),
  );
}

function answers(prompt) {
  const keys = {}; // The same answer again, after a lost response, learns that it has counted.

  async function decide(json, done) {
    const key = (keys[JSON.stringify(json)] ??= newKey());
    const after = await call("POST", path`prompts/${prompt.id}/decision`, { json, key });
    return after.counted ? done : "It had already been decided.";
  }

  function answerInWords(field) {
    if (field.reportValidity()) return decide({ text: field.value }, "You answered it.");
  }

  const choices = [
    prompt.takes_text && ["Answer", answerInWords],
    ...prompt.choices.map(({ id, label }) => [label, () => decide({ choice: id }, `You chose ${label}.`)]),
    ["Cancel the prompt", () => decide({ cancel: true }, "You cancelled it.")],
  ];
  const field = prompt.takes_text && h("textarea", { "aria-label": "Your answer", placeholder: "Your answer", required: "", dir: "auto" });
  return actions(choices.filter(Boolean), { field });
}
