// What a delivery holds besides text and files.

import { h } from "../dom.js";
import { words } from "../format.js";
import { icon, muted } from "../parts.js";

const standing = { open: "Waiting for an answer", expired: "Closed without an answer" };

// questionView shows a question's choices and what became of it. With choose, an open question's choices are buttons.
export function questionView(buttons, question, choose) {
  if (!buttons?.length) return null;
  const choice = (one, i) => {
    const label = h("bdi", null, one.label || one.id);
    if (choose && question?.state === "open") return h("button", { type: "button", class: one.style, onclick: () => choose(one, i) }, label);
    const chosen = question?.state === "answered" && question.id === (one.id || one.label);
    return h("span", { class: chosen ? "choice chosen" : "choice" }, chosen && [icon("check"), h("span", { class: "unseen" }, "Chosen: ")], label);
  };
  return h("div", { class: "question" }, h("div", { class: "choices" }, buttons.map(choice)), standing[question?.state] && muted(standing[question.state]));
}

// omissions says what of a delivery the platform could not show.
export function omissions({ left_out: omitted }) {
  const one = ({ what, name, code }) => (name || (what === "media" ? "a file" : what)) + (code ? ` (${words(code)})` : "");
  return omitted?.length > 0 && `Sent without ${omitted.map(one).join(", ")}.`;
}
