// Finding a person: the chats in which they have asked, or the refusal that kept them out.

import { call, getPage, may, path } from "./api.js";
import { actions, filters, pager } from "./controls.js";
import { h } from "./dom.js";
import { moment, quoted } from "./format.js";
import { address, card, chatLink, link, person, quiet, stacked, table } from "./parts.js";

const TURN_ID = /^[0-9a-f]{20}$/;

export async function chats({ sender, after, refused: refusedAfter }) {
  const [found, strangers] = await Promise.all([
    getPage("chats", { sender, after }),
    sender && getPage("refused", { sender, after: refusedAfter }),
  ]);
  const field = { label: "A person's id, a part of their name, or a turn's id", type: "search", "data-first": "" };
  const leadsTo = (typed) => (TURN_ID.test(typed.sender) ? address("turn", { id: typed.sender }) : address("chats", typed));
  const wasRefused = strangers && strangers.refused.length > 0;
  const body = [
    filters({ sender: field }, "Search", leadsTo),
    wasRefused && card("Refused", refusals(strangers), pager(strangers.next, { parameter: "refused" })),
    (found.chats.length > 0 || !wasRefused) && card(
      sender ? "Found" : "Latest",
      table(found.chats, (row) => `${row.chat} ${row.sender}`, {
        Person: (row) => person(row.name, row.sender),
        Chat: (row) => chatLink(row.chat),
        "Last asked": (row) => moment(row.asked_at),
      }, sender ? "Nobody with this id or name has asked or been refused lately." : "Nobody has asked lately."),
      pager(found.next),
      sender && found.chats.length > 0 && h("p", {}, link("Their turns in all these chats", "turns", { sender })),
    ),
  ];
  return { title: "Chats", body };
}

export async function refused({ sender, after }) {
  const found = await getPage("refused", { sender, after });
  const body = [
    filters({ sender: { label: "A person's id, or a part of their name", type: "search" } }, "Search"),
    card("Latest first", refusals(found), pager(found.next)),
  ];
  return { title: "Refused people", body };
}

function refusals(found) {
  const list = table(found.refused, (row) => `${row.account} ${row.id}`, {
    Person: (row) => person(row.name, row.id),
    "Wrote in": (row) => stacked(row.chat, row.group && quoted(row.group)),
    "Last try": (row) => moment(row.at),
    Access: may("manage") && allow,
  }, "Nobody has been refused lately.");
  return [list, found.refused.length > 0 && quiet("Anyone can choose any name, so go by the id.")];
}

function allow({ account, id }) {
  async function work() {
    await call("PUT", path`accounts/${account}/access/${id}`, { json: { rule: "allow" } });
    return `Allowed on ${account}. Their next message is answered.`;
  }
  return actions([["Allow", work]]);
}
