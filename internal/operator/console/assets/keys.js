// Keyboard shortcuts. All that they do can also be reached with Tab.

import { h } from "./dom.js";
import { modal } from "./parts.js";
import { changed, go, href, showDialog } from "./state.js";

function moveRow(by) {
  const conversations = [...document.querySelectorAll(".conversations a")];
  if (conversations.length) {
    const next = conversations[conversations.findIndex((link) => link.hasAttribute("aria-current")) + by];
    next?.focus();
    next?.click();
    return;
  }
  const rows = [...document.querySelectorAll(".list tbody tr")];
  const row = rows[rows.indexOf(document.activeElement.closest("tr")) + by] ?? document.activeElement.closest("tr") ?? rows[0];
  (row?.querySelector(".open a") ?? row?.querySelector("a, button, input"))?.focus();
}

function focusSearch() {
  document.querySelector(".filters")?.setAttribute("open", "");
  document.querySelector(".filters input, .finder input, .composer input")?.focus();
}

export function showKeys(pages) {
  const keys = [
    ["/", "Search"], ["r", "Refresh"], ["j", "Next row"], ["k", "Previous row"], ["x", "Select the row"], ["Enter", "Open the row"], ["Esc", "Close"],
    ["c", "Write a reply"], ["t", "Take over"], ["h", "Hand back"],
    ...pages.map((page) => ["g " + page.key, page.title]),
  ];
  showDialog(() => modal("dialog", "Keyboard", () => showDialog(null), h("dl", { class: "body keys" }, keys.map(([key, meaning]) =>
    h("div", null, h("dt", null, key.split(" ").map((one) => h("kbd", null, one))), h("dd", null, meaning))))));
}

// listenToKeys takes a function that returns the pages which the signed-in role may open.
export function listenToKeys(pages) {
  const single = {
    "/": focusSearch,
    "?": () => showKeys(pages()),
    r: changed,
    c: () => document.querySelector(".reply textarea")?.focus(),
    t: () => document.querySelector(".take-over")?.click(),
    h: () => document.querySelector(".hand-back")?.click(),
    j: () => moveRow(1),
    k: () => moveRow(-1),
    x: () => document.activeElement.closest("tr")?.querySelector(".pick input")?.click(),
  };
  let previous;
  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const page = previous === "g" && pages().find(({ key }) => key === event.key);
    const act = page ? () => go(href(page.path)) : single[event.key];
    previous = event.key;
    if (act) {
      event.preventDefault();
      act();
    }
  });
}
