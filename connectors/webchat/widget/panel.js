// The launcher, the panel and its reply box. They live in a shadow tree, apart from the page's styles.

const isPage = script.hasAttribute("data-page");
const touch = matchMedia("(pointer: coarse)");
const narrow = matchMedia("(max-width: 480px)");
// Within so many pixels of its end, the list follows new messages.
const nearEnd = 60;

// inkOn returns the colour of text that can be read on a background.
function inkOn(color) {
  const digits = color.length === 4 ? color.replace(/\w/g, "$&$&") : color;
  const [red, green, blue] = digits.match(/\w\w/g).map((pair) => (parseInt(pair, 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.19 ? "#10161c" : "#fff";
}

// replyBox returns the form, and a function that attaches a file to the next message.
function replyBox(current, sent, notify) {
  let uploads = [];
  const attached = element("ul", { class: "attached" });
  const input = element("textarea", { rows: 1, dir: "auto", placeholder: words.placeholder, "aria-label": words.placeholder, enterkeyhint: "send" });
  const picker = element("input", { type: "file", multiple: true, hidden: true });
  const send = iconButton("send", words.send, submit);
  const ready = () => (input.value.trim() || uploads.length) && uploads.every(({ file }) => file);

  function refresh() {
    input.style.height = "auto";
    if (input.scrollHeight) input.style.height = input.scrollHeight + "px";
    input.dir = input.value ? "auto" : "";
    send.setAttribute("aria-disabled", !ready());
  }

  function setUploads(next) {
    uploads = next;
    fill(attached, uploads.map((upload) => element("li", null,
      element("bdi", null, upload.name), element("small", null, upload.file ? sizeText(upload.file.size) : words.uploading),
      iconButton("close", `${words.remove}: ${upload.name}`, () => drop(upload)))));
    refresh();
  }

  function drop(upload) {
    upload.stop.abort();
    setUploads(uploads.filter((other) => other !== upload));
  }

  async function attach(file) {
    if (file.size > settings.maxFile) return notify(words.too_large);
    if (uploads.length >= settings.maxFiles) return notify(words.slow_down);
    const upload = { name: file.name, stop: new AbortController() };
    setUploads([...uploads, upload]);
    try {
      upload.file = await current().upload(file, upload.stop.signal);
      setUploads(uploads);
    } catch (error) {
      if (!upload.stop.signal.aborted) notify({ 413: words.too_large, 429: words.slow_down }[error.status] ?? words.upload_failed);
      drop(upload);
    }
  }

  function submit() {
    if (!ready()) return;
    if (input.value.length > settings.maxText) return notify(words.too_long);
    current().say({ text: input.value.trim(), files: uploads.map(({ file }) => file) });
    current().draft = input.value = "";
    setUploads([]);
    input.focus();
    sent();
  }

  input.addEventListener("input", () => {
    current().draft = input.value;
    refresh();
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return; // 229: a key that ends an IME's word
    event.preventDefault();
    submit();
  });
  input.addEventListener("beforeinput", (event) => event.inputType === "insertLineBreak" && !input.value && event.preventDefault());
  input.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return; // cells of a spreadsheet come with a picture of them
    event.preventDefault();
    [...files].forEach(attach);
  });
  picker.addEventListener("change", () => {
    [...picker.files].forEach(attach);
    picker.value = "";
  });

  function restore() {
    input.value = current().draft;
    setUploads([]);
  }
  const node = element("div", { class: "reply" }, attached, element("div", { class: "entry" }, picker, iconButton("attach", words.attach, () => picker.click()), input, send));
  return { node, input, attach, restore, refresh };
}

function mount() {
  let conversation, open, notice, noticeTimer, announceTimer;
  let following = true;
  let lastTop = 0;

  const list = messageList();
  const typing = element("div", { class: "typing", role: "img", "aria-label": words.typing }, [1, 2, 3].map(() => element("i")));
  const content = element("div", { class: "content" }, list.node, typing);
  // The log is not live: a streamed answer would be read out anew at each change. The announcer reads it once it has settled.
  const scroller = element("div", { class: "scroller", role: "log", "aria-live": "off", "aria-label": settings.title, tabindex: 0 }, content);
  const announcer = element("div", { class: "unseen", "aria-live": "polite" });
  const banner = element("p", { class: "banner", role: "status", dir: "auto" });
  const latest = iconButton("down", words.latest, toEnd);
  const box = replyBox(() => conversation, toEnd, notify);
  const count = element("span", { class: "count" });
  const launcher = element("button", { type: "button", class: "launcher", onclick: () => setOpen(!open, true) }, icon("chat"), icon("down"), count);
  const panel = element("section", { class: "panel", role: isPage ? "main" : "dialog", "aria-label": settings.title, tabindex: -1 },
    element("header", null, element("span", { class: "mark" }, icon("chat")), element(isPage ? "h1" : "h2", { dir: "auto" }, settings.title),
      !isPage && iconButton("close", words.close, () => setOpen(false, true))),
    element("div", { class: "history" }, scroller, latest), banner, box.node);
  const root = element("div", { class: isPage ? "root page" : "root", lang: settings.language, "data-theme": script.dataset.theme }, panel, !isPage && launcher, announcer);

  function toEnd() {
    following = true;
    scroller.scrollTop = scroller.scrollHeight;
    draw();
  }

  function notify(text) {
    notice = text;
    clearTimeout(noticeTimer);
    if (text) noticeTimer = setTimeout(() => notify(null), 6000);
    draw();
  }

  function announce() {
    const fresh = [...conversation.messages.values()].filter((message) => message.live && message.kind === "replied" && !message.deleted);
    fresh.forEach((message) => (message.live = false));
    if (fresh.length) fill(announcer, fresh.map(({ author, text, files }) => element("div", null, `${author || settings.title}: `, markdown(text || files?.[0]?.name || ""))));
  }

  function draw() {
    if (open) list.update(conversation);
    if (open && following && !document.hidden) conversation.markSeen();
    const unread = conversation.unread.length;
    const label = open ? words.close : words.open + (unread ? `, ${unread} ${words.unread}` : "");
    const trouble = notice ?? (conversation.identity || settings.anonymous ? words[conversation.trouble] : words.signed_out) ?? "";
    if (banner.textContent !== trouble) banner.textContent = trouble;
    count.textContent = !open && unread ? Math.min(unread, 99) : "";
    launcher.setAttribute("aria-label", label);
    launcher.setAttribute("aria-expanded", Boolean(open));
    [typing.hidden, latest.hidden, panel.hidden] = [!conversation.typing, following, !open];
    latest.classList.toggle("fresh", unread > 0);
    if (isPage) document.title = (unread ? `(${unread}) ` : "") + settings.title;
    clearTimeout(announceTimer);
    announceTimer = setTimeout(announce, 1500);
  }

  function setOpen(next, byVisitor) {
    open = next;
    if (!isPage) rememberOpen(open);
    if (open && (conversation.identity || settings.anonymous)) conversation.start(true);
    draw();
    if (open) {
      toEnd();
      box.refresh();
    }
    if (byVisitor) (!open ? launcher : touch.matches ? panel : box.input).focus();
  }

  // identify switches to the conversation of one of the site's users, or with no identity to the anonymous one.
  function identify(identity) {
    if (identity && conversation?.owner === subjectOf(identity)) return conversation.renew(identity);
    conversation?.stop();
    conversation = new Conversation(identity || null, draw, notify);
    box.restore();
    if (!open && conversation.worthWatching) conversation.start(false);
    setOpen(open);
  }

  // Only a move upwards ends the following. A picture that has just loaded also puts the end out of view.
  scroller.addEventListener("scroll", () => {
    const before = following;
    following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < nearEnd || (following && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
    if (following !== before) draw();
  });
  const sizes = new ResizeObserver(() => following && (scroller.scrollTop = scroller.scrollHeight));
  [scroller, content].forEach((one) => sizes.observe(one));

  panel.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !isPage) setOpen(false, true);
    // On a phone the panel covers the page, so the focus must not go behind it.
    if (event.key === "Tab" && narrow.matches && !isPage) {
      const stops = [...panel.querySelectorAll("button, textarea")].filter((one) => one.offsetParent);
      const [from, to] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
      if (event.target !== from) return;
      event.preventDefault();
      to.focus();
    }
  });
  // The page's own shortcuts must not see what is typed here.
  for (const type of ["keydown", "keyup", "keypress"]) panel.addEventListener(type, (event) => event.stopPropagation());
  for (const type of ["dragover", "drop"]) {
    panel.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") [...event.dataTransfer.files].forEach(box.attach);
    });
  }
  document.addEventListener("visibilitychange", draw);

  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`${settings.styles}.root { --accent: ${settings.color}; --on-accent: ${inkOn(settings.color)}; }`);
  const host = element("chatweir-chat");
  host.attachShadow({ mode: "open" }).append(root);
  host.shadowRoot.adoptedStyleSheets = [sheet];
  if (settings.language) root.dir = /^(ar|ckb|dv|fa|he|ps|ur|yi)\b/i.test(settings.language) ? "rtl" : "ltr";
  document.body.append(host);

  // The full page takes an identity from its address, and removes it from there.
  const inAddress = isPage && new URLSearchParams(location.hash.slice(1)).get("identity");
  if (inAddress) {
    history.replaceState(null, "", location.pathname);
    history.replaceState({ identity: inAddress }, "");
  }
  open = isPage || (wasOpen() && !narrow.matches);
  identify((isPage && history.state?.identity) || script.dataset.identity);
  if (isPage && !touch.matches) box.input.focus();
  window.chatweir = { open: () => setOpen(true, true), close: () => setOpen(false), identify };
  dispatchEvent(new Event("chatweir:ready"));
}

// The panel stays open from one page of a site to the next, within a tab.
function rememberOpen(open) {
  try {
    sessionStorage.setItem("chatweir open " + base.pathname, open ? "1" : "");
  } catch {
    // A browser that allows no storage starts each page with the panel closed.
  }
}

function wasOpen() {
  try {
    return Boolean(sessionStorage.getItem("chatweir open " + base.pathname));
  } catch {
    return false;
  }
}

if (location.origin !== base.origin && !(settings.origins && new RegExp(settings.origins).test(location.origin))) {
  console.warn(`chatweir: this site may not embed the chat. Add ${location.origin} to the account's origins.`);
} else if (document.body) {
  mount();
} else {
  document.addEventListener("DOMContentLoaded", mount);
}
