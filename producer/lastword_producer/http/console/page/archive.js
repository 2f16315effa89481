// What the archive keeps: the audit, a search of the transcripts, and a chat as it was.

import { get, getPage, seesFleet } from "./api.js";
import { conversation } from "./chat.js";
import { filters, pager, PERIOD } from "./controls.js";
import { h } from "./dom.js";
import { moment, quoted } from "./format.js";
import { card, link, person, quiet, sentence, stacked, table, warnings } from "./parts.js";

const SECONDS = 10;
const KINDS = {
  "": "Everything",
  "prompt.decided": "Decision",
  "tool.called": "Tool call",
  "feedback.given": "Feedback",
  "chat.paused": "Take-over",
  "chat.resumed": "Hand-back",
  "operation.run": "Operator's action",
};

/** Makes a view that says so if there is no archive. */
const ofArchive = (view, bodyOf) => async (query) => {
  const body = await bodyOf(query).catch((error) => {
    if (error.code !== "closed") throw error;
    const remedy = seesFleet() ? "Set LASTWORD_ARCHIVE__URL to start one." : "The operator can start one.";
    return h("section", {}, h("p", {}, `There is no archive, so there is no audit and nothing to search. ${remedy}`));
  });
  return { ...view, body, seconds: SECONDS };
};

/** The day is the browser's own, as all times are. */
const within = (day, time) => day && (new Date(`${day}T${time}`).toJSON() ?? day);

const ifBehind = (found) => warnings(found.is_behind ? ["The archive is behind, so the latest entries may be missing."] : []);

export const audit = ofArchive({ title: "Audit" }, async ({ from, to, person: who, tool, type, chat, after }) => {
  const period = { from: within(from, "00:00"), to: within(to, "23:59:59.999") };
  const found = await getPage("audit", { ...period, person: who, tool, type, chat, after });
  const list = table(found.entries, (entry) => entry.id, {
    When: (entry) => stacked(moment(entry.at), KINDS[entry.type]),
    What: (entry) => [
      stacked(
        sentence(entry.summary),
        entry.by_name && !entry.by && ["In the name of ", quoted(entry.by_name)],
        entry.text && quoted(entry.text),
        entry.reply && ["Answer: ", quoted(entry.reply)],
      ),
      entry.detail && h("pre", { tabindex: "0" }, entry.detail),
    ],
    Concerns: (entry) => stacked(
      entry.is_erased && !entry.person ? "Someone who was erased" : entry.person && person(entry.person_name, entry.person),
      entry.chat ? link(entry.chat, "archived", { chat: entry.chat }) : entry.account,
    ),
  }, "No entry matches.");
  const fields = {
    ...PERIOD,
    person: { label: "A person's id" },
    tool: { label: "Tool" },
    chat: { label: "Chat" },
    type: { label: "Kind", options: KINDS },
  };
  return [filters(fields, "Filter"), ifBehind(found), card("Latest first", list, pager(found.next))];
});

export const search = ofArchive({ title: "Search the archive" }, async ({ words, chat, after }) => {
  // With nothing to search for yet, the audit tells whether there is an archive.
  const found = await (words ? getPage("search", { words, chat, after }) : get("audit", { limit: 1 }));
  const fields = {
    words: { label: "Words of a question or an answer", type: "search", required: "", "data-first": "" },
    chat: { label: "Only in this chat" },
  };
  return [
    filters(fields, "Search"),
    words && card("Latest first", table(found.turns, (turn) => turn.turn, {
      When: (turn) => stacked(moment(turn.at), link(turn.chat, "archived", { chat: turn.chat, from: turn.at })),
      Question: (turn) => stacked(quoted(turn.question), turn.sender && person(turn.sender_name, turn.sender)),
      Answer: (turn) => stacked(quoted(turn.answer), turn.author && [quoted(turn.author), ", staff"]),
    }, "No archived turn has these words."), pager(found.next)),
  ];
});

// Each load is an export, which the audit records, so this view is not live unless one asks for that.
export const archived = ofArchive({ title: "An archived chat", under: "search", startsPaused: true }, async ({ chat, from, after }) => {
  const found = await getPage("export", { chat, from, after });
  const links = [from && link("From its beginning", "archived", { chat }), link("The chat as it is now", "chat", { chat })];
  return [
    ifBehind(found),
    card(
      chat,
      h("div", { class: "pager" }, links),
      found.turns.length ? conversation(found.turns.flatMap(messagesOf), false) : quiet("Nothing of it is archived."),
      pager(found.next),
    ),
  ];
});

function messagesOf(turn) {
  const role = turn.author ? "staff" : turn.source === "agent" ? "agent" : "program";
  const question = { ...turn, role: "person", status: null, name: turn.sender_name, text: turn.question };
  const answer = { ...turn, role, name: turn.author, sender: null, text: turn.answer || turn.notice, files: turn.answer_files };
  return [question, { ...answer, at: turn.finished_at || turn.at }].filter(({ text, files }) => text || files.length);
}
