// The reply box of a thread.

import { call } from "../api.js";
import { h, submitted } from "../dom.js";
import { accountPath } from "../files.js";
import { bytes, sentence } from "../format.js";
import { button, icon, muted } from "../parts.js";
import { app, draw } from "../state.js";
import { draft, saveDraft, send } from "./outgoing.js";

const mostFiles = 10;
const touch = matchMedia("(pointer: coarse)");

// fit makes the box as tall as its text, up to the limit in the style sheet.
function fit(textarea) {
  textarea.rows = 1;
  const style = getComputedStyle(textarea);
  const padding = parseFloat(style.paddingTop) + parseFloat(style.paddingBottom);
  textarea.rows = Math.min(8, Math.max(1, Math.round((textarea.scrollHeight - padding) / parseFloat(style.lineHeight))));
}

// replyBox returns the box's view, and the properties that make an element take dropped files.
// session() returns the session as it is now, and sent() is called for each reply.
export function replyBox(key, session, sent) {
  let uploads = []; // files on their way to the store, and those that were refused
  let dragging = false;
  let textarea;

  const edit = (fields) => saveDraft(key, { ...draft(key), ...fields });
  const uploading = () => uploads.some(({ error }) => !error);

  function drop(upload) {
    upload.stop.abort();
    uploads = uploads.filter((one) => one !== upload);
    draw();
  }

  async function attach(file) {
    const upload = { name: file.name, stop: new AbortController() };
    const attached = draft(key).media.length + uploads.filter(({ error }) => !error).length;
    uploads = [...uploads, upload];
    draw();
    try {
      if (attached >= mostFiles) throw new Error(`a reply takes ${mostFiles} files at most`);
      if (file.size > app.info.file_limit) throw new Error(`it is larger than ${bytes(app.info.file_limit)}`);
      const media = await call("POST", `${accountPath(session())}&${new URLSearchParams({ name: file.name, to: session().to ?? "" })}`, { body: file, signal: upload.stop.signal });
      edit({ media: [...draft(key).media, media] });
      drop(upload);
    } catch (error) {
      upload.error = sentence(error.message);
      draw();
    }
  }

  // submit empties the draft before anything else happens, so that a second click finds nothing to send.
  function submit() {
    const { text, media } = draft(key);
    if ((!text.trim() && !media.length) || uploading()) return;
    send(key, { text: text.trim(), media }, session().state !== "paused");
    saveDraft(key, { text: "", media: [] });
    uploads = [];
    textarea.value = "";
    fit(textarea);
    textarea.focus();
    sent();
  }

  function onkeydown(event) {
    if (event.key === "Escape") textarea.blur();
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) { // 229: a key that ends an IME's word
      event.preventDefault();
      submit();
    }
  }

  // A spreadsheet puts a picture of its cells beside their text, and the text is what is meant.
  function onpaste(event) {
    const { files, types } = event.clipboardData;
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    [...files].forEach(attach);
  }

  const drag = (over) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") [...event.dataTransfer.files].forEach(attach);
    if (dragging !== over) draw();
    dragging = over;
  };

  const chip = (name, note, remove, kind = "") => h("li", { class: kind },
    icon("file"), h("bdi", null, name), muted(note), button(icon("close"), remove, { class: "quiet", "aria-label": "Remove " + name }));

  function view() {
    const { text, media } = draft(key);
    const choose = (event) => {
      [...event.target.files].forEach(attach);
      event.target.value = "";
    };
    const mounted = (element) => {
      textarea = element;
      queueMicrotask(() => fit(element)); // once the elements around it have their classes
      // Someone who walks through the list by keyboard keeps the focus there.
      if (!touch.matches && !document.activeElement.matches(":focus-visible")) element.focus();
    };
    return h("form", { class: dragging ? "reply dragging" : "reply", onsubmit: submitted(submit) },
      h("ul", { class: "attached", "aria-live": "polite" },
        media.map((file) => chip(file.name ?? "file", bytes(file.size ?? 0), () => edit({ media: media.filter((one) => one !== file) }))),
        uploads.map((upload) => chip(upload.name, upload.error ?? "Uploading…", () => drop(upload), upload.error && "bad"))),
      h("div", { class: "entry" },
        h("input", { type: "file", multiple: true, hidden: true, onchange: choose }),
        button(icon("attach"), (event) => event.currentTarget.previousSibling.click(), { class: "quiet", "aria-label": "Attach a file", title: "Attach a file, or paste or drop one" }),
        h("textarea", {
          name: "text", value: text, dir: text ? "auto" : null, placeholder: dragging ? "Drop to attach" : "Write a reply", "aria-label": "Reply", enterkeyhint: "send",
          mounted, onkeydown, onpaste,
          onbeforeinput: (event) => event.inputType === "insertLineBreak" && !event.target.value && event.preventDefault(),
          oninput: (event) => {
            edit({ text: event.target.value });
            fit(event.target);
          },
        }),
        h("button", { class: "primary", disabled: (!text.trim() && !media.length) || uploading() }, "Send")),
      h("p", { class: "hint muted" },
        h("span", null, session().state === "active" && "Sending takes over from the agent"),
        h("span", { class: "desk" }, "Enter sends, Shift+Enter starts a new line")));
  }

  return { view, dropTarget: { ondragover: drag(true), ondragleave: drag(false), ondrop: drag(false) } };
}
