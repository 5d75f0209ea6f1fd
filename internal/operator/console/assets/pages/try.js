// A chat with a throw-away service that has the real accounts' policy.

import { call } from "../api.js";
import { h, submitted } from "../dom.js";
import { address, words } from "../format.js";
import { badge, button, card, empty, facts, field, header, loading, muted, notice, problem, prose, select, tabs, tick } from "../parts.js";
import { app, draw, href, load, params } from "../state.js";
import { questionView } from "./questions.js";
import { stageSteps, timeline } from "./timeline.js";
import { whatIfView } from "./whatif.js";

const mostExchanges = 200;

// The chat outlasts a visit to another page, and ends with the tab.
const who = { address: "", name: "main", kind: "direct", sender: "stranger", conversation: "room", mentioned: false, bot: false };
let chat;
let exchanges = [];
let busy = false;
let sent = 0;

const endChat = () => chat && call("DELETE", "try/" + chat, { keepalive: true }).catch(() => {}); // else it ends when idle
addEventListener("pagehide", endChat);

async function startOver() {
  [exchanges, busy] = [[], true];
  draw();
  await endChat();
  [chat, busy] = [undefined, false];
  draw();
}

function eventOf(text) {
  const direct = who.kind === "direct";
  return {
    id: "try-" + ++sent, text, sender: { id: who.sender, is_bot: who.bot },
    conversation: { kind: who.kind, id: direct ? who.sender : who.conversation },
    mentions: { mentioned: !direct && who.mentioned, any: !direct && who.mentioned },
  };
}

async function say(request, label) {
  const exchange = { request, label };
  [exchanges, busy] = [[...exchanges.slice(1 - mostExchanges), exchange], true];
  const show = () => {
    draw();
    requestAnimationFrame(() => document.querySelector(".chat .talk > :last-child")?.scrollIntoView({ block: "nearest" }));
  };
  const ask = () => call("POST", "try", { body: { ...request, chat } });
  show();
  try {
    exchange.answer = await ask().catch((error) => {
      if (error.status !== 410) throw error;
      [chat, exchange.afresh] = [undefined, true];
      return ask();
    });
    chat = exchange.answer.chat;
  } catch (error) {
    exchange.error = error;
  }
  busy = false;
  show();
  return exchange.answer?.trace;
}

// choose answers a question as the present sender: by a click, or by a number where the platform has no buttons.
async function choose(request, delivery, buttons, place) {
  if (busy) return;
  const choice = delivery.buttons[place];
  const asked = request.event.conversation;
  const event = { ...eventOf(String(place + 1)), mentions: undefined, ...(asked.kind !== "direct" && { conversation: asked }) };
  const click = buttons && { kind: "interaction", text: undefined, interaction: { token: buttons[place].token } };
  const trace = await say({ channel: request.channel, account: request.account, event: { ...event, ...click } }, click && choice.label);
  if (trace?.admission === "dispatch" && trace.sender_id === request.event.sender.id) delivery.question = { state: "answered", id: choice.id };
  draw();
}

function answerView({ request, answer: { trace, deliveries, buttons, pairings } }, last) {
  const pairing = trace.reason === "pairing_required" && pairings.find((p) => p.sender_id === trace.sender_id && address(p) === address(trace));
  const approve = () => say({ ...request, approve: pairing.code, event: { ...request.event, id: "try-" + ++sent } });
  return [
    h("li", { class: "outcome" },
      h("details", null,
        h("summary", null, badge(trace.event), " ", words(trace.reason) || (trace.admission === "observe_only" ? "observe only" : `answered by ${trace.agent}`)),
        timeline(stageSteps(trace))),
      trace.error && notice("bad", h("bdi", null, trace.error)),
      // Hints that name a command would be run against the real service, which knows nothing of this chat.
      pairing ? last && button("Approve in this chat and send again", approve, { disabled: busy })
        : trace.hint && trace.event !== "error" && h("p", { class: "muted" }, prose(trace.hint)),
      deliveries.some(({ reason }) => reason === "admission_rejected") && h("p", { class: "muted" }, prose("The reply was rejected by `delivery.enabled` or `delivery.deny_to`."))),
    deliveries.map((d) => h("li", { class: "theirs" }, h("p", { class: "bubble", dir: "auto" }, d.text),
      questionView(d.buttons, d.question, (_, place) => choose(request, d, buttons[d.id], place)),
      d.status !== "sent" && h("p", null, badge(d.status), " ", words(d.reason)))),
  ];
}

