// One tenant's page: its budget, what that has bought, and how its events and answers are doing.

import { call, latest, poll } from "./api.js";
import { lines, stackedBars } from "./charts.js";
import { card, choice, empty, facts, figure, fill, h, meter, notice, stateBadge, table } from "./dom.js";
import {
  ago,
  amount,
  compact,
  count,
  day,
  duration,
  money,
  percent,
  plural,
  quality,
  seconds,
  sum,
  time,
} from "./format.js";
import { budgetMeter, budgetSpent, builderNotice, pendingItems } from "./tenants.js";

const REFRESH_MS = 5_000;
const MOST_VERSIONS = 9;
const FEWEST_BARS = 24;
const STAGES = ["load", "trending", "jaccard", "slim", "local", "together", "tuning", "publish", "forfeited"];

export function heading(name, current, ...beside) {
  const tab = (text, path) => h("a", { href: `#/${name}${path}`, ariaCurrent: text === current ? "page" : null }, text);
  return h("header.title", h("h1", name), beside, h("nav.tabs", tab("Overview", ""), tab("Playground", "/playground")));
}

export function tenantPage(name, signal) {
  const [state, notices, figures, spent, bought, details] = [h(""), h(""), h(".figures"), h(""), h(""), h(".grid")];
  const spentNote = h("span");
  let span = "hour";

  function show(tenant) {
    fill(state, stateBadge(tenant));
    fill(notices, warnings(tenant));
    fill(figures, summary(tenant));
    fill(spentNote, spendingNote(tenant));
    fill(spent, spendingChart(tenant));
    fill(bought, qualityChart(tenant));
    fill(details, versionsCard(tenant), pendingCard(tenant), eventsCard(tenant), planCard(tenant));
    body.hidden = false;
  }
  const refresh = latest(
    () => call("dashboard/tenant", { tenant: name, span }),
    show,
    (error) => fill(notices, notice("bad", "This tenant cannot be shown.", error.message)),
  );

  const spending = card("Budget spent", spentNote, spent);
  const onchange = (chosen) => {
    span = chosen;
    refresh();
  };
  spending.firstChild.append(choice("Time span", { hour: "Hour", day: "Day", month: "Month" }, span, onchange));
  const buying = card("Quality against CPU", "NDCG@10 on held-out purchases, by CPU-seconds spent so far", bought);
  const body = h(".page", { hidden: true }, figures, h(".grid.halves", spending, buying), details);
  poll(refresh, REFRESH_MS, signal);
  return { element: h(".page", heading(name, "Overview", state), notices, body) };
}

const inOrder = (stages) => [...new Set([...STAGES, ...stages])].filter((stage) => [...stages].includes(stage));
const served = (tenant) => tenant.versions.find(({ version }) => version === tenant.model_version);

function warnings(tenant) {
  const starved = "It cannot pay for the smallest slice of this shop's build. Raise it with anytimerec tenant set.";
  return [
    tenant.error && notice("bad", "The last build failed.", tenant.error),
    tenant.state === "budget too small" && notice("bad", "The budget is too small.", starved),
    tenant.pinned &&
      notice("warn", `Version ${tenant.model_version} is pinned.`, "Newer models are built, but not served."),
    builderNotice(tenant.service),
  ];
}

function summary(tenant) {
  const { plan, at_ms, last_day } = tenant;
  const model = served(tenant);
  const unit = (value, words) => [value, " ", h("small", words)];
  const listed = last_day.model_items + last_day.fallback_items;
  const lift = model?.bestsellers_ndcg && unit(`${(model.ndcg / model.bestsellers_ndcg).toFixed(2)}×`, "bestsellers");
  return [
    figure(
      `Budget this ${plan.per}`,
      unit(budgetSpent(tenant), `of ${amount(plan.cpu_seconds)} CPU-s`),
      `Renews in ${duration(tenant.period.end_ms - at_ms)}`,
      budgetMeter(tenant),
    ),
    model?.ndcg == null
      ? figure("Quality", "–", "Not measured yet")
      : figure(
          "Quality",
          lift || quality(model.ndcg),
          `NDCG@10 ${quality(model.ndcg)} against ${quality(model.bestsellers_ndcg)}`,
        ),
    model
      ? figure("Model served", unit(`v${model.version}`, model.method), `Published ${ago(at_ms - model.created_ms)}`)
      : figure("Model served", "–", "Bestsellers serve until the first one"),
    listed
      ? figure("Fallbacks", percent(last_day.fallback_items / listed), `Of ${compact(listed)} items listed in 24 hours`)
      : figure("Fallbacks", "–", "Nothing listed in 24 hours"),
  ];
}

function spendingNote({ spending, plan }) {
  const total = sum(spending.bars.flatMap(({ stages }) => Object.values(stages)));
  const cost = plan.price_per_cpu_hour === null ? "" : ` · cost ${money(spending.cost)}`;
  return `${seconds(total)} CPU-s, by the ${spending.per} (UTC)${cost}`;
}

