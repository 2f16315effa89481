// A line chart of the last hour. The pointer or the arrow keys choose the sample that it reads out.

import { fill, h, patch } from "./dom.js";

const WIDTH = 1000;
const HEIGHT = 100;

/** The time of the sample that is being read, by its chart's title. It outlasts a refresh. */
const beingRead = new Map();

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const clock = (at, timeStyle) => new Date(at).toLocaleTimeString([], { timeStyle });

/** The top of the scale is twice a round number, so that its middle is round too. */
function ceiling(most, least) {
  const half = Math.max(most / 2, least);
  const unit = 10 ** Math.floor(Math.log10(half));
  return 2 * unit * [1, 2, 3, 5, 10].find((step) => step * unit >= half);
}

/** `series` maps each name to a function of a sample, which may give no value. */
export function chart(title, trend, series, format, least) {
  const { samples } = trend;
  const [from, to] = [Date.parse(trend.from), Date.parse(trend.to)];
  const lines = Object.entries(series);
  const values = lines.flatMap(([, of]) => samples.map((sample) => of(sample) ?? 0));
  const top = ceiling(Math.max(0, ...values), least);
  const x = (sample) => ((Date.parse(sample.at) - from) / (to - from)) * WIDTH;
  const step = ((trend.step_seconds * 1000) / (to - from)) * WIDTH;

  // A line breaks where nothing was measured, and a lone sample is a dot.
  function drawn(of, colour) {
    const runs = [];
    let last = -Infinity;
    for (const sample of samples.filter((each) => of(each) !== undefined)) {
      if (x(sample) - last > 1.5 * step) runs.push([]);
      last = x(sample);
      runs.at(-1).push(`${last.toFixed(1)} ${(HEIGHT * (1 - of(sample) / top)).toFixed(1)}`);
    }
    const path = (kind, chosen) =>
      svg("path", { class: `${kind} ${colour}`, d: chosen.map((run) => `M${run.join("L")}h0`).join("") });
    return [path("line", runs), path("dots", runs.filter((run) => run.length === 1))];
  }

  // Past the last sample, it reads out the latest value that each line has.
  const read = samples.find((sample) => sample.at === beingRead.get(title));
  const chosen = read ? samples.indexOf(read) : samples.length;

  function reading(of) {
    const value = read ? of(read) : samples.map(of).findLast((each) => each !== undefined);
    return value === undefined ? "–" : format(value);
  }

  function choose(event, place) {
    beingRead.set(title, samples[Math.max(0, place)]?.at);
    patch(event.currentTarget.closest("section"), chart(title, trend, series, format, least));
  }

  function point(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const at = ((event.clientX - box.left) / box.width) * WIDTH;
    choose(event, samples.findLastIndex((sample) => x(sample) <= at + step / 2));
  }

  function press(event) {
    const places = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: samples.length };
    if (!(event.key in places)) return;
    event.preventDefault();
    choose(event, places[event.key]);
  }

  const reset = (event) => choose(event, samples.length);
  const plot = svg(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}, over the last hour. The arrow keys read each sample.`,
      tabindex: "0",
      pointermove: point,
      pointerleave: reset,
      keydown: press,
      blur: reset,
    },
    svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
    lines.flatMap(([, of], n) => drawn(of, `s${n}`)),
    svg("path", { class: "cursor", d: read ? `M${x(read)} 0V${HEIGHT}` : "" }),
  );
  const labels = (kind, texts) =>
    h("div", { class: kind, "aria-hidden": "true" }, texts.map((text) => h("span", {}, text)));
  const when = read ? clock(read.at, "medium") : "latest";
  const keys = lines.map(([name, of], n) => h("li", { class: `s${n}` }, name, " ", h("b", {}, reading(of))));
  return h(
    "section",
    { class: "chart" },
    h("div", { class: "heading" }, h("h2", {}, title), h("span", { class: "quiet" }, when)),
    h(
      "div",
      { class: "plot" },
      labels("scale", [top, top / 2, 0].map(format)),
      plot,
      labels("times", [from, (from + to) / 2, to].map((at) => clock(at, "short"))),
    ),
    h("ul", { class: "legend", "aria-live": read ? "polite" : null }, keys),
  );
}
