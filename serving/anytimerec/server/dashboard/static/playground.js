// Try a shop's queries by hand. They go to the same endpoints as the shop's own.

import { call, latest } from "./api.js";
import { card, choice, empty, fill, h, meter, notice } from "./dom.js";
import { amount, money, plural } from "./format.js";
import { heading } from "./tenant.js";

const TYPING_PAUSE_MS = 150;

// Each query makes its request from the chosen user and items, or says what it still needs.
const QUERIES = {
  recommend: {
    label: "Recommend",
    request: (user_id, item_ids) =>
      (user_id || item_ids.length) && { user_id, item_ids: item_ids.length ? item_ids : undefined },
    needs: "Choose a user, some items for a basket, or both.",
  },
  "similar-items": {
    label: "Similar",
    request: (_, item_ids) => item_ids.length && { item_id: item_ids.at(-1) },
    needs: "Choose an item.",
  },
  "bought-together": {
    label: "Bought together",
    request: (_, item_ids) => item_ids.length && { item_ids },
    needs: "Choose one item or more.",
  },
  "buy-again": { label: "Buy again", request: (user_id) => user_id && { user_id }, needs: "Choose a user." },
  bestsellers: { label: "Bestsellers", request: () => ({}) },
};

const title = (item) => h("bdi", item.title || item.item_id);

function details(item) {
  const parts = [item.title && item.item_id, ...item.categories.slice(0, 2), item.price !== null && money(item.price)];
  const shown = [...parts, plural(item.popularity, "buyer"), !item.available && "unavailable"].filter(Boolean);
  return h(
    "small.details",
    shown.map((part) => h("bdi", part)),
  );
}

export function playgroundPage(tenant) {
  const [found, chips, answer, sent] = [h(".found"), h(".chips"), h(""), h("")];
  const basket = new Map();
  let [user, rpc] = [undefined, "recommend"];
  const failIn = (element) => (error) => fill(element, notice("bad", "That did not work.", error.message));

  const search = latest((text) => call("dashboard/search", { tenant, text }), showFound, failIn(found));
  const ask = latest(query, (parts) => fill(answer, parts), failIn(answer));

  function showFound({ items, users }) {
    const option = (act, ...text) => h("button.option", { onclick: () => choose(act) }, text);
    fill(
      found,
      users.length && [
        h("h3", "Users"),
        h(
          ".chips",
          users.map((id) => option(() => (user = id), h("bdi", id))),
        ),
      ],
      items.length && [
        h("h3", "Items"),
        items.map((item) => option(() => basket.set(item.item_id, item), title(item), details(item))),
      ],
      !users.length && !items.length && empty("Nothing found", "Search by an item's title or id, or by a user's id."),
    );
  }

  function choose(act) {
    act();
    const chip = (kind, text, drop) =>
      h("button.chip", { title: "Remove", onclick: () => choose(drop) }, h("small", kind), text);
    fill(
      chips,
      user && chip("User", h("bdi", user), () => (user = undefined)),
      [...basket].map(([id, item]) => chip("Item", title(item), () => basket.delete(id))),
    );
    ask();
  }

  async function query() {
    const fields = QUERIES[rpc].request(user, [...basket.keys()]);
    const request = { tenant, ...fields, explain: true };
    fill(sent, fields && h("code.request", `POST /v1/${rpc} ${JSON.stringify(request, null, 1)}`));
    if (!fields) return empty("Nothing to ask yet", QUERIES[rpc].needs);

    const { items: ranked = [], model_version } = await call(`v1/${rpc}`, request);
    if (!ranked.length) return empty("The list is empty", "The shop has nothing to offer for this query.");
    const item_ids = [...new Set(ranked.flatMap(({ item_id, because = [] }) => [item_id, ...because]))];
    const { items } = await call("dashboard/items", { tenant, item_ids });
    const catalogue = new Map(items.map((item) => [item.item_id, item]));
    const best = Math.max(...ranked.map(({ score = 0 }) => score));
    return [
      h(
        "ol.results",
        ranked.map((entry) => result(entry, catalogue, best)),
      ),
      h("p.note", model_version ? `From model version ${model_version}` : "No model has been published yet"),
    ];
  }

  let typing;
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_PAUSE_MS, target.value.trim());
  };
  const box = h("input", {
    type: "search",
    placeholder: "Title or id",
    ariaLabel: "Search items and users",
    maxLength: 256,
    oninput,
  });
  const labels = Object.fromEntries(Object.entries(QUERIES).map(([path, { label }]) => [path, label]));
  const results = card("Recommendations", null, chips, answer, sent);
  results.firstChild.append(choice("Query", labels, rpc, (chosen) => choose(() => (rpc = chosen))));
  results.classList.add("double");

  search("");
  ask();
  const grid = h(".grid.playground", card("Find a user or an item", null, box, found), results);
  return { element: h(".page", heading(tenant, "Playground"), grid) };
}

function result({ item_id, score = 0, source, because = [] }, catalogue, best) {
  const item = catalogue.get(item_id);
  const reasons = because.map((id, n) => [n && ", ", title(catalogue.get(id))]);
  return h(
    "li",
    h("", h("strong", title(item)), details(item), reasons.length && h("p.because", "Because of ", reasons)),
    source === "fallback"
      ? h("span.badge.warn", { title: "A bestseller, listed because the model had no more to offer" }, "Fallback")
      : h(".budget", meter(score / best), h("span", amount(score))),
  );
}
