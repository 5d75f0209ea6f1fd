// Every change goes the same way: its dry run is shown, and only then is it applied.

import { call, pages, unreachable } from "./api.js";
import { h, submitted } from "./dom.js";
import { address, count, plural, sentence, words } from "./format.js";
import { table } from "./list.js";
import { badge, button, id, loading, modal, muted, notice, problem } from "./parts.js";
import { canChange, changed, draw, load, showDialog, toast } from "./state.js";

// A preview stops counting here, so that it is quick however many rows match.
const mostPreviewed = 5000;
const sampleRows = 8;

const newTally = () => ({ changed: 0, skipped: 0, groups: new Map(), sample: [], unreachable: new Set(), more: false });

function addPage(tally, page) {
  for (const row of page.rows) {
    tally[row.action === "skip" ? "skipped" : "changed"]++;
    const key = JSON.stringify([row.action, row.reason]);
    const group = tally.groups.get(key) ?? { ...row, count: 0 };
    tally.groups.set(key, { ...group, count: group.count + 1, detail: group.detail === row.detail ? row.detail : undefined });
    if (tally.sample.length < sampleRows) tally.sample.push(row);
  }
  page.unreachable?.forEach((partition) => tally.unreachable.add(partition));
  tally.more = Boolean(page.next);
}

function previewView(tally, noun) {
  const seen = tally.changed + tally.skipped;
  if (!seen) return notice("plain", "Nothing matches, so nothing would change.");
  return [
    h("ul", { class: "groups" }, [...tally.groups.values()].map((group) => h("li", null,
      h("strong", null, count(group.count)), badge(group.action, group.action === "skip" ? "warn" : "good"),
      h("span", null, words(group.reason), group.reason && group.detail && ": ", muted(group.detail))))),
    tally.more && notice("warn", `These are the first ${plural(seen, noun)}. More match, and the change applies to them too.`),
    table([
      ["Id", (row) => id(row.id), "wide"],
      ["Account", (row) => row.channel && (row.account ? address(row) : row.channel), "mid"],
      ["To", (row) => id(row.to), "mid"],
      ["Action", (row) => row.action, "slim"],
    ], tally.sample),
    seen > tally.sample.length && h("p", { class: "muted" }, `and ${count(seen - tally.sample.length)} more`),
  ];
}

// change opens the dialog of an op.
//   title, explain  say what it is; verb labels the button, and done(what) reports the result
//   noun            is [one, many], for its rows
//   request         names the rows; options(request, set) shows fields that add to it
//   danger          marks what can't be undone
//   timeless        is for an op whose rows have no time
export function change({ op, title, explain, verb, done, noun, request, options, danger, timeless }) {
  const stop = new AbortController();
  let applying = null;
  let failure = null;

  const preview = load(stop.signal, async (signal) => {
    // Rows that come to match after the preview were not seen by the operator, so they are left out.
    if (!request.ids && !timeless) request = { until: (await call("GET", "info", { signal })).time, ...request };
    const tally = newTally();
    for await (const page of pages(op, { ...request, dry_run: true }, signal)) {
      addPage(tally, page);
      if (tally.changed + tally.skipped >= mostPreviewed) break;
    }
    return tally;
  });

  function close() {
    stop.abort();
    showDialog(null);
  }

  async function apply() {
    const tally = (applying = newTally());
    failure = null;
    draw();
    try {
      // A page under way is not aborted, since what it did must be reported.
      for await (const page of pages(op, request)) {
        addPage(tally, page);
        draw();
        if (stop.signal.aborted) break;
      }
      if (tally.unreachable.size) throw new Error(unreachable([...tally.unreachable]));
      toast(done(plural(tally.changed, noun)) + (tally.skipped ? ` Skipped ${count(tally.skipped)}.` : "") + (tally.more ? " Stopped before the rest." : ""));
      if (!stop.signal.aborted) close();
    } catch (error) {
      failure = new Error(`${sentence(error.message)} At least ${plural(tally.changed, noun)} had been changed by then.`);
      if (stop.signal.aborted) toast(failure.message);
    }
    applying = null;
    changed();
  }

  function set(fields) {
    request = { ...request, ...fields };
    if (!("rate" in fields)) preview.refresh();
  }

  showDialog(() => {
    const tally = !preview.loading && !preview.error && preview.value;
    const ready = tally && (tally.changed > 0 || tally.more) && canChange() && !applying;
    return modal("dialog", title, close, h("form", { onsubmit: submitted(() => ready && apply()) },
      h("div", { class: "body" },
        h("p", null, explain),
        options && h("fieldset", { class: "options", disabled: Boolean(applying) }, options(request, set)),
        failure && problem(failure),
        h("h3", null, "Preview ", muted(applying ? "" : "· nothing has changed yet")),
        preview.error && problem(preview.error, preview.refresh),
        tally?.unreachable?.size > 0 && notice("warn", unreachable([...tally.unreachable])),
        h("div", { class: "preview" }, tally ? previewView(tally, noun) : !preview.error && loading("Running the dry run…"))),
      h("footer", null,
        h("span", { class: "muted", role: "status" },
          applying ? `${plural(applying.changed, noun)} so far. Keep this tab open.` : !canChange() && "Applying this needs the operator token."),
        h("div", { class: "tools" },
          button(applying ? "Stop" : "Back", close),
          h("button", { class: danger ? "danger solid" : "primary", disabled: !ready },
            tally?.changed && !timeless ? `${verb} ${tally.more ? "all matches" : plural(tally.changed, noun)}` : verb)))));
  });
}
