import { change } from "../change.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL, statusTab } from "../filters.js";
import { address } from "../format.js";
import { list } from "../list.js";
import { action, empty, header, id, line, muted, tabs, when } from "../parts.js";
import { app } from "../state.js";

const noun = ["sender", "senders"];

// asShown names a pairing with the status that its row showed, so that one which a colleague has dealt with is left alone.
const asShown = (p) => ({
  chosen: 1, request: { channel: p.channel, account: p.account, sender: p.sender_id, status: [p.status], ids: p.code && [p.code] },
  stale: p.status === "approved" ? "this approval has already been revoked" : "this request is no longer pending: a colleague has approved or refused it, or it has expired",
});

const approve = (p) => change({
  op: "pairing.approve", title: "Approve the pairing", verb: "Approve", noun, ...asShown(p),
  explain: "The sender may write to this account from now on. Compare the code with the one that they gave you: names can be made up.",
  done: (what) => `Approved ${what}.`,
});

const revoke = (p, verb) => change({
  op: "pairing.revoke", title: verb + " the pairing", verb, noun, ...asShown(p), danger: true,
  explain: "The sender's messages are dropped, also those that wait for an answer, and their next one asks for a new pairing.",
  done: (what) => `Removed the pairing of ${what}.`,
});

export function pairingsPage(signal) {
  const request = filterFromURL();
  const approved = request.status?.includes("approved");
  const pairings = list(signal, {
    op: "pairing.list", request, keyOf: (p) => `${p.status} ${address(p)} ${p.sender_id}`,
    columns: [
      ["Name", (p) => (p.sender_name ? line(p.sender_name) : muted("no name")), "wide"],
      ["Sender", (p) => id(p.sender_id), "mid"],
      ["Account", address, "mid"],
      !approved && ["Code", (p) => id(p.code) || muted("none sent"), "mid"],
      approved ? ["Approved", (p) => when(p.created_at), "time"] : ["Expires", (p) => when(p.expires_at), "time"],
      ["", (p) => (p.status !== "approved" ? [action("Approve…", () => approve(p), "primary"), action("Refuse…", () => revoke(p, "Refuse"))]
        : action("Revoke…", () => revoke(p, "Revoke"), "danger")), "do two"],
    ],
    nothing: approved ? empty("Nobody has been approved", "Senders in `dm.allow_from` need no approval, and are not listed here.")
      : empty("No requests", "A stranger who writes to an account with `dm.policy: pairing` gets a code, and waits here for an hour."),
  });
  return () => [
    header("Pairings", "Strangers who ask to write to an account."),
    tabs("Status", [statusTab("Pending", [], app.health.value?.pendingPairings), statusTab("Approved", ["approved"])]),
    filterBar("search", "sender", "account"),
    pairings(),
  ];
}
