// A table of an op's rows, one page at a time, so that its cost doesn't depend on how many there are.

import { op, unreachable } from "./api.js";
import { h } from "./dom.js";
import { narrowed, withoutFilters } from "./filters.js";
import { count } from "./format.js";
import { button, empty, icon, loading, notice, problem } from "./parts.js";
import { draw, go, here, load } from "./state.js";

const pageRows = 50;
// A search for something rare gets empty pages. After so many milliseconds, with
// some rows or with none, it shows what it has, and the operator decides whether it goes on.
const patience = { some: 1000, none: 20000 };

async function readPage(name, request, cursor, signal) {
  const page = { rows: [], next: cursor, unreachable: new Set() };
  const began = performance.now();
  do {
    const answer = await op(name, { ...request, cursor: page.next, limit: pageRows - page.rows.length }, signal);
    page.rows.push(...answer.rows);
    page.next = answer.next;
    answer.unreachable?.forEach((partition) => page.unreachable.add(partition));
  } while (page.next && page.rows.length < pageRows && performance.now() - began < patience[page.rows.length ? "some" : "none"]);
  return page;
}

// table's columns are each [heading, cell of a row, class]. On a phone a row becomes a block.
export function table(columns, rows, rowProps = () => null) {
  return h("table", null,
    h("thead", null, h("tr", null, columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
    h("tbody", null, rows.map((row) => h("tr", rowProps(row), columns.map(([heading, cell, kind]) =>
      h("td", { class: kind, "data-label": typeof heading === "string" && heading }, cell(row)))))));
}

// list loads the rows of options.op for options.request, and returns its view. Of the other options:
//   keyOf     gives a row's id
//   opens     makes each row open the page's drawer
//   actions   makes rows selectable; it gets the request that names the selection, and its rows unless it is all matches
//   nothing   is shown when there are no rows and no filter
//   every     is as for load()
export function list(signal, options) {
  const { request, keyOf, actions } = options;
  const cursors = [undefined];
  const selected = new Set();
  let allMatches = false;

  const resource = load(signal, async (signal) => {
    const page = await readPage(options.op, request, cursors.at(-1), signal);
    const present = new Set(page.rows.map(keyOf));
    for (const key of selected) if (!present.has(key)) selected.delete(key);
    allMatches &&= selected.size > 0;
    return page;
  }, (page) => selected.size === 0 && options.every?.(page));

  function choose(rows, on) {
    rows.forEach((row) => (on ? selected.add(keyOf(row)) : selected.delete(keyOf(row))));
    allMatches = false;
    draw();
  }

  function turn(move) {
    move();
    selected.clear();
    resource.value = undefined;
    resource.refresh();
  }

  function selectionBar({ rows, next }) {
    const { newest_first, ...filter } = request;
    const chosen = rows.filter((row) => selected.has(keyOf(row)));
    const more = !allMatches && chosen.length === rows.length && Boolean(next || cursors.length > 1);
    return h("div", { class: "selection", role: "group", "aria-label": "Selection" },
      h("strong", null, allMatches ? "All matches selected" : `${count(chosen.length)} selected`),
      more && button("Select all matches", () => { allMatches = true; draw(); }, { class: "quiet" }),
      h("div", { class: "tools" }, allMatches ? actions(filter) : actions({ ids: [...selected] }, chosen),
        button("Clear", () => choose(rows, false), { class: "quiet" })));
  }

  function body({ rows, next }) {
    if (!rows.length && next) return empty("Nothing yet", "The rows searched so far hold no match. A channel, an account or a time makes the search quicker.");
    if (!rows.length && cursors.length > 1) return empty("No more rows", "This is the end of the list.");
    if (!rows.length && narrowed()) return empty("Nothing matches", "Ids must match exactly.", h("a", { class: "button", href: withoutFilters() }, "Clear the filters"));
    if (!rows.length) return options.nothing;

    const box = (label, some, props) => h("input", { type: "checkbox", "aria-label": label, onchange: (event) => choose(some, event.target.checked), ...props });
    const all = selected.size === rows.length;
    const url = (row) => here({ open: keyOf(row) });
    const columns = [
      actions && [box("Select this page", rows, { checked: all, indeterminate: selected.size > 0 && !all }),
        (row) => box("Select " + keyOf(row), [row], { checked: selected.has(keyOf(row)) }), "pick"],
      ...options.columns,
      options.opens && [h("span", { class: "unseen" }, "Details"), (row) => h("a", { href: url(row), "aria-label": "Open " + keyOf(row) }, icon("next")), "open"],
    ];
    return table(columns.filter(Boolean), rows, (row) => ({
      key: keyOf(row), class: `${options.opens ? "opens" : ""} ${selected.has(keyOf(row)) ? "selected" : ""}`,
      onclick: options.opens && ((event) => event.target.closest("a, button, .pick") || String(getSelection()) || go(url(row))),
    }));
  }

  return () => {
    const page = resource.value;
    return h("section", { class: "card list", "aria-busy": String(resource.loading) },
      resource.error && problem(resource.error, resource.refresh),
      page?.unreachable.size > 0 && notice("warn", unreachable([...page.unreachable])),
      page ? body(page) : !resource.error && loading(narrowed() ? "Searching…" : undefined),
      page && selected.size > 0 && selectionBar(page),
      h("footer", null,
        h("span", { class: "muted" }, page?.rows.length > 0 && `Page ${cursors.length} · ${count(page.rows.length)} shown`),
        h("div", { class: "tools" },
          button(icon("refresh"), resource.refresh, { class: "quiet", "aria-label": "Refresh", title: "Refresh" }),
          button("Previous", () => turn(() => cursors.pop()), { disabled: cursors.length === 1 }),
          button(page?.next && page.rows.length < pageRows ? "Search further" : "Next", () => turn(() => cursors.push(page.next)), { disabled: !page?.next }))));
  };
}
