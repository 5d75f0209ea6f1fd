// The shell: signing in, navigation, and the page that the URL names.

import { call, signals } from "./api.js";
import { h, render, submitted } from "./dom.js";
import { forgetOffers } from "./filters.js";
import { short } from "./format.js";
import { needPerson, readHealth, total } from "./health.js";
import { listenToKeys, showKeys } from "./keys.js";
import { actionsPage } from "./pages/actions.js";
import { inboxPage } from "./pages/inbox.js";
import { messagesPage } from "./pages/messages.js";
import { outboxPage } from "./pages/outbox.js";
import { forgetAll, resume } from "./pages/outgoing.js";
import { overviewPage } from "./pages/overview.js";
import { pairingsPage } from "./pages/pairings.js";
import { quarantinePage } from "./pages/quarantine.js";
import { sessionsPage } from "./pages/sessions.js";
import { tryPage } from "./pages/try.js";
import { badge, button, field, icon, loading, notice, problem, prose, select } from "./parts.js";
import { app, changed, draw, go, here, href, isPerson, load, pageName, params, showDialog, toast } from "./state.js";

// start(signal) loads a page until signal aborts, and returns its view. waiting counts what needs a person there.
// A page starts again when its filters change, unless it followsURL by itself.
const allPages = [
  { path: "", title: "Overview", key: "v", start: overviewPage },
  { path: "inbox", title: "Inbox", key: "i", start: inboxPage, followsURL: true },
  { path: "messages", title: "Messages", key: "m", start: messagesPage },
  { path: "outbox", title: "Outbox", key: "o", start: outboxPage, waiting: (health) => total(health, needPerson) },
  { path: "pairings", title: "Pairings", key: "p", start: pairingsPage, waiting: (health) => health.pendingPairings },
  { path: "sessions", title: "Sessions", key: "s", start: sessionsPage },
  { path: "quarantine", title: "Quarantine", key: "q", start: quarantinePage, waiting: (health) => health.failedEvents },
  { path: "actions", title: "Actions", key: "a", start: actionsPage },
  { path: "try", title: "Try a policy", key: "t", start: tryPage },
];

const pages = () => (!app.info ? [] : allPages.filter(({ path }) => !isPerson() || path === "inbox"));

let signedIn = new AbortController(); // aborts on signing out
let current = null;
let gate = { state: "loading" }; // what is shown until there is app.info

function leave(next) {
  signedIn.abort();
  current?.stop.abort();
  [app.info, current, gate] = [null, null, next];
  showDialog(null);
}

const signedOut = {
  expired: "You were signed out, because a sign-in lasts 12 hours.",
  token_changed: "You were signed out, because the token that you used was changed or removed.",
  link: "That link has been used, has expired, or belongs to another token. `chatweir console` prints a new one.",
};

async function enter() {
  const staleLink = params().has("link");
  if (staleLink) history.replaceState(null, "", here({ link: null }));
  try {
    app.info = await call("GET", "info");
  } catch (error) {
    return leave(error.status === 401 ? { state: "sign-in", why: staleLink ? "link" : error.reason } : { state: "failed", error });
  }
  app.skew = Date.parse(app.info.time) - Date.now();
  signedIn = new AbortController();
  app.health = isPerson() ? {} : load(signedIn.signal, readHealth, () => 2000);
  app.inbox = load(signedIn.signal, (signal) => call("GET", "inbox", { signal }), () => 2000, { whileHidden: true });
  load(signedIn.signal, async (signal) => (app.info = await call("GET", "info", { signal })), () => 15000); // a reload changes it
  resume();
  app.route();
}

app.route = () => {
  if (!app.info) return;
  const page = pages().find(({ path }) => path === pageName());
  if (!page) return go(href(pages()[0].path), { replace: true });
  const url = page.followsURL ? page.path : here({ open: null });
  if (url !== current?.url) {
    const moved = current !== null;
    current?.stop.abort();
    showDialog(null);
    forgetOffers();
    current = { url, page, moved, stop: new AbortController() };
    current.view = page.start(current.stop.signal);
  }
  draw();
};

