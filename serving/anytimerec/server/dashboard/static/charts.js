// Charts are placed in percentages of their box, so they follow the layout without being drawn again.

import { h } from "./dom.js";
import { amount, sum } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";
const percent = (value, top) => `${(100 * value) / top}%`;

/** Round steps from zero up to at least `most`. */
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10((most || 1) / 4));
  const step = power * [1, 2, 2.5, 5, 10].find((n) => 4 * n * power >= (most || 1) * (1 - 1e-9));
  return Array.from({ length: Math.ceil((most || 1) / step - 1e-9) + 1 }, (_, n) => n * step);
}

const swatch = (colour, kind = "") => h(`i.swatch${kind}`, { style: { color: colour } });

function tip(title, rows, onTheRight) {
  const line = ([colour, name, value]) => h("", swatch(colour), h("span", name), h("b", value));
  return h(onTheRight ? ".tip.leftwards" : ".tip", h("strong", title), rows.map(line));
}

function frame(description, yTicks, xLabels, marks, legend) {
  const lines = yTicks.map((y) =>
    h(".gridline", { style: { bottom: percent(y, yTicks.at(-1)) } }, h("span", amount(y))),
  );
  const labels = xLabels.map(([left, text]) => h("span.x-label", { style: { left } }, text));
  const keys = legend.filter(Boolean).map(([colour, name, kind]) => h("li", swatch(colour, kind), name));
  return h(
    "figure.chart",
    h(".plot", { role: "img", ariaLabel: description }, lines, labels, marks),
    h("ul.legend", keys),
  );
}

/** Each bar is `{ label, labelled, values }`, with values by the names in `colours`. A far `limit` is not drawn. */
export function stackedBars(description, bars, colours, limit) {
  const tallest = Math.max(...bars.map(({ values }) => sum(Object.values(values))));
  const near = limit.value <= 3 * tallest;
  const yTicks = ticks(near ? Math.max(tallest, limit.value) : tallest);
  const series = Object.entries(colours);
  const height = (value) => percent(value, yTicks.at(-1));

  const columns = bars.map(({ label, values }, n) => {
    const parts = series.filter(([name]) => values[name]).reverse();
    const blocks = parts.map(([name, color]) => h("span", { style: { color, height: height(values[name]) } }));
    const rows = parts.map(([name, colour]) => [colour, name, amount(values[name])]);
    return h(".bar", blocks, parts.length && tip(label, rows, n > bars.length / 2));
  });
  return frame(
    description,
    yTicks,
    bars.flatMap(({ label, labelled }, n) => (labelled ? [[percent(n + 0.5, bars.length), label]] : [])),
    [near && h(".limit", { style: { bottom: height(limit.value) } }), h(".bars", columns)],
    [...series.map(([name, colour]) => [colour, name]), near && ["var(--muted)", limit.name, ".dashed"]],
  );
}

/** Each point is `{ x, label, values }`, with a value for each of `series`. The first series leads, the rest are dashed. */
export function lines(description, points, series, format) {
  const [xTicks, yTicks] = [points.map(({ x }) => x), points.flatMap(({ values }) => values)].map((all) =>
    ticks(1.03 * Math.max(...all)),
  );
  const path = (n) => points.map(({ x, values }) => `${x / xTicks.at(-1)},${1 - values[n] / yTicks.at(-1)}`);
  const [first, last] = [points[0], points.at(-1)].map(({ x }) => `${x / xTicks.at(-1)},1`);

  const drawing = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  drawing.append(
    svg("polygon", { points: [first, ...path(0), last].join(" "), fill: series[0].colour }),
    ...series.map(({ colour }, n) =>
      svg("polyline", { points: path(n).join(" "), stroke: colour, class: n ? "dashed" : "" }),
    ),
  );
  const dots = points.flatMap(({ x, label, values }) => {
    const rows = series.map(({ name, colour }, n) => [colour, name, format(values[n])]);
    return series.map(({ colour }, n) => {
      const style = { color: colour, left: percent(x, xTicks.at(-1)), bottom: percent(values[n], yTicks.at(-1)) };
      return h(n ? ".point.minor" : ".point", { style }, tip(label, rows, x > xTicks.at(-1) / 2));
    });
  });
  return frame(
    description,
    yTicks,
    xTicks.map((x) => [percent(x, xTicks.at(-1)), `${amount(x)} s`]),
    [drawing, dots],
    series.map(({ name, colour }, n) => [colour, name, n ? ".dashed" : ""]),
  );
}

function svg(tag, attributes) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
