// The frame: signing in, the list of tenants at the side, and the page that the address names.

import { call, hasKey, poll, useKey } from "./api.js";
import { fill, h, notice, tone } from "./dom.js";
import { count } from "./format.js";
import { playgroundPage } from "./playground.js";
import { tenantPage } from "./tenant.js";
import { tenantsPage } from "./tenants.js";

const REFRESH_MS = 15_000;
const MOST_LINKS = 50;

const session = new AbortController();
const [links, trouble, content] = [h("nav.links", { ariaLabel: "Tenants" }), h(""), h("")];
const filter = h("input", {
  type: "search",
  placeholder: "Find a tenant",
  ariaLabel: "Find a tenant",
  oninput: showLinks,
});
let everyone, page, visit;

const brand = () => h("a.brand", { href: "#/" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "anytimerec");

/** The address is "#/", "#/NAME" or "#/NAME/playground". A tenant's own key has no page of all tenants. */
function address() {
  const [, name, tab] = location.hash.split("/");
  return { name: name || (everyone.operator ? "" : everyone.tenants[0].name), tab };
}

function showLinks() {
  const { name: current } = address();
  const link = (name, ...children) =>
    h("a", { href: `#/${name}`, ariaCurrent: name === current ? "page" : null }, children);
  const found = everyone.tenants.filter(({ name }) => name.toLowerCase().includes(filter.value.trim().toLowerCase()));
  if (links.contains(document.activeElement) && links.dataset.current === current) return;
  links.dataset.current = current;
  fill(
    links,
    everyone.operator && link("", h("span", "All tenants"), h("small", count(everyone.tenants.length))),
    found.slice(0, MOST_LINKS).map((tenant) => link(tenant.name, h(`i.dot.${tone(tenant)}`), h("span", tenant.name))),
    found.length > MOST_LINKS && h("p", `and ${count(found.length - MOST_LINKS)} more`),
  );
}

function showPage() {
  visit?.abort();
  visit = new AbortController();
  const { name, tab } = address();
  const signal = AbortSignal.any([visit.signal, session.signal]);
  page = !name ? tenantsPage() : tab === "playground" ? playgroundPage(name) : tenantPage(name, signal);
  page.update?.(everyone);
  document.title = `${name || "Tenants"} · anytimerec`;
  fill(content, page.element);
  showLinks();
  scrollTo(0, 0);
}

function showFrame() {
  const leave = hasKey()
    ? h("button", { onclick: () => useKey() }, "Sign out")
    : h("span", "Open on loopback, no keys");
  const side = h("aside", brand(), everyone.operator && filter, links, h("footer", leave));
  fill(document.body, h(".frame", side, h("main", trouble, content)));
  addEventListener("hashchange", showPage, { signal: session.signal });
  showPage();
}

function showSignIn() {
  session.abort();
  const key = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    useKey(key.value.trim());
  };
  const form = h(
    "form.card.sign-in",
    { onsubmit },
    brand(),
    h("h1", "Sign in"),
    h("p.note", "An operator's key shows every tenant. A tenant's key shows its own shop."),
    hasKey() && notice("bad", "That key was refused.", "It may have been revoked."),
    h("label", "API key", key),
    h("button.primary", "Sign in"),
    h("p.note", "Make one with ", h("code", "anytimerec key create --operator")),
  );
  fill(document.body, form);
  key.focus();
}

async function refresh() {
  try {
    const first = !everyone;
    everyone = await call("dashboard/tenants");
    fill(trouble);
    if (first) return showFrame();
    page.update?.(everyone);
    showLinks();
  } catch (error) {
    if (session.signal.aborted) return;
    if (error.status === 403) return showSignIn();
    fill(trouble, notice("bad", "Not up to date.", error.message));
    if (!everyone) fill(document.body, h("main", trouble));
  }
}

addEventListener("keyneeded", showSignIn, { once: true });
poll(refresh, REFRESH_MS, session.signal);
