// Every change goes the same way: its dry run is shown, and only then is it applied.

import { call, mayHaveArrived, pages, unreachable } from "./api.js";
import { h, submitted } from "./dom.js";
import { address, count, plural, sentence, words } from "./format.js";
import { table } from "./list.js";
import { badge, button, id, line, loading, modal, muted, notice, problem, prose } from "./parts.js";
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

// addStale counts as skipped the chosen rows that the service no longer finds as they were shown.
function addStale(tally, chosen, detail) {
  const missing = tally.more || tally.unreachable.size ? 0 : chosen - tally.changed - tally.skipped;
  if (missing <= 0) return;
  tally.skipped += missing;
  tally.groups.set("stale", { action: "skip", count: missing, detail });
}

const groupsView = (tally) => h("ul", { class: "groups" }, [...tally.groups.values()].map((group) => h("li", null,
  h("strong", null, count(group.count)),
  badge(group.action, group.action === "skip" ? "warn" : "good"),
  h("span", null, words(group.reason), group.reason && group.detail && ": ", muted(prose(group.detail ?? ""))))));

function previewView(tally, noun) {
  const seen = tally.changed + tally.skipped;
  if (!seen) return notice("plain", "Nothing matches, so nothing would change.");
  const hasText = tally.sample.some((row) => row.text);
  return [
    groupsView(tally),
    tally.more && notice("warn", `These are the first ${plural(seen, noun)}. More match, and the change applies to them too.`),
    tally.sample.length > 0 && table([
      [hasText ? "Text" : "Id", (row) => (row.text ? line(row.text) : id(row.id)), "wide"],
      ["Account", (row) => row.channel && (row.account ? address(row) : row.channel), "mid"],
      ["To", (row) => id(row.to), "mid"],
      ["Action", (row) => row.action, "slim"],
    ], tally.sample),
    tally.sample.length === sampleRows && seen > sampleRows && h("p", { class: "muted" }, `and ${count(seen - sampleRows)} more`),
  ];
}

function failureText(error, tally, noun) {
  const before = tally.changed > 0 ? `${plural(tally.changed, noun)} had been changed by then.` : "";
  const after = mayHaveArrived(error) ? "The change may have been made all the same, in whole or in part. Actions lists it if so." : !before && "Nothing was changed.";
  return [sentence(error.message), before, after].filter(Boolean).join(" ");
}

// change opens the dialog of an op.
//   title, explain  say what it is; verb labels the button, and done(what, request) reports the result
//   noun            is [one, many], for its rows
//   request         names the rows; options(request, set) shows fields that add to it
//   chosen          is how many rows the operator chose, if ids doesn't tell; stale says what became of those that no longer match
//   danger          marks what can't be undone
//   timeless        is for an op whose rows have no time
export function change({ op, title, explain, verb, done, noun, request, options, danger, timeless, chosen = request.ids?.length ?? 0,
  stale = "changed or gone since this page showed it, so left alone" }) {
  const stop = new AbortController();
  let applying = null; // the tally of the change under way
  let outcome = null; // the view of an earlier try that needs the operator's attention

  const preview = load(stop.signal, async (signal) => {
    // Rows that come to match after the preview were not seen by the operator, so they are left out.
    if (!chosen && !timeless && !request.until) request = { ...request, until: (await call("GET", "info", { signal })).time };
    const tally = newTally();
    for await (const page of pages(op, { ...request, dry_run: true }, signal)) {
      addPage(tally, page);
      if (tally.changed + tally.skipped >= mostPreviewed) break;
    }
    addStale(tally, chosen, stale);
    return tally;
  });

  async function apply(previewed) {
    const tally = newTally();
    [applying, outcome] = [tally, null];
    draw();
    try {
      // A page under way is not aborted, since what it did must be reported.
      for await (const page of pages(op, request)) {
        addPage(tally, page);
        draw();
        if (stop.signal.aborted) break;
      }
      if (tally.unreachable.size) throw new Error(unreachable([...tally.unreachable]));
      addStale(tally, chosen || previewed.changed + previewed.skipped, stale);
      report(tally, previewed);
    } catch (error) {
      const text = failureText(error, tally, noun);
      outcome = notice("bad", prose(text));
      if (stop.signal.aborted) toast(text);
    }
    applying = null;
    changed();
  }

  // report closes the dialog, unless less was changed than its preview promised.
  function report(tally, previewed) {
    const result = tally.changed ? done(plural(tally.changed, noun), request) : "Nothing was changed.";
    if (!stop.signal.aborted && (tally.changed < previewed.changed || !tally.changed)) {
      outcome = [notice("warn", `${result} The rows changed after the preview.`), groupsView(tally)];
      return;
    }
    toast(result + (tally.skipped ? ` Skipped ${count(tally.skipped)}.` : "") + (tally.more ? " Stopped before the rest." : ""));
    if (!stop.signal.aborted) showDialog(null);
  }

  function set(fields) {
    request = { ...request, ...fields };
    if (!("rate" in fields)) preview.refresh();
  }

  const close = () => showDialog(null);
  showDialog(() => {
    const tally = !preview.loading && !preview.error && preview.value;
    const ready = tally && (tally.changed > 0 || tally.more) && canChange() && !applying;
    return modal("dialog", title, close, h("form", { onsubmit: submitted(() => ready && apply(tally)) },
      h("div", { class: "body" },
        h("p", null, prose(explain)),
        options && h("fieldset", { class: "options", disabled: Boolean(applying) }, options(request, set)),
        h("div", { class: "outcome" }, outcome),
        outcome ? h("h3", null, "What is left to change") : h("h3", null, "Preview ", muted(applying ? "" : "· nothing has changed yet")),
        preview.error && problem(preview.error, preview.refresh),
        tally?.unreachable?.size > 0 && notice("warn", unreachable([...tally.unreachable])),
        h("div", { class: "preview" }, tally ? previewView(tally, noun) : !preview.error && loading("Running the dry run…"))),
      h("footer", null,
        h("span", { class: "muted", role: "status" },
          applying ? `${plural(applying.changed, noun)} so far. Keep this tab open.` : !canChange() && "Applying this needs the operator token."),
        h("div", { class: "tools" },
          button(applying ? "Stop" : outcome ? "Close" : "Back", close),
          h("button", { class: danger ? "danger solid" : "primary", disabled: !ready },
            tally?.changed && !timeless ? `${verb} ${tally.more ? "all matches" : plural(tally.changed, noun)}` : verb)))));
  }, () => stop.abort());
}
