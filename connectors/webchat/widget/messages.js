// The list of messages. Each keeps its element, and is drawn again only when it has changed.

const locale = () => {
  try {
    return Intl.getCanonicalLocales(settings.language || document.documentElement.lang || [])[0];
  } catch {
    return undefined;
  }
};
const timeText = (time) => new Date(time).toLocaleTimeString(locale(), { hour: "numeric", minute: "2-digit" });
const dayText = (time) => new Date(time).toLocaleDateString(locale(), { weekday: "long", month: "long", day: "numeric" });

function sizeText(size = 0) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return new Intl.NumberFormat(locale(), { style: "unit", unit: ["byte", "kilobyte", "megabyte", "gigabyte"][power], unitDisplay: power ? "short" : "long", maximumFractionDigits: 1 }).format(size / 1000 ** power);
}

// A file's bytes get an address in the embedding page's origin. So they keep their type only if it can't run there.
const shownAs = ({ content_type: type = "" }) => (/^image\/(png|jpeg|gif|webp|avif)\b/.test(type) ? "img" : /^audio\/[\w.-]+(;|$)/.test(type) ? "audio" : null);
const mostShownBytes = 10e6;

function fileView(conversation, message, file) {
  const name = element("bdi", null, file.name || file.url || words.download);
  if (file.url) return element("div", { class: "file" }, icon("file"), link(file.url, name));
  const note = element("small", null, sizeText(file.size));
  const chip = [icon("file"), element("span", null, name, note)];
  if (!message.position) return element("div", { class: "file" }, chip);

  let address;
  async function fetchOnce() {
    try {
      const bytes = await conversation.download(message, file);
      address ??= URL.createObjectURL(new Blob([bytes], { type: shownAs(file) ? file.content_type : "application/octet-stream" }));
    } catch (error) {
      note.textContent = error.status === 404 ? words.file_gone : words.retry;
    }
  }
  async function save() {
    if (!address) await fetchOnce();
    if (address) element("a", { href: address, download: file.name ?? "" }).click();
  }

  const label = `${words.download}: ${name.textContent}`;
  const view = element("div", { class: "attachment" }, element("button", { type: "button", class: "file", "aria-label": label, onclick: save }, chip, icon("download")));
  if (shownAs(file) && file.size <= mostShownBytes) {
    const watcher = new IntersectionObserver(async (seen) => {
      if (!seen.some((one) => one.isIntersecting)) return;
      watcher.disconnect();
      await fetchOnce();
      if (!address) return;
      if (shownAs(file) === "audio") view.prepend(element("audio", { src: address, controls: true, "aria-label": name.textContent }));
      else element("img", { src: address, alt: name.textContent, onload: ({ target }) => fill(view, element("button", { type: "button", class: "picture", "aria-label": label, onclick: save }, target)) });
    });
    watcher.observe(view);
  }
  return view;
}

// messageView returns an element, and a function that brings it up to date with its message and a note under it.
function messageView(conversation, first) {
  const theirs = first.kind === "replied";
  const bubble = element("div", { class: "bubble", dir: theirs ? null : "auto" });
  const [choices, reactions, meta] = ["choices", "reactions", "meta"].map((name) => element("div", { class: name }));
  const node = element("li", { class: theirs ? "message theirs" : "message mine" },
    element("span", { class: first.author ? "author" : "unseen", dir: "auto" }, first.author || (theirs ? settings.title : words.you)),
    first.files?.map((file) => fileView(conversation, first, file)), bubble, reactions, choices, meta);

  const drawn = new Map();
  const redraw = (part, value, content) => {
    if (drawn.get(part) !== JSON.stringify(value)) fill(part, content());
    drawn.set(part, JSON.stringify(value));
  };

  function update(message, note) {
    const choose = (button) => {
      if (message.chosen) return;
      message.chosen = button.token;
      conversation.say({ token: button.token });
    };
    const again = () => {
      conversation.discard(message);
      conversation.say({ text: message.text, files: message.files });
    };
    redraw(bubble, message.text, () => (theirs ? markdown(message.text ?? "") : message.text));
    redraw(reactions, message.reactions, () => message.reactions?.map((emoji) => element("span", null, emoji)));
    redraw(choices, message.buttons, () => message.buttons?.map((button) =>
      element("button", { type: "button", class: ["primary", "danger"].includes(button.style) && button.style, dir: "auto", onclick: () => choose(button) }, button.label)));
    message.buttons?.forEach(({ token }, i) => {
      choices.children[i].setAttribute("aria-disabled", Boolean(message.chosen));
      choices.children[i].classList.toggle("chosen", message.chosen === token);
    });
    redraw(meta, note, () => [note && element("span", null, note), message.refused && [
      element("button", { type: "button", onclick: again }, words.retry),
      element("button", { type: "button", onclick: () => conversation.discard(message) }, words.remove),
    ]]);
    node.classList.toggle("waiting", !message.position && !message.accepted);
    node.classList.toggle("refused", Boolean(message.refused));
  }
  return { node, update };
}

// Messages of one author within this time are shown as one group, with one time.
const groupTime = 3 * 60 * 1000;

function messageList() {
  const node = element("ol", { class: "messages" });
  let views = new Map();

  function update(conversation) {
    const outgoing = conversation.outgoing.filter(({ token }) => !token);
    const all = [...[...conversation.messages.values()].filter(({ deleted }) => !deleted), ...outgoing];
    const next = new Map();
    const use = (key, make) => next.set(key, views.get(key) ?? make()).get(key);

    if (words.greeting) use("greeting", () => messageView(conversation, { kind: "replied" })).update({ text: words.greeting, position: 1 }, "");
    all.forEach((message, i) => {
      const day = dayText(message.time);
      if (day !== dayText(all[i - 1]?.time ?? Date.now())) use("day " + day, () => ({ node: element("li", { class: "day" }, day) }));
      const after = all[i + 1];
      const grouped = after && (after.kind ?? "said") === (message.kind ?? "said") && after.author === message.author && new Date(after.time) - new Date(message.time) < groupTime;
      const sent = message.position || message.accepted;
      const state = message.refused ? words.not_sent : sent ? words.sent : conversation.trouble === "offline" ? words.waiting : words.sending;
      const note = !sent ? state : grouped ? "" : timeText(message.time) + (!after && message.kind !== "replied" ? " · " + state : "");
      const view = use(`${conversation.owner} ${message.position ?? ""} ${message.id ?? message.nonce}`, () => messageView(conversation, message));
      view.update(message, note);
      view.node.classList.toggle("grouped", Boolean(grouped));
    });

    for (const [key, view] of views) if (!next.has(key)) view.node.remove();
    views = next;
    [...views.values()].forEach((view, i) => node.children[i] === view.node || node.insertBefore(view.node, node.children[i] ?? null));
  }
  return { node, update };
}
