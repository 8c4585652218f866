// The operator's page: every tenant in one table.

import { card, choice, empty, figure, fill, h, meter, notice, stateBadge, table } from "./dom.js";
import { amount, compact, count, plural, seconds, sum } from "./format.js";

const PAGE_ROWS = 25;

export const budgetSpent = ({ plan, remaining_cpu_seconds }) => seconds(plan.cpu_seconds - remaining_cpu_seconds);
const budgetShare = ({ plan, remaining_cpu_seconds }) => 1 - (remaining_cpu_seconds / plan.cpu_seconds || 0);
export const budgetMeter = (tenant) => meter(budgetShare(tenant), budgetShare(tenant) > 0.9 ? "warn" : "accent");
export const pendingItems = (tenant) => sum(Object.values(tenant.pending_items));

export const builderNotice = (service) =>
  !service.builders && notice("warn", "No builder is running.", "Models keep serving, but learn nothing new.");

const needsAttention = ({ state }) => state === "failed" || state === "budget too small";
const FILTERS = { all: () => true, working: ({ state }) => state !== "idle", attention: needsAttention };

const numbers = (title, key, kind = ".number.wide") => ({ title, key, kind, cell: (tenant) => count(key(tenant)) });
const COLUMNS = [
  { title: "Tenant", key: (t) => t.name, cell: (t) => h("a.name", { href: `#/${t.name}` }, t.name) },
  { title: "Build", key: (t) => t.state, cell: stateBadge },
  { title: "Method", key: (t) => t.plan.method, cell: (t) => t.plan.method, kind: ".wide" },
  { title: "Budget spent", key: budgetShare, cell: budgetCell, kind: ".roomy" },
  numbers("Order lines", (t) => t.lines),
  numbers("Items", (t) => t.items),
  numbers("Pending", pendingItems),
  { ...numbers("Model", (t) => t.model_version), cell: (t) => (t.model_version ? `v${t.model_version}` : "–") },
];

function budgetCell(tenant) {
  const { cpu_seconds, per } = tenant.plan;
  const words = `${budgetSpent(tenant)} of ${amount(cpu_seconds)} CPU-s this ${per}`;
  return h(".budget", budgetMeter(tenant), h("small", words));
}

function summary({ tenants, service }) {
  const total = (name) => compact(sum(tenants.map((tenant) => tenant[name])));
  const served = tenants.filter((tenant) => tenant.model_version).length;
  const [working, troubled] = [FILTERS.working, needsAttention].map((passes) => tenants.filter(passes).length);
  return [
    figure("Tenants", count(tenants.length), `${count(served)} with a model`),
    figure("Order lines", total("lines"), `${total("users")} users, ${total("items")} items`),
    figure("With work to do", count(working), troubled ? `${count(troubled)} cannot build` : "None is stuck"),
    service.kafka
      ? figure("Consumer lag", count(service.lag_records), plural(service.dead_letters, "dead letter"))
      : figure("Consumer lag", "–", "Kafka is not in use"),
  ];
}

export function tenantsPage() {
  const [notices, figures, listing] = [h(""), h(".figures"), h("")];
  const view = { text: "", filter: "all", column: COLUMNS[0], descending: false, first: 0 };
  let tenants = [];

  function change(changes) {
    Object.assign(view, { first: 0 }, changes);
    showTable();
  }

  function sortable(column) {
    const chosen = column === view.column;
    const descending = chosen ? !view.descending : COLUMNS.indexOf(column) > 2;
    const title = h("button", { name: column.title, onclick: () => change({ column, descending }) }, column.title);
    return { ...column, title, ariaSort: chosen ? (view.descending ? "descending" : "ascending") : null };
  }

  function showTable() {
    const [{ key }, sign] = [view.column, view.descending ? -1 : 1];
    const found = tenants
      .filter((tenant) => tenant.name.toLowerCase().includes(view.text))
      .filter(FILTERS[view.filter]);
    found.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
    if (!found.length) return fill(listing, empty("No tenant matches", "Try another name, or another filter."));
    if (view.first >= found.length) view.first = 0;

    const rows = found.slice(view.first, view.first + PAGE_ROWS);
    const turn = (name, first) =>
      h("button", { name, disabled: first < 0 || first >= found.length, onclick: () => change({ first }) }, name);
    const place = h(
      "span.note",
      `${count(view.first + 1)}–${count(view.first + rows.length)} of ${count(found.length)}`,
    );
    const pager = h(
      "footer.pager",
      place,
      turn("Previous", view.first - PAGE_ROWS),
      turn("Next", view.first + PAGE_ROWS),
    );
    const focused = document.activeElement?.name;
    fill(listing, table(COLUMNS.map(sortable), rows), found.length > PAGE_ROWS && pager);
    [...listing.querySelectorAll("button")].find(({ name }) => name === focused)?.focus({ preventScroll: true });
  }

  const oninput = ({ target }) => change({ text: target.value.trim().toLowerCase() });
  const shops = card("All tenants", "Budgets follow the calendar, in UTC", listing);
  shops.firstChild.append(
    h("input", { type: "search", placeholder: "Filter by name", ariaLabel: "Filter by name", oninput }),
    choice("Show", { all: "All", working: "With work", attention: "Stuck" }, "all", (filter) => change({ filter })),
  );

  return {
    element: h(".page", h("header.title", h("h1", "Tenants")), notices, figures, shops),
    update(everyone) {
      const lost = everyone.service.lost_records;
      const loss =
        lost && notice("bad", `${plural(lost, "record")} lost.`, "Kafka deleted them before they were read.");
      fill(notices, builderNotice(everyone.service), loss);
      fill(figures, summary(everyone));
      tenants = everyone.tenants;
      showTable();
    },
  };
}
