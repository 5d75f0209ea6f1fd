import { change } from "../change.js";
import { h } from "../dom.js";
import { filterBar, filterFromURL, statusTab } from "../filters.js";
import { address } from "../format.js";
import { list } from "../list.js";
import { action, empty, header, id, muted, tabs, when } from "../parts.js";
import { app } from "../state.js";

const noun = ["sender", "senders"];
const whose = (p) => ({ channel: p.channel, account: p.account, sender: p.sender_id });

const approve = (p) => change({
  op: "pairing.approve", title: "Approve the pairing", verb: "Approve", noun, request: { ids: [p.code], ...whose(p) },
  explain: "The sender may write to this account from now on. Compare the code with the one that they gave you: names can be made up.",
  done: (what) => `Approved ${what}.`,
});

const revoke = (p, verb) => change({
  op: "pairing.revoke", title: verb + " the pairing", verb, noun, request: whose(p), danger: true,
  explain: "The sender's messages are dropped, and their next one asks for a new pairing.",
  done: (what) => `Removed the pairing of ${what}.`,
});

export function pairingsPage(signal) {
  const request = filterFromURL();
  const approved = request.status?.includes("approved");
  const pairings = list(signal, {
    op: "pairing.list", request, keyOf: (p) => `${p.status} ${address(p)} ${p.sender_id}`, every: () => !approved && 5000,
    columns: [
      ["Name", (p) => (p.sender_name ? h("bdi", null, p.sender_name) : muted("no name")), "wide"],
      ["Sender", (p) => id(p.sender_id), "mid"],
      ["Account", address, "mid"],
      !approved && ["Code", (p) => id(p.code), "mid"],
      approved ? ["Approved", (p) => when(p.created_at), "slim"] : ["Expires", (p) => when(p.expires_at), "slim"],
      ["", (p) => (p.code ? [action("Approve…", () => approve(p), "primary"), action("Refuse…", () => revoke(p, "Refuse"))]
        : action("Revoke…", () => revoke(p, "Revoke"), "danger")), "do two"],
    ],
    nothing: approved ? empty("Nobody has been approved", "Senders in `dm.allow_from` need no approval, and are not listed here.")
      : empty("No requests", "A stranger who writes to an account with `dm.policy: pairing` gets a code, and waits here for an hour."),
  });
  return () => [
    header("Pairings", "Strangers who ask to write to an account."),
    tabs("Status", [statusTab("Pending", [], app.health.value?.pendingPairings), statusTab("Approved", ["approved"])]),
    filterBar("sender", "channel", "account"),
    pairings(),
  ];
}
