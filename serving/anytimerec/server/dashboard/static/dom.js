// The pieces that every page is made of. Text only ever becomes a text node, so a shop's data cannot become markup.

/** Make an element from "tag.class.class", optional properties, and children. Empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(element, properties);
    for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const card = (title, note, ...body) =>
  h("section.card", h("header", h("", h("h2", title), note && h("p.note", note))), body);

export const figure = (label, value, note, extra) =>
  h("section.card.figure", h("h2", label), h("p.value", value), extra, h("p.note", note));

export const empty = (title, advice) => h(".empty", h("strong", title), h("p", advice));

export const notice = (tone, title, text) => h(`p.notice.${tone}`, { role: "status" }, h("strong", title), " ", text);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([a, b]) => h("", h("dt", a), h("dd", b))),
  );

export function meter(share, tone = "accent") {
  return h(`.meter.${tone}`, h("span", { style: { width: `${100 * Math.min(share || 0, 1)}%` } }));
}

const TONES = {
  idle: "good",
  building: "accent",
  "waiting for budget": "warn",
  "budget too small": "bad",
  failed: "bad",
};

export const tone = (tenant) => (tenant.lines || tenant.state !== "idle" ? TONES[tenant.state] : "quiet");

export function stateBadge(tenant) {
  const words = tenant.state !== "idle" ? tenant.state : tenant.lines ? "up to date" : "no data yet";
  return h(`span.badge.${tone(tenant)}`, h("i.dot"), words[0].toUpperCase() + words.slice(1));
}

/** One choice among `labels`, an object from value to text. */
export function choice(name, labels, chosen, onchange) {
  const option = ([value, text]) =>
    h("label", h("input", { type: "radio", name, checked: value === chosen, onchange: () => onchange(value) }), text);
  return h(".choice", { role: "radiogroup", ariaLabel: name }, Object.entries(labels).map(option));
}

/** A column is `{ title, cell, kind }`, where `kind` adds classes such as ".number" or ".wide". */
export function table(columns, rows) {
  const head = columns.map(({ title, kind = "", ariaSort = null }) => h(`th${kind}`, { ariaSort }, title));
  const body = rows.map((row) =>
    h(
      "tr",
      columns.map(({ cell, kind = "" }) => h(`td${kind}`, cell(row))),
    ),
  );
  return h(".scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}
