// Tokens and turns, by day, person, chat or account.

import { get } from "./api.js";
import { address, card, chatLink, count, h, person, quiet, table, tile } from "./parts.js";

const SUBJECTS = {
  day: { Day: (row) => row.day },
  person: {
    Person: (row) => (row.person
      ? h("a", { href: address("chats", { sender: `${row.account}:${row.person}` }) }, person(row.name, row.person))
      : "a program"),
    Account: (row) => row.account,
  },
  chat: { Chat: (row) => chatLink(row.chat) },
  account: { Account: (row) => row.account },
};

export async function usage({ by = "day", days = "" }) {
  const report = await get("usage", { by, ...(days && { days }) });
  const { total, caps } = report;
  const rows = by === "day" ? report.rows.toReversed() : report.rows;
  const most = Math.max(1, ...rows.map((row) => row.tokens));
  const option = (label, query, isCurrent) =>
    h("a", { href: address("usage", { by, days, ...query }), "aria-current": isCurrent ? "true" : null }, label);
  const subjects = Object.keys(SUBJECTS).map((each) => option(`By ${each}`, { by: each }, each === by));
  const periods = [["Today", "1"], ["7 days", "7"], ["Month", ""]].map(
    ([label, each]) => option(label, { days: each }, each === days),
  );
  const body = [
    h("div", { class: "row wraps" }, [subjects, periods].map((links) => h("div", { class: "options" }, links))),
    h(
      "div",
      { class: "tiles" },
      tile("turns", count(total.turns)),
      tile("tokens", count(total.tokens)),
      tile("of them estimated", count(total.estimated_tokens)),
      caps.person ? tile("a day for each person", count(caps.person)) : null,
      caps.account ? tile("a day for each account", count(caps.account)) : null,
    ),
    card(
      `${report.from} to ${report.to}, ${report.time_zone}`,
      table(rows, {
        ...SUBJECTS[by],
        Turns: (row) => count(row.turns),
        In: (row) => count(row.input_tokens),
        Out: (row) => count(row.output_tokens),
        Tokens: (row) => [h("progress", { max: most, value: row.tokens, "aria-hidden": "true" }), count(row.tokens)],
      }, "Nothing was used in this time."),
      report.more > 0 && quiet(`${count(report.more)} more are in the totals.`),
    ),
  ];
  return { title: "Usage", body };
}