const brand = () => h("a", { class: "brand", href: href("") }, h("img", { src: "assets/icon.svg", alt: "" }), "chatweir");

function gateView() {
  if (gate.state === "loading") return loading();
  const signIn = ({ token }) => call("POST", "sign-in", { body: { token } }).then(enter, (error) => leave({ state: "sign-in", error }));
  return h("main", { key: "gate", class: "gate" }, h("form", { class: "card", onsubmit: submitted(signIn) },
    brand(),
    gate.error && problem(gate.error, gate.state === "failed" && enter),
    gate.state === "sign-in" && [
      h("h1", null, "Sign in"),
      gate.why && notice("warn", prose(signedOut[gate.why])),
      h("p", { class: "muted" }, prose("Enter your token. On the machine that runs the service, `chatweir console` prints a link that signs you in.")),
      field("Token", h("input", { name: "token", type: "password", required: true, autocomplete: "current-password", mounted: (input) => input.focus() })),
      h("button", { class: "primary" }, "Sign in"),
    ]));
}

function setTheme(theme) {
  localStorage.setItem("theme", theme);
  document.documentElement.dataset.theme = theme;
}

function setDirection(direction) {
  localStorage.setItem("dir", direction);
  document.documentElement.dir = direction;
}

const unread = () => app.inbox.value?.unread ?? 0;

function navigation() {
  const health = app.health.value;
  return h("nav", { class: "pages", "aria-label": "Pages" }, pages().map((page) => {
    const waiting = page.path === "inbox" ? unread() : health && page.waiting?.(health);
    return h("a", { href: href(page.path), "aria-current": page === current.page && "page" },
      icon(page.path || "overview"), page.title, waiting > 0 && h("span", { class: "count", title: "Waiting for a person" }, short(waiting)));
  }));
}

function settings() {
  const signOut = () => call("POST", "sign-out").then(forgetAll).then(() => location.reload(), (error) => toast(error.message));
  const theme = { "aria-label": "Theme", value: document.documentElement.dataset.theme, onchange: (event) => setTheme(event.target.value) };
  return h("div", { class: "settings" },
    app.info.role === "read_only" && badge("read-only", "warn"),
    isPerson() && h("p", { class: "me desk" }, icon("person"), h("bdi", null, app.info.name)),
    select(theme, [["system", "System theme"], ["light", "Light"], ["dark", "Dark"]]),
    select({ class: "desk", "aria-label": "Direction", value: document.documentElement.dir, onchange: (event) => setDirection(event.target.value) },
      [["ltr", "Left to right"], ["rtl", "Right to left"]]),
    button("Keyboard", () => showKeys(pages()), { class: "quiet desk" }),
    button("Sign out", signOut, { class: "quiet" }),
    h("p", { class: "muted desk", title: `Node ${app.info.node}, version ${app.info.version}` }, app.info.namespace, " · ", app.info.version));
}

// arrive does for a new page what a browser would do on loading it.
function arrive(main) {
  scrollTo(0, 0);
  if (current.moved && !main.contains(document.activeElement)) main.focus({ preventScroll: true });
}

const shell = () => [
  button("Skip to the content", () => document.querySelector("main").focus(), { class: "skip" }),
  h("aside", null, brand(), navigation(), settings()),
  h("main", { key: current.page.path, tabindex: -1, mounted: arrive },
    app.inbox.error && notice("bad", `${app.inbox.error.message} What you see may be old; the console keeps trying.`),
    current.view()),
  app.dialog?.(),
];

app.paint = () => {
  render(document.getElementById("app"), current ? shell() : gateView());
  const title = current ? `${unread() > 0 ? `(${short(unread())}) ` : ""}${current.page.title} · chatweir` : "chatweir";
  if (document.title !== title) document.title = title;
};

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='./']");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    if (link.href === location.href) changed();
    else go(link.href);
  }
});
addEventListener("popstate", () => {
  showDialog(null);
  app.route();
});
signals.addEventListener("unauthorized", (event) => app.info && leave({ state: "sign-in", why: event.detail }));
listenToKeys(pages);
draw();
enter();
