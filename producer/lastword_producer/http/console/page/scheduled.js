// The messages and questions that wait for their time, once or again and again.

import { call, getPage, may, path } from "./api.js";
import { actions, pager } from "./controls.js";
import { h } from "./dom.js";
import { count, moment, quoted } from "./format.js";
import { card, chatLink, person, stacked, table, turnLink } from "./parts.js";

export async function scheduled({ after }) {
  const found = await getPage("scheduled", { after });
  const list = table(found.scheduled, (row) => row.turn, {
    Next: (row) => stacked(moment(row.at), turnLink(row.turn)),
    Recurs: (row) => (row.cron ? stacked(h("code", {}, row.cron), row.time_zone) : "No"),
    Chat: (row) => stacked(chatLink(row.chat), row.person && ["For ", person(row.person_name, row.person)]),
    Text: (row) => [row.kind === "question" ? "Asks: " : "Sends: ", quoted(row.preview)],
    Cancel: may("manage") && cancel,
  }, "Nothing is scheduled.");
  return { title: `Scheduled (${count(found.total)})`, body: [card("Soonest first", list, pager(found.next))] };
}

function cancel({ turn, setting }) {
  if (setting) return `It is schedules.${setting} in the settings.`;
  const work = async () => ((await call("DELETE", path`scheduled/${turn}`)).cancelled ? "Cancelled" : "It no longer waits.");
  return actions([["Cancel", work]]);
}
