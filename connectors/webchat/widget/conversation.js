// One visitor's conversation: its history, read by position from any node, and the messages that have yet to arrive.

const script = document.currentScript;
const base = new URL(".", script.src);

const randomHex = (bytes) => [...crypto.getRandomValues(new Uint8Array(bytes))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

// stored is the browser's storage for this chat. Where a browser allows none, it lasts as long as the page.
const stored = (() => {
  const prefix = `chatweir ${base.pathname} `;
  const unsaved = new Map();
  const attempt = (use, otherwise) => {
    try {
      return use(localStorage);
    } catch {
      return otherwise();
    }
  };
  return {
    get: (name) => unsaved.get(name) ?? attempt((storage) => JSON.parse(storage.getItem(prefix + name)), () => null),
    set(name, value) {
      unsaved.delete(name);
      attempt((storage) => (value ? storage.setItem(prefix + name, JSON.stringify(value)) : storage.removeItem(prefix + name)), () => value && unsaved.set(name, value));
    },
    names(start) {
      const saved = attempt((storage) => Object.keys(storage), () => []).filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
      return [...new Set([...saved, ...unsaved.keys()])].filter((name) => name.startsWith(start));
    },
  };
})();

// subjectOf returns whom a signed identity names, which only keeps two users of one browser apart. The service checks the signature.
function subjectOf(identity) {
  try {
    return "user " + JSON.stringify(JSON.parse(atob(identity.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).sub);
  } catch {
    return "user";
  }
}

const pingEvery = 25000;
const answerTime = 15000;
// History is also read this often, in case a signal was lost, and more often while there is no socket or a reply is expected.
const readEvery = { idle: 60000, eager: 3000 };
// A message that the service has taken is shown from here until the history has it, or for this long.
const showAcceptedFor = 10 * 60 * 1000;

class Conversation {
  // messages holds what was said, by id and in order.
  messages = new Map();
  typing = false;
  // trouble is the name of the words that say why the chat doesn't work now.
  trouble = null;
  loaded = false;

  #cursor = {};
  #whole = false;
  #stop = new AbortController();
  #socket;
  #failures = 0;
  #reading = false;
  #readAgain = false;
  #sending = false;
  #sendAfter = 0;
  #expecting = 0;
  #timers = {};

  // changed is called whenever there is something new to show, and notify with what the service has to say to the visitor.
  constructor(identity, changed, notify) {
    Object.assign(this, { identity, changed, notify, owner: identity ? subjectOf(identity) : "anonymous" });
    const { signal } = this.#stop;
    const wake = () => this.started && !document.hidden && this.#reconnect();
    addEventListener("online", wake, { signal });
    addEventListener("offline", () => this.started && this.#read(), { signal });
    document.addEventListener("visibilitychange", wake, { signal });
    addEventListener("storage", () => (!this.started && this.#load("cursor") ? this.start(false) : changed()), { signal });
  }

  #load = (name) => stored.get(`${this.owner} ${name}`);
  #save = (name, value) => stored.set(`${this.owner} ${name}`, value);

  #later(name, delay, action) {
    clearTimeout(this.#timers[name]);
    if (!this.#stop.signal.aborted) this.#timers[name] = setTimeout(action, delay);
  }

  get draft() { return this.#load("draft") ?? ""; }
  set draft(text) { this.#save("draft", text); }

  // worthWatching is false for a stranger who has never written. Their page views cost the service nothing.
  get worthWatching() { return Boolean(this.identity || this.#load("cursor") || this.outgoing.length); }

  get #credential() {
    if (this.identity) return this.identity;
    if (!stored.get("credential")) stored.set("credential", randomHex(24));
    return stored.get("credential");
  }

  // start follows the conversation. Unless the whole is wanted, it reads only from the last message that the visitor saw.
  start(whole) {
    if (this.started && (this.#whole || !whole)) return;
    [this.started, this.#whole, this.loaded] = [true, whole, false];
    this.messages = new Map();
    this.#cursor = whole ? {} : (this.#load("cursor") ?? {});
    this.#reconnect();
  }

  stop() {
    this.#stop.abort();
    Object.values(this.#timers).forEach(clearTimeout);
    this.#socket?.close();
  }

  // renew takes a newer identity of the same user.
  renew(identity) {
    this.identity = identity;
    if (this.started) this.#reconnect();
  }

  async #call(method, path, body, signal = AbortSignal.timeout(answerTime)) {
    const isFile = body instanceof Blob;
    const answer = await fetch(new URL(path, base), {
      method, signal, credentials: "omit", body: isFile ? body : body && JSON.stringify(body),
      headers: { Authorization: "Bearer " + this.#credential, ...(body && { "Content-Type": isFile ? body.type || "application/octet-stream" : "application/json" }) },
    });
    if (answer.ok) return answer;
    const { error } = await answer.json().catch(() => ({}));
    throw Object.assign(new Error(error), { status: answer.status, wait: 1000 * Number(answer.headers.get("Retry-After")) });
  }

  #reconnect() {
    this.#failures = 0;
    this.#read();
    if (!this.#socket) this.#connect();
  }

  #connect() {
    if (this.#socket || this.#stop.signal.aborted) return;
    const socket = (this.#socket = new WebSocket(new URL("socket", base).href.replace(/^http/, "ws")));
    const lost = () => {
      if (this.#socket !== socket) return;
      socket.close();
      this.#socket = null;
      clearTimeout(this.#timers.ping);
      this.#scheduleRead();
      // The random part keeps all visitors from coming back to a restarted node at once.
      this.#later("socket", Math.min(30000, 500 * 2 ** this.#failures++) * (0.5 + Math.random()), () => this.#connect());
    };
    this.#later("socket", answerTime, lost);
    socket.onclose = lost;
    socket.onopen = () => socket.send(this.#credential);
    socket.onmessage = (event) => {
      this.#failures = 0;
      clearTimeout(this.#timers.socket);
      this.#later("ping", pingEvery, () => {
        socket.send("ping");
        this.#later("socket", answerTime, lost);
      });
      this.#hear(JSON.parse(event.data));
    };
  }

  #hear({ changed, typing, notice }) {
    if (changed) this.#read();
    if (notice) {
      this.messages.forEach((message) => (message.chosen = null));
      this.notify(notice);
    }
    if (typing !== undefined) this.#setTyping(typing);
  }

  #setTyping(typing) {
    this.typing = typing;
    if (typing) this.#later("typing", 10000, () => this.#setTyping(false)); // it is repeated while it lasts
    this.changed();
  }

  #scheduleRead() {
    const eager = this.trouble === "offline" || this.outgoing.some((one) => !one.refused) || Date.now() < this.#expecting || (this.#whole && !this.#socket);
    this.#later("read", readEvery[eager && !document.hidden ? "eager" : "idle"], () => this.#read());
  }

  async #read() {
    this.#readAgain = true;
    if (this.#reading) return;
    this.#reading = true;
    try {
      while (this.#readAgain && !this.#stop.signal.aborted) {
        this.#readAgain = false;
        const asked = this.#cursor;
        const page = await (await this.#call("POST", "history", asked)).json();
        if (asked !== this.#cursor) continue; // start() has begun anew
        if (page.reset) [this.messages, this.#cursor] = [new Map(), {}];
        page.entries.forEach((entry) => this.#apply(entry));
        this.#readAgain ||= page.more;
        if (page.more) continue;
        // The history comes before the sending, so that a message whose answer was lost long ago is found and not sent again.
        if (this.trouble !== "slow_down") this.trouble = null;
        // The next page starts reading here, so the stored cursor stays behind anything unread.
        if (this.#cursor.after) this.#save("cursor", this.unread.length ? (this.#load("cursor") ?? {}) : this.#cursor);
        this.changed();
        this.loaded = true;
        this.#send();
      }
    } catch (error) {
      this.trouble = error.status === 401 ? "signed_out" : "offline";
      if (error.status === 401) console.warn("chatweir:", error.message);
      this.changed();
    }
    this.#reading = false;
    this.#scheduleRead();
  }

  #apply(entry) {
    this.#cursor = { after: entry.position, after_id: entry.id };
    const known = this.messages.get(entry.id);
    if (entry.kind === "said") this.#save("outgoing " + entry.nonce, null);
    if (entry.kind === "replied") this.typing = false;
    if (entry.kind === "said" || entry.kind === "replied") {
      if (!known) this.messages.set(entry.id, { ...entry, reactions: [], seen: entry.kind === "said", live: this.loaded });
    } else if (known && entry.kind === "edited") {
      Object.assign(known, { text: entry.text, buttons: entry.buttons, live: this.loaded });
    } else if (known && entry.kind === "deleted") {
      Object.assign(known, { deleted: true, seen: true });
    } else if (known && entry.kind === "reacted") {
      known.reactions = [...new Set([...known.reactions, entry.text])];
    } else if (known && entry.kind === "seen") {
      for (const message of this.messages.values()) message.seen ||= message.position <= known.position;
    }
  }

  get unread() { return [...this.messages.values()].filter((message) => !message.seen); }

  // markSeen sends read receipts. Those that are lost are sent again when the messages are next in view.
  async markSeen() {
    const unread = this.unread.slice(0, 50);
    if (!unread.length || this.trouble || this.#timers.marking) return;
    unread.forEach((message) => (message.seen = true));
    try {
      await this.#call("POST", "read", { ids: unread.map(({ id }) => id) });
    } catch {
      unread.forEach((message) => (message.seen = false));
      this.#later("marking", readEvery.eager, () => delete this.#timers.marking);
    }
  }

  // outgoing lists the messages that the history doesn't have yet. All tabs share them, and any may send them.
  get outgoing() {
    return stored.names(this.owner + " outgoing ").map(stored.get).filter((one) => one && !(Date.now() - one.accepted > showAcceptedFor)).sort((a, b) => a.time - b.time);
  }

  #update(message, fields) {
    const name = "outgoing " + message.nonce;
    if (this.#load(name)) this.#save(name, fields && { ...this.#load(name), ...fields });
    this.changed();
  }

  // say queues a text with files, or the token of a button. Its nonce stays the same however often it is sent.
  say(content) {
    const nonce = randomHex(12);
    this.#save("outgoing " + nonce, { ...content, nonce, time: Math.max(Date.now(), (this.outgoing.at(-1)?.time ?? 0) + 1) });
    this.changed();
    if (this.loaded && this.trouble !== "offline") this.#send();
    else this.#read();
  }

  discard = (message) => this.#update(message, null);

  async #send() {
    if (this.#sending || Date.now() < this.#sendAfter) return;
    this.#sending = true;
    for (let message; !this.#stop.signal.aborted && (message = this.outgoing.find((one) => !one.accepted && !one.refused));) {
      try {
        const { nonce, text, files, token } = message;
        await this.#call("POST", "messages", { nonce, text, token, files: files?.map(({ id }) => id) });
        [this.trouble, this.#expecting] = [null, Date.now() + 30000];
        this.#update(message, token ? null : { accepted: Date.now() });
      } catch (error) {
        if ([400, 410, 413].includes(error.status)) {
          this.#update(message, { refused: true });
          continue;
        }
        this.trouble = { 401: "signed_out", 429: "slow_down" }[error.status] ?? "offline";
        this.#sendAfter = Date.now() + (error.wait || 1000);
        this.#later("send", (error.wait || 1000) + 10, () => this.#read());
        this.changed();
        break;
      }
    }
    this.#sending = false;
    this.#scheduleRead();
  }

  upload = async (file, signal) => (await this.#call("POST", "files?" + new URLSearchParams({ name: file.name }), file, signal)).json();
  download = async (message, file) => (await this.#call("GET", `files/${message.position}/${file.id}`, undefined, null)).blob();
}