function exchangeView(exchange, i) {
  const { request, label, answer, error, afresh } = exchange;
  const { sender, conversation, text } = request.event;
  return [
    afresh && h("li", { class: "outcome muted" }, "The earlier chat ended, after idle time or a reload. This one starts afresh."),
    h("li", { class: "ours" }, h("p", { class: "bubble", dir: "auto" }, label ? `Clicked “${label}”` : text),
      muted(h("bdi", null, sender.id), conversation.kind !== "direct" && [" in ", h("bdi", null, conversation.id)], " to ", address(request))),
    answer ? answerView(exchange, i === exchanges.length - 1)
      : h("li", { class: "outcome" }, error ? problem(error) : loading(chat ? "Waiting for the outcome…" : "Starting a throw-away service…")),
  ];
}

function controls(accounts, account) {
  const set = (name, property) => (event) => {
    who[name] = event.target[property];
    draw();
  };
  const text = (name) => ({ name, value: who[name], oninput: set(name, "value"), autocomplete: "off", autocapitalize: "off" });
  const box = (name) => ({ name, checked: who[name], onchange: set(name, "checked") });
  return card("Write as", null, h("div", { class: "body" },
    field("To the account", select({ ...text("address"), value: address(account) }, accounts.map((a) => [address(a), address(a)]))),
    account.account === "*" && field("Account name", h("input", text("name"))),
    field("Sender id", h("input", text("sender"))),
    field("Where", select(text("kind"), [["direct", "A direct message"], ["group", "A group"], ["channel", "A channel"]])),
    who.kind !== "direct" && field("Conversation id", h("input", text("conversation"))),
    who.kind !== "direct" && tick("Mentions the bot", box("mentioned")),
    tick("The sender is a bot", box("bot")),
    facts({ "Direct messages": account.dm, Groups: account.groups, Mention: account.require_mention ? "required" : "not required" })));
}

const modes = (recorded) => tabs("What to try it on", [["A chat", href("try"), !recorded], ["Recorded traffic", href("try", { on: "recording" }), recorded]]);

export function tryPage(signal) {
  if (params().get("on") === "recording") {
    const view = whatIfView(signal);
    return () => [header("Try a policy", "Play recent events through an edited policy, and see what would change.", modes(true)), view()];
  }
  const info = load(signal, (signal) => call("GET", "info", { signal }), () => 10000);
  return () => {
    const { accounts } = info.value ?? app.info;
    const account = accounts.find((a) => address(a) === who.address) ?? accounts[0];
    const send = ({ text }, form) => {
      if (busy) return;
      form.reset();
      say({ channel: account.channel, account: account.account === "*" ? who.name.trim().toLowerCase() : account.account, event: eventOf(text) });
    };
    return [
      header("Try a policy", "Chat with a throw-away copy of your config. Agents echo, and nothing reaches a platform.",
        exchanges.length > 0 && button("Start over", startOver, { disabled: busy }), modes(false)),
      !account ? card("Chat", null, empty("No accounts", "Add one under `channels` in the config, and reload.")) : h("div", { class: "try" },
        controls(accounts, account),
        h("section", { class: "card chat" },
          exchanges.length ? h("ol", { class: "talk", "aria-live": "polite", tabindex: 0, "aria-label": "The chat" }, exchanges.map(exchangeView))
            : empty("See who would be answered", "Choose a sender and write a message, or a question such as `Tea? [Yes] [No]`. The copy starts empty: it knows none of the real pairings, sessions or history."),
          h("form", { class: "composer", onsubmit: submitted(send) },
            h("input", { name: "text", required: true, autocomplete: "off", placeholder: "Write a message", "aria-label": "Message" }),
            h("button", { class: "primary", disabled: busy }, "Send")))),
    ];
  };
}
