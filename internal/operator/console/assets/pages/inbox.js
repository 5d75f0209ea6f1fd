// The inbox: conversations by latest activity, beside the open one.

import { op, unreachable } from "../api.js";
import { h } from "../dom.js";
import { address, count, date, minute, moment, sameDay, short } from "../format.js";
import { button, empty, icon, line, loading, muted, notice, problem, tabs } from "../parts.js";
import { app, draw, go, here, load, myName, now, params } from "../state.js";
import { avatar, nameOf } from "./entries.js";
import { hasDraft } from "./outgoing.js";
import { stateBadge, thread } from "./thread.js";

const pageRows = 50;
const mostRows = 500;
const searchDelay = 250;
// A search through many sessions shows what it has found after so many milliseconds.
const patience = 5000;

const views = {
  waiting: {
    label: "Needs a person", filter: () => ({ state: ["needs_human"] }),
    nothing: ["Nobody is waiting", "A conversation is listed here when its agent asks for a person."],
  },
  mine: {
    label: "Mine", filter: () => ({ assignee: myName() }),
    nothing: ["Nothing is assigned to you", "Take a conversation over, or have a colleague assign you one."],
  },
  all: {
    label: "All", filter: () => ({}),
    nothing: ["No conversations yet", "One starts with the first message that reaches an agent."],
  },
};

const viewName = () => (Object.hasOwn(views, params().get("view")) ? params().get("view") : "all");

async function readSessions(request, wanted, signal) {
  const found = { rows: [], more: false, unreachable: [] };
  const began = performance.now();
  let cursor;
  do {
    const page = await op("sessions.list", { ...request, newest_first: true, limit: wanted - found.rows.length, cursor }, signal);
    found.rows.push(...page.rows);
    found.unreachable.push(...(page.unreachable ?? []));
    cursor = page.next;
  } while (cursor && found.rows.length < wanted && performance.now() - began < patience);
  // A session that gets a message between two pages is on both.
  return { ...found, rows: [...new Map(found.rows.map((session) => [session.session_key, session])).values()], more: Boolean(cursor) };
}

function conversationView(session, open) {
  const key = session.session_key;
  const time = session.last_message_at ?? session.updated_at;
  const unread = key !== open && session.unread > 0;
  const fromOurSide = { agent: "bot", human: "person", system: "outbox" }[session.preview_author];
  return h("li", { key }, h("a", { href: here({ open: key }), class: unread && "unread", "aria-current": key === open && "true" },
    avatar(session),
    h("strong", null, line(nameOf(session))),
    h("time", { datetime: time, title: moment(time) }, sameDay(time, now()) ? minute(time) : date(time)),
    h("p", { class: "last" },
      key !== open && hasDraft(key) ? h("em", null, "Draft") : fromOurSide && icon(fromOurSide),
      session.preview ? line(session.preview) : muted("No text")),
    unread && h("span", { class: "count solid", "aria-label": `${count(session.unread)} unread` }, short(session.unread)),
    h("p", { class: "tags" },
      session.state !== "active" && stateBadge(session),
      session.state !== "paused" && session.assignee && h("bdi", { class: "badge plain" }, session.assignee),
      session.channel && muted(address(session)))));
}

// conversations loads the list for the URL's view and search, and returns its view.
function conversations(signal) {
  const [view, search] = [views[viewName()], params().get("search")];
  let wanted = pageRows;
  const resource = load(signal, (signal) => readSessions({ ...view.filter(), search: search || undefined }, wanted, signal), () => 1500);
  const showMore = () => {
    wanted += pageRows;
    resource.refresh();
  };
  return (open) => {
    const found = resource.value;
    const nothing = () => (search ? empty("Nothing matches", found.more ? "The most recent conversations hold no match." : "Try a part of a name, or other words.") : empty(...view.nothing));
    return h("div", { key: viewName(), class: "scroller" },
      resource.error && !app.inbox.error && problem(resource.error, resource.refresh),
      found?.unreachable.length > 0 && notice("warn", unreachable([...new Set(found.unreachable)])),
      !found ? !resource.error && loading(search ? "Searching…" : undefined)
        : found.rows.length ? h("ol", { class: "conversations", "aria-label": "Conversations" }, found.rows.map((session) => conversationView(session, open))) : nothing(),
      found?.more && found.rows.length >= wanted &&
        (wanted < mostRows ? button("Show more", showMore, { class: "more" }) : h("p", { class: "more muted" }, "Search to find older ones.")));
  };
}

// part restarts one half of the page when its key changes, and leaves the other half as it is.
function part(signal, start) {
  let current;
  signal.addEventListener("abort", () => current?.stop.abort());
  return (key) => {
    if (!current || key !== current.key) {
      current?.stop.abort();
      const stop = new AbortController();
      current = { key, stop, view: key && start(stop.signal, key) };
    }
    return current.view;
  };
}

export function inboxPage(signal) {
  const [listFor, threadFor] = [part(signal, conversations), part(signal, thread)];
  let typed = null; // what is in the search field and not yet in the URL
  let timer;
  signal.addEventListener("abort", () => clearTimeout(timer));

  function search() {
    clearTimeout(timer);
    if (typed === null) return;
    go(here({ search: typed.trim() }), { replace: params().has("search") });
    typed = null;
  }

  function type(event) {
    typed = event.target.value;
    clearTimeout(timer);
    timer = setTimeout(search, searchDelay);
    draw();
  }

  let shownSearch = "";
  return () => {
    const open = params().get("open");
    const inURL = params().get("search") ?? "";
    // The field keeps its own spaces, which the URL drops.
    shownSearch = typed ?? (shownSearch.trim() === inURL ? shownSearch : inURL);
    const counts = { waiting: app.inbox.value?.needs_human };
    return h("div", { class: open ? "inbox reading" : "inbox" },
      h("section", { class: "pane", "aria-label": "Inbox" },
        h("header", null,
          h("h1", null, "Inbox"),
          tabs("View", Object.entries(views).map(([name, { label }]) => [label, here({ view: name }), name === viewName(), counts[name] > 0 && short(counts[name])])),
          h("label", { class: "finder" }, icon("search"), h("input", {
            type: "search", name: "search", value: shownSearch, placeholder: "Search by name or text", "aria-label": "Search by name or text",
            dir: shownSearch ? "auto" : null, autocomplete: "off", oninput: type, onkeydown: (event) => event.key === "Enter" && search(),
          }))),
        listFor(viewName() + " " + inURL)(open)),
      threadFor(open)?.() ?? h("section", { class: "thread" }, empty("Choose a conversation", "Read along, or take over from the agent. `j` and `k` move through the list.")));
  };
}
