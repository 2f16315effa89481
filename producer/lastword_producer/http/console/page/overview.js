// The state of the fleet, now and over the last hour.

import { get, getPage, seesFleet } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import {
  ASKED, badge, card, facts, quiet, sentence, shardsAway, table, tile, warnings,
} from "./parts.js";

/** A sink that has no error and is less late than this is only busy. */
const BEHIND_SECONDS = 60;

export async function overview() {
  // The samples lie in one shard, and the status is worth seeing while that is away.
  const [status, trend, pauses] = await Promise.all([
    get("status"),
    seesFleet() && get("trend").catch(() => null),
    getPage("paused").catch(() => null),
  ]);
  const { backlog } = status;
  const alarm = (number) => (number ? "bad" : "");
  const running = Object.entries(status.workers).map(
    ([role, names]) => [role, names.join(", ") || badge("none", "bad")],
  );
  const body = [
    warnings(troubles(status)),
    h(
      "div",
      { class: "tiles" },
      tile("unacked turns", count(backlog.unacked)),
      tile("wait for an agent", count(backlog.jobs_waiting)),
      tile("wait for a model", count(backlog.waiting_for_model), alarm(backlog.waiting_for_model)),
      tile("wait for delivery", count(backlog.finals)),
      pauses && tile("paused chats", `${pauses.paused.length}${pauses.next ? "+" : ""}`, pauses.paused.length ? "busy" : "", "#/waiting"),
      tile("failed turns", count(backlog.failed), alarm(backlog.failed), "#/failures"),
      tile("dead letters", count(backlog.dead), alarm(backlog.dead), "#/failures"),
    ),
    trend === null && quiet("The samples of the last hour cannot be read now."),
    trend?.samples?.length === 0 && quiet("There are no samples yet. A running watchdog takes them."),
    trend && h("div", { class: "pair" }, charts(trend, Object.keys(status.workers))),
    card("Longest without an ack", table(status.oldest_unacked, (turn) => turn.id, {
      ...ASKED,
      Age: (turn) => duration(turn.seconds),
      "Where it is": (turn) => sentence(turn.summary),
    }, "Every turn has its ack.")),
    status.sinks.length > 0 && card("Hooks and the archive", table(status.sinks, (sink) => sink.name, {
      Sink: (sink) => sink.name,
      State: (sink) => (isBehind(sink) ? badge("behind", "bad") : badge("up to date", "good")),
      "Behind by": (sink) => duration(sink.behind_seconds),
    })),
    seesFleet() && card("Running now", facts(Object.fromEntries(running))),
  ];
  return { title: "Overview", body };
}

const isBehind = (sink) => sink.error || !sink.is_served || sink.behind_seconds >= BEHIND_SECONDS;

function troubles(status) {
  const missing = Object.entries(status.workers).filter(([, names]) => !names.length);
  return [
    ...missing.map(([role]) => `No ${role} is running.`),
    ...shardsAway(status),
    ...status.providers_down.map(
      (down) =>
        `The provider ${down.name} has been down for ${duration(down.seconds)} (${down.kind})` +
        (down.account ? `, on the account ${down.account}.` : "."),
    ),
    ...Object.entries(status.parked_accounts).map(
      ([name, seconds]) => `The account ${name} is parked for ${duration(seconds)} more.`,
    ),
    ...status.sinks.filter(isBehind).map(
      (sink) =>
        `The sink ${sink.name} is ${duration(sink.behind_seconds)} behind` +
        (sink.is_served ? "" : ", and no watchdog serves it") +
        (sink.error ? ` (${sink.error}).` : "."),
    ),
  ];
}

function charts(trend, roles) {
  const percentiles = (stage) => ({
    median: (sample) => sample.latency[stage]?.p50,
    "95th percentile": (sample) => sample.latency[stage]?.p95,
  });
  const backlog = {
    unacked: (sample) => sample.backlog.unacked,
    agent: (sample) => sample.backlog.jobs_waiting,
    model: (sample) => sample.backlog.waiting_for_model,
    delivery: (sample) => sample.backlog.finals,
  };
  const workers = roles.map((role) => [role, (sample) => sample.workers[role] ?? 0]);
  return [
    chart("Backlog, and what it waits for", trend, backlog, count, 1),
    chart("Workers", trend, Object.fromEntries(workers), count, 1),
    chart("From question to first text", trend, percentiles("first_text"), duration, 0.01),
    chart("From final to ack", trend, percentiles("final_to_ack"), duration, 0.01),
  ];
}