function spendingChart({ spending, plan, period }) {
  const used = new Set(spending.bars.flatMap(({ stages }) => Object.keys(stages)));
  if (!used.size)
    return empty("Nothing spent in this span", "A shop costs CPU only while it has something new to learn.");
  const firstUsed = spending.bars.findIndex(({ stages }) => Object.keys(stages).length);
  const bars = spending.bars.slice(Math.min(firstUsed, spending.bars.length - FEWEST_BARS));
  const [label, every] = { minute: [time, 10], hour: [time, 6], day: [day, 7] }[spending.per];
  return stackedBars(
    "CPU spent over time, by stage",
    bars.map(({ at_ms, stages }) => ({
      label: label(at_ms),
      labelled: (at_ms / spending.bar_ms) % every === 0,
      values: stages,
    })),
    Object.fromEntries(inOrder(used).map((stage) => [stage, `var(--stage-${stage}, var(--stage-other))`])),
    { name: "budget", value: (plan.cpu_seconds * spending.bar_ms) / (period.end_ms - period.start_ms) },
  );
}

function qualityChart({ quality: history, versions: [newest] }) {
  const measured = newest?.ndcg != null && newest.version !== history.at(-1)?.version ? [...history, newest] : history;
  if (!measured.length)
    return empty("No measurement yet", "The method auto measures its models once a shop has enough purchases.");
  return lines(
    "Quality against CPU, beside bestsellers",
    measured.map((kept) => ({
      x: kept.total_cpu_seconds,
      label: `Version ${kept.version}, after ${amount(kept.total_cpu_seconds)} CPU-s`,
      values: [kept.ndcg, kept.bestsellers_ndcg],
    })),
    [
      { name: "model", colour: "var(--accent)" },
      { name: "bestsellers", colour: "var(--muted)" },
    ],
    quality,
  );
}

function versionsCard(tenant) {
  const mark = (kept) => kept === served(tenant) && h("span.badge.good", tenant.pinned ? "Pinned" : "Serving");
  const columns = [
    { title: "Version", cell: (kept) => [h("b", `v${kept.version}`), " ", mark(kept)] },
    { title: "Published", cell: (kept) => ago(tenant.at_ms - kept.created_ms) },
    { title: "Method", cell: (kept) => kept.method + (kept.complete ? "" : ", partial"), kind: ".wide" },
    { title: "Order lines", cell: (kept) => count(kept.lines), kind: ".number.wide" },
    { title: "CPU-s", cell: (kept) => kept.cpu_seconds.toFixed(3), kind: ".number.wide" },
    { title: "NDCG@10", cell: (kept) => quality(kept.ndcg), kind: ".number" },
  ];
  const shown = tenant.versions.filter((kept, n) => n < MOST_VERSIONS || kept === served(tenant));
  const listing = shown.length
    ? table(columns, shown)
    : empty("No model yet", "Send purchases, or load a file with anytimerec import. Building starts by itself.");
  const element = card(
    "Model versions",
    shown.length && `${count(tenant.versions.length)} kept to roll back to`,
    listing,
  );
  element.classList.add("double", "tall");
  return element;
}

function pendingCard(tenant) {
  const row = ([stage, items]) => [stage, h(".budget", meter(items / tenant.items), h("span", count(items)))];
  const pending = inOrder(Object.keys(tenant.pending_items)).map((stage) => [stage, tenant.pending_items[stage]]);
  const rest = tenant.state === "idle" ? "Nothing is waiting" : "New data is waiting for the next slice";
  const note = pendingItems(tenant) ? "Left to do, by stage" : rest;
  return card("Pending work", note, pending.length && facts(pending.map(row)));
}

function eventsCard({ last_day, service }) {
  return card(
    "Traffic",
    "In the last 24 hours",
    facts([
      ["Requests", count(last_day.requests)],
      ["Events", count(last_day.events)],
      ["Dead letters and refusals", count(last_day.rejected_events)],
      ["Consumer lag, now", service.kafka ? plural(service.lag_records, "record") : "No Kafka"],
    ]),
  );
}

function planCard({ plan, lines: orderLines, items, users }) {
  const settings = Object.entries(plan.settings).map(([name, value]) => `${name}=${value}`);
  const element = card(
    "Plan and data",
    null,
    facts([
      ["Method", [plan.method, ...settings].join(" ")],
      ["Budget", `${amount(plan.cpu_seconds)} CPU-s per ${plan.per}`],
      plan.fee !== null && ["Fee", `${money(plan.fee)} per ${plan.per}`],
      plan.price_per_cpu_hour !== null && ["Price", `${money(plan.price_per_cpu_hour)} per CPU-hour`],
      ["Request limit", plan.requests_per_second === null ? "None" : `${amount(plan.requests_per_second)} a second`],
      ["Rows stored", count(orderLines + items) + (plan.max_rows === null ? "" : ` of ${count(plan.max_rows)}`)],
      ["Users", count(users)],
      ["Items", count(items)],
    ]),
  );
  element.classList.add("strip");
  return element;
}
