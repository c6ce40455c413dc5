// A line chart of the last few minutes.

import { html, svg } from "./dom.js";
import { rough } from "./format.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [580, 190, 52, 570, 10, 168];
const MIN_SPAN_MS = 60_000;

function roundedUp(value) {
  const step = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].map((it) => it * step).find((it) => it >= value);
}

// Each series has a name, a colour's number, and a value or undefined for each of `times`.
export function chart({ title, times, series, unit, limit }) {
  const end = times.at(-1);
  const span = Math.max(MIN_SPAN_MS, end - times[0]);
  const values = series.flatMap((it) => it.values).filter((it) => it !== undefined);
  const top = roundedUp(Math.max(1, (limit ?? 0) * 1.1, ...values));
  const x = (time) => (RIGHT - ((end - time) / span) * (RIGHT - LEFT)).toFixed(1);
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);
  const rule = (value, kind) => svg("line", { class: kind, x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) });
  const text = (x, y, anchor, content) => svg("text", { class: "note", x, y, "text-anchor": anchor }, content);
  const line = ({ values, colour }) => {
    const step = (value, at) =>
      value === undefined ? "" : `${values[at - 1] === undefined ? "M" : "L"}${x(times[at])} ${y(value).toFixed(1)}h0`;
    return svg("path", { class: `series series-${colour}`, d: values.map(step).join("") });
  };
  const entry = ({ name, colour, values }) => {
    const last = values.findLast((it) => it !== undefined) ?? 0;
    return html("span", { class: `series-${colour}` }, `━ ${name} ${rough(last)}${unit}`);
  };
  return [
    svg(
      "svg",
      { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      [0, top / 2, top].map((it) => [rule(it, "rule"), text(LEFT - 6, y(it) + 4, "end", rough(it))]),
      limit && [rule(limit, "limit"), text(LEFT + 4, y(limit) - 5, "start", `${limit}${unit}`)],
      text(LEFT, HEIGHT - 4, "start", `${Math.round(span / 1000)} s ago`),
      text(RIGHT, HEIGHT - 4, "end", "now"),
      series.toReversed().map(line),
    ),
    html("div", { class: "legend" }, series.map(entry)),
  ];
}
