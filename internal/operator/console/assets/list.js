// A table of an op's rows, one page at a time, so that its cost doesn't depend on how many there are.

import { op, unreachable } from "./api.js";
import { h } from "./dom.js";
import { filterProblem, narrowed, offer, withoutFilters } from "./filters.js";
import { count } from "./format.js";
import { button, empty, icon, loading, notice, problem } from "./parts.js";
import { draw, go, here, load } from "./state.js";

const pageRows = 50;
// While the operator works in a list, new rows are added to it and push none out, up to this many.
const mostRows = 250;
// A search for something rare gets empty pages. After so many milliseconds, with
// some rows or with none, it shows what it has, and the operator decides whether it goes on.
const patience = { some: 1000, none: 20000 };

async function readPage(name, request, cursor, size, signal) {
  const page = { rows: [], next: cursor, unreachable: new Set() };
  const began = performance.now();
  do {
    const answer = await op(name, { ...request, cursor: page.next, limit: size - page.rows.length }, signal);
    page.rows.push(...answer.rows);
    page.next = answer.next;
    answer.unreachable?.forEach((partition) => page.unreachable.add(partition));
  } while (page.next && page.rows.length < size && performance.now() - began < patience[page.rows.length ? "some" : "none"]);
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
//   complete  adds to a page's rows what other ops know about them
export function list(signal, options) {
  const { request, keyOf, actions } = options;
  const cursors = [undefined];
  const selected = new Set();
  let allMatches = false;
  let element;

  const wrong = filterProblem();
  if (wrong) return () => h("section", { class: "card list" }, notice("warn", wrong, h("a", { class: "button", href: withoutFilters() }, "Clear the filters")));

  const atWork = () => selected.size > 0 || element?.getBoundingClientRect().top < 0 || element?.querySelector("tbody:focus-within, tbody:hover");

  // readAgain keeps the rows that the operator is working on in view. If too many are new for that, the list holds still.
  async function readAgain(signal) {
    const read = (size) => readPage(options.op, request, cursors.at(-1), size, signal);
    const shown = resource.value;
    const page = await read(pageRows);
    if (!shown || !page.next || !atWork()) return page;
    const known = new Set(shown.rows.map(keyOf));
    const size = shown.rows.length + page.rows.filter((row) => !known.has(keyOf(row))).length;
    if (size > mostRows || !page.rows.some((row) => known.has(keyOf(row)))) return { ...shown, held: shown.rows.length > 0 };
    return size > page.rows.length ? read(size) : page;
  }

  const resource = load(signal, async (signal) => {
    const page = await (element ? readAgain(signal) : readPage(options.op, request, undefined, pageRows, signal));
    await options.complete?.(page.rows, signal);
    for (const name of ["reason", "code"]) offer(name, page.rows.map((row) => row[name]));
    const present = new Set(page.rows.map(keyOf));
    for (const key of selected) if (!present.has(key)) selected.delete(key);
    allMatches &&= selected.size > 0;
    return page;
  }, () => 2000);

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
      h("div", { class: "tools" }, allMatches ? actions({ ...filter, all: true }) : actions({ ids: [...selected] }, chosen),
        button("Clear", () => choose(rows, false), { class: "quiet" })));
  }

  function body({ rows, next }) {
    if (!rows.length && next) return empty("Nothing yet", "The rows searched so far hold no match. A channel, an account or a time makes the search quicker.");
    if (!rows.length && cursors.length > 1) return empty("No more rows", "This is the end of the list.");
    if (!rows.length && narrowed()) return empty("Nothing matches", "Ids must match exactly. A name or a text may be a part.", h("a", { class: "button", href: withoutFilters() }, "Clear the filters"));
    if (!rows.length) return options.nothing;

    const box = (label, some, props) => h("input", { type: "checkbox", "aria-label": label, onchange: (event) => choose(some, event.target.checked), ...props });
    const all = allMatches || selected.size === rows.length;
    const url = (row) => here({ open: keyOf(row) });
    const columns = [
      actions && [box("Select this page", rows, { checked: all, indeterminate: selected.size > 0 && !all }),
        (row) => box("Select " + keyOf(row), [row], { checked: allMatches || selected.has(keyOf(row)) }), "pick"],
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
    return h("section", { key: "list " + JSON.stringify(request), class: "card list", mounted: (section) => (element = section) },
      resource.error && problem(resource.error, resource.refresh),
      page?.unreachable.size > 0 && notice("warn", unreachable([...page.unreachable])),
      page?.held && notice("info", "Newer rows are waiting, so that you keep your place.", button("Show them", () => turn(() => {}))),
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
