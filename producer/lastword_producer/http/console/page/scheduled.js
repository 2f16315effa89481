// The messages and questions that wait for their time, once or again and again.

import { call, get } from "./api.js";
import { actions, card, chatLink, count, h, moment, quiet, quoted, table, turnLink } from "./parts.js";

const LIMIT = 50;

export async function scheduled() {
  const found = await get("scheduled", { limit: LIMIT });
  const list = table(found.scheduled, {
    Next: (row) => [moment(row.at), h("br"), turnLink(row.turn)],
    Recurs: (row) => (row.cron ? [h("code", {}, row.cron), h("br"), row.time_zone] : "No"),
    Chat: (row) => [chatLink(row.chat), row.owner && quiet(["For ", quoted(row.owner)])],
    Text: (row) => [row.kind === "question" ? "Asks: " : "Sends: ", quoted(row.preview)],
    Cancel: (row) => (row.setting ? `It is schedules.${row.setting} in the settings.` : cancel(row.turn)),
  }, "Nothing is scheduled.");
  const cutOff = found.total > LIMIT && quiet(`These are the next ${LIMIT} of ${count(found.total)}.`);
  return { title: "Scheduled", body: [card("Soonest first", list, cutOff)] };
}

function cancel(id) {
  const work = async () => ((await call("DELETE", `scheduled/${id}`)).cancelled ? "Cancelled" : "It no longer waits.");
  return actions([["Cancel", work]]);
}
