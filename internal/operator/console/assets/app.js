// The shell: signing in, navigation, and the page that the URL names.

import { call, signals } from "./api.js";
import { h, render, submitted } from "./dom.js";
import { short } from "./format.js";
import { needPerson, readHealth, total } from "./health.js";
import { listenToKeys, showKeys } from "./keys.js";
import { actionsPage } from "./pages/actions.js";
import { messagesPage } from "./pages/messages.js";
import { outboxPage } from "./pages/outbox.js";
import { overviewPage } from "./pages/overview.js";
import { pairingsPage } from "./pages/pairings.js";
import { quarantinePage } from "./pages/quarantine.js";
import { sessionsPage } from "./pages/sessions.js";
import { tryPage } from "./pages/try.js";
import { badge, button, field, icon, loading, notice, problem, prose, select } from "./parts.js";
import { app, changed, draw, go, here, href, load, pageName, params, toast } from "./state.js";

// start(signal) loads a page until signal aborts, and returns its view. waiting counts what needs a person there.
const pages = [
  { path: "", title: "Overview", key: "v", start: overviewPage },
  { path: "messages", title: "Messages", key: "m", start: messagesPage },
  { path: "outbox", title: "Outbox", key: "o", start: outboxPage, waiting: (health) => total(health, needPerson) },
  { path: "pairings", title: "Pairings", key: "p", start: pairingsPage, waiting: (health) => health.pendingPairings },
  { path: "sessions", title: "Sessions", key: "s", start: sessionsPage },
  { path: "quarantine", title: "Quarantine", key: "q", start: quarantinePage, waiting: (health) => health.failedEvents },
  { path: "actions", title: "Actions", key: "a", start: actionsPage },
  { path: "try", title: "Try a policy", key: "t", start: tryPage },
];

let signedIn = new AbortController(); // aborts on signing out
let current = null;
let gate = { state: "loading" }; // what is shown until there is app.info

function leave(next) {
  signedIn.abort();
  current?.stop.abort();
  [app.info, app.dialog, current, gate] = [null, null, null, next];
  draw();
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
  app.health = load(signedIn.signal, readHealth, () => 2000);
  app.route();
}

// A page starts again when its filters change, but not when its drawer does.
app.route = () => {
  const url = here({ open: null });
  if (app.info && url !== current?.url) {
    const page = pages.find(({ path }) => path === pageName());
    const moved = current !== null;
    current?.stop.abort();
    current = { url, page, moved, stop: new AbortController() };
    current.view = page.start(current.stop.signal);
    document.title = page.title + " · chatweir";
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

function navigation() {
  const health = app.health.value;
  return h("nav", { class: "pages", "aria-label": "Pages" }, pages.map((page) => {
    const waiting = health && page.waiting?.(health);
    return h("a", { href: href(page.path), "aria-current": page === current.page && "page" },
      icon(page.path || "overview"), page.title, waiting > 0 && h("span", { class: "count", title: "Waiting for a person" }, short(waiting)));
  }));
}

function settings() {
  const signOut = () => call("POST", "sign-out").then(() => location.reload(), (error) => toast(error.message));
  const theme = { "aria-label": "Theme", value: document.documentElement.dataset.theme, onchange: (event) => setTheme(event.target.value) };
  return h("div", { class: "settings" },
    app.info.role !== "operator" && badge("read-only", "warn"),
    select(theme, [["system", "System theme"], ["light", "Light"], ["dark", "Dark"]]),
    button("Keyboard", () => showKeys(pages), { class: "quiet desk" }),
    button("Sign out", signOut, { class: "quiet" }),
    h("p", { class: "muted desk", title: `Node ${app.info.node}, version ${app.info.version}` }, app.info.namespace, " · ", app.info.version));
}

// arrive does for a new page what a browser would do on loading it.
function arrive(main) {
  scrollTo(0, 0);
  if (current.moved) main.focus({ preventScroll: true });
}

app.paint = () => render(document.getElementById("app"), !current ? gateView() : [
  button("Skip to the content", () => document.querySelector("main").focus(), { class: "skip" }),
  h("aside", null, brand(), navigation(), settings()),
  h("main", { key: current.page.path, tabindex: -1, mounted: arrive },
    app.health.error && notice("bad", `${app.health.error.message} What you see may be old; the console keeps trying.`),
    current.view()),
  app.dialog?.(),
]);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='./']");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    if (link.href === location.href) changed();
    else go(link.href);
  }
});
addEventListener("popstate", app.route);
signals.addEventListener("unauthorized", (event) => app.info && leave({ state: "sign-in", why: event.detail }));
listenToKeys(pages);
draw();
enter();
