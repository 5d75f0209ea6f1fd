import { h } from "../dom.js";
import { filterBar, filterFromURL } from "../filters.js";
import { count } from "../format.js";
import { list } from "../list.js";
import { empty, header, id, muted, when } from "../parts.js";

function subject({ ids = [], filter = {} }) {
  const parts = [...ids, ...Object.entries(filter).map(([name, value]) => `${name}=${value}`)];
  return parts.length ? id(parts.join("  ")) : muted("everything");
}

export function actionsPage(signal) {
  const actions = list(signal, {
    op: "actions.list", request: { ...filterFromURL(), newest_first: true }, keyOf: (a) => a.id,
    columns: [
      ["Op", (a) => h("strong", null, a.op), "mid lead"],
      ["Applied to", subject, "wide"],
      ["By", (a) => h("bdi", null, a.actor), "mid"],
      ["Changed", (a) => count(a.changed), "slim number"],
      ["When", (a) => when(a.time), "slim number"],
    ],
    nothing: empty("No actions yet", "Each change that an operator makes, here or with the `chatweir` command, is recorded in the log and listed here."),
  });
  return () => [header("Actions", "The record of what operators have changed."), filterBar("since"), actions()];
}
