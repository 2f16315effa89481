// Tokens and turns, by day, person, chat or account.

import { getPage } from "./api.js";
import { filters, pager, PERIOD } from "./controls.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { address, card, chatLink, link, person, table, tile, warnings } from "./parts.js";

const SUBJECTS = {
  day: { Day: (row) => row.day },
  person: {
    Person: (row) => (row.person
      ? link(person(row.name, row.person), "chats", { sender: `${row.account}:${row.person}` })
      : row.is_erased ? "People who were erased" : "A program"),
    Account: (row) => row.account,
  },
  chat: {
    Chat: (row) => (row.chat ? chatLink(row.chat) : "Chats that were erased"),
    Account: (row) => row.account,
  },
  account: { Account: (row) => row.account },
};

export async function usage({ by = "day", days, from, to, after }) {
  // The days come oldest first, and are shown all at once so that the latest is on top.
  const report = await getPage("usage", { by, days, from, to, after, ...(by === "day" && { limit: 1000 }) });
  const { total, caps } = report;
  const rows = by === "day" ? report.rows.toReversed() : report.rows;
  const most = Math.max(1, ...rows.map((row) => row.tokens));
  const option = (label, query, isCurrent) =>
    h("a", { href: address("usage", query), "aria-current": isCurrent ? "true" : null }, label);
  const subjects = Object.keys(SUBJECTS).map((each) => option(`By ${each}`, { by: each, days, from, to }, each === by));
  const periods = [["Today", "1"], ["7 days", "7"], ["Month", undefined]].map(
    ([label, each]) => option(label, { by, days: each }, each === days && !from && !to),
  );
  const body = [
    h("div", { class: "row wraps" }, [subjects, periods].map((links) => h("div", { class: "options" }, links))),
    filters(PERIOD, "Show", (typed) => address("usage", { by, ...typed })),
    warnings(report.warning ? [report.warning] : []),
    h(
      "div",
      { class: "tiles" },
      tile("turns", count(total.turns)),
      tile("tokens", count(total.tokens)),
      tile("of them estimated", count(total.estimated_tokens)),
      caps.person && tile("a day for each person", count(caps.person)),
      caps.account && tile("a day for each account", count(caps.account)),
    ),
    card(
      `${report.from} to ${report.to}, in days of ${report.time_zone}`,
      table(rows, (row) => [row.day, row.account, row.person, row.chat, row.is_erased].join(" "), {
        ...SUBJECTS[by],
        Turns: (row) => count(row.turns),
        In: (row) => count(row.input_tokens),
        Out: (row) => count(row.output_tokens),
        Tokens: (row) => [h("progress", { max: most, value: row.tokens, "aria-hidden": "true" }), count(row.tokens)],
      }, "Nothing was used in this time."),
      pager(report.next),
    ),
  ];
  return { title: "Usage", body, seconds: 10 };
}
