// A line chart of the last hour. The pointer or the arrow keys choose the sample that it reads out.

import { fill, h } from "./parts.js";

const WIDTH = 1000;
const HEIGHT = 100;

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

  const cursor = svg("path", { class: "cursor" });
  const when = h("span", { class: "quiet" });
  const readings = lines.map(() => h("b"));
  let chosen = samples.length;

  // Past the last sample, it reads out the latest value that each line has.
  function choose(place) {
    chosen = Math.max(0, Math.min(samples.length, place));
    const sample = samples[chosen];
    cursor.setAttribute("d", sample ? `M${x(sample)} 0V${HEIGHT}` : "");
    when.textContent = sample ? clock(sample.at, "medium") : "latest";
    lines.forEach(([, of], n) => {
      const value = sample ? of(sample) : samples.map(of).findLast((each) => each !== undefined);
      readings[n].textContent = value === undefined ? "–" : format(value);
    });
  }

  function point(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const at = ((event.clientX - box.left) / box.width) * WIDTH;
    choose(samples.findLastIndex((sample) => x(sample) <= at + step / 2));
  }

  function press(event) {
    const places = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: samples.length };
    if (!(event.key in places)) return;
    event.preventDefault();
    choose(places[event.key]);
  }

  const reset = () => choose(samples.length);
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
    cursor,
  );
  reset();
  const labels = (kind, texts) =>
    h("div", { class: kind, "aria-hidden": "true" }, texts.map((text) => h("span", {}, text)));
  const keys = lines.map(([name], n) => h("li", { class: `s${n}` }, name, " ", readings[n]));
  return h(
    "section",
    { class: "chart" },
    h("div", { class: "heading" }, h("h2", {}, title), when),
    h(
      "div",
      { class: "plot" },
      labels("scale", [top, top / 2, 0].map(format)),
      plot,
      labels("times", [from, (from + to) / 2, to].map((at) => clock(at, "short"))),
    ),
    h("ul", { class: "legend", "aria-live": "polite" }, keys),
  );
}
