// Code generated from schemas/json by sdk/generate_test.go. DO NOT EDIT.

/** Access holds a connector's own identity matching. What it leaves out, the lists decide. */
export interface Access {
  dm?: "allow" | "pair" | "deny";
  group_allowed?: boolean;
  sender_allowed?: boolean;
  command_authorized?: boolean;
}

/** Media describes one attachment. Its bytes are in chatweir's file store if it has an ID. */
export interface Media {
  /** Kind is image, video, audio, document, sticker or unknown. */
  kind?: string;
  content_type?: string;
  /** ID names a stored file. It works only on the account that the file was stored for. */
  id?: string;
  name?: string;
  /** Size is in bytes. */
  size?: number;
  /** Text is a transcription. */
  text?: string;
  /** Error says why the file has no bytes: too_large, gone, refused, unavailable, no_room or bad_data. */
  error?: string;
  /** Data is the bytes in base64, in an event, an answer or a send request. chatweir stores them and passes on the ID. */
  data?: string;
  /** DownloadURL is a signed address for GET, good for an hour, in requests to agents, hooks and connectors. */
  download_url?: string;
  /** Handle is the platform's own name for the file, by which a built-in connector fetches it. Agents don't get it. */
  handle?: string;
  /** URL and Path are passed on as they are. chatweir never fetches a URL that an event or an agent names. */
  url?: string;
  path?: string;
  transcribed?: boolean;
  message_id?: string | number;
  workspace_dir?: string;
}

/** Button is one choice of a question. */
export interface Button {
  /** ID is what the agent gets back for a click. By default it is the label, and the label the ID. */
  id?: string | number;
  label?: string;
  style?: "primary" | "danger";
}

/** Ask holds the terms of a question. */
export interface Ask {
  /** Who lists the senders who may answer. By default that is the sender whose message is answered, and for a send request anyone whom the account admits. */
  who?: Array<string>;
  /** ExpiresIn is a duration such as "90m" or "24h". */
  expires_in?: string;
}

/** Template is a message that the platform has approved beforehand. It is WhatsApp's way to write first. */
export interface Template {
  name: string;
  language: string;
  /** Components fill the template's variables, in the platform's own form. */
  components?: unknown;
}

/** Payload is one reply. It becomes one delivery, of one or more parts. It is stored and passed on as one value, so no stage copies it field by field. */
export interface Payload {
  text?: string;
  media?: Array<Media>;
  /** Silent asks the platform not to notify. */
  silent?: boolean;
  /** Buttons make the payload a question, and Ask says who may answer it and for how long. */
  buttons?: Array<Button>;
  ask?: Ask;
  /** React is an emoji to put on the message that is answered, or on a send request's reply_to_id. */
  react?: string;
  /** Mentions are the ids of the people whom the text may notify. */
  mentions?: Array<string>;
  /** Template is sent in place of the text on a platform that has templates. */
  template?: Template;
}

/** Handoff is an agent's request for a person. */
export interface Handoff {
  /** Reason is shown to that person. */
  reason?: string;
}

/** Usage counts the tokens that a model read and wrote. */
export interface Usage {
  input_tokens?: number;
  output_tokens?: number;
}

/** RunStep is one thing that an agent did in a run. It holds names, and no arguments, results or message text. */
export interface RunStep {
  /** Kind is a word such as tool, model, task or transcription. */
  kind?: string;
  name?: string;
  /** Status is a word such as ok, error, unknown, asked or denied. */
  status?: string;
  duration_ms?: number;
}

/** AgentAnswer is one message from an agent: a delta, or the closing answer. */
export interface AgentAnswer {
  text?: string;
  media?: Array<Media>;
  /** Silent asks the platform not to notify. */
  silent?: boolean;
  /** Buttons make the payload a question, and Ask says who may answer it and for how long. */
  buttons?: Array<Button>;
  ask?: Ask;
  /** React is an emoji to put on the message that is answered, or on a send request's reply_to_id. */
  react?: string;
  /** Mentions are the ids of the people whom the text may notify. */
  mentions?: Array<string>;
  /** Template is sent in place of the text on a platform that has templates. */
  template?: Template;
  payloads?: Array<Payload>;
  /** CutOff says that the text ended before it was complete, as at a limit of tokens. */
  cut_off?: boolean;
  /** Handoff asks for a person: the payloads are sent, and then the session is paused. */
  handoff?: Handoff;
  usage?: Usage;
  /** Steps are what the agent did on its way to the answer, for the trace. */
  steps?: Array<RunStep>;
  error?: string;
  /** Retry asks for another attempt after Error. */
  retry?: boolean;
  /** RetryAfterMS is the least pause before that attempt. */
  retry_after_ms?: number;
  /** Delta is the next piece of a streamed text. An empty one is a heartbeat. */
  delta?: string;
  /** HeartbeatMS, beside a delta, says that from now on this much silence means that the agent has died. */
  heartbeat_ms?: number;
  /** Seq numbers the deltas from 0, and Deltas counts them on the closing answer. With them, a lost delta fails the attempt. */
  seq?: number;
  deltas?: number;
}

/** Author is who wrote an entry of a conversation. */
export interface Author {
  kind?: "user" | "agent" | "human" | "system";
  id?: string | number;
  name?: string;
}

/** CancelRun is published on chatweir.cancel.<agent> when a run is no longer wanted. */
export interface CancelRun {
  run_id: string;
  /** Attempt is the attempt to stop. After a time-out, a later one may follow under the same RunID. */
  attempt?: number;
}

/** Choice is how a question was answered. */
export interface Choice {
  /** ID and Label are those of the button. They are empty if the question expired. */
  id?: string;
  label?: string;
  /** DeliveryID is the delivery that asked. */
  delivery_id: string;
  expired?: boolean;
}

/** ConnectorAnswer answers the ops send, reconcile, edit, delete and react. */
export interface ConnectorAnswer {
  status: "sent" | "not_dispatched" | "rejected" | "partial" | "suppressed" | "unknown";
  message_id?: string | number;
  message_ids?: Array<string | number>;
  thread_id?: string | number;
  /** Text is the text as the platform took it. */
  text?: string;
  /** RetryAfterMS asks for that wait, which uses no retry. */
  retry_after_ms?: number;
  scope?: string;
  /** Code is short and stable; Error is for people. */
  code?: string;
  error?: string;
}

/** Reaction is an emoji that someone put on a message, or took off it. */
export interface Reaction {
  emoji?: string;
  message_id?: string | number;
  removed?: boolean;
  /** ToSelf says that the message is the bot's own. Without it, chatweir goes by its receipts. */
  to_self?: boolean;
}

/** Sender is the author of a message. Policy looks at ID alone, never at names. */
export interface Sender {
  id: string | number;
  name?: string;
  username?: string;
  tag?: string;
  roles?: Array<string | number>;
  is_bot?: boolean;
  is_self?: boolean;
  display_label?: string;
}

/** Peer is the other side of a session: a sender in a direct conversation, else the conversation. */
export interface Peer {
  kind?: "direct" | "group" | "channel";
  id?: string | number;
}

/** Conversation is where a message came from. */
export interface Conversation {
  kind: "direct" | "group" | "channel";
  id: string | number;
  label?: string;
  space_id?: string | number;
  parent_id?: string | number;
  thread_id?: string | number;
  native_channel_id?: string | number;
  /** FormerID is the id that the conversation had before the platform gave it a new one. One event of any kind is enough: from then on the new id has the rights, bindings and session of the old one. */
  former_id?: string | number;
  /** RoutePeer is matched against bindings, and names the session, in place of the conversation's own peer. */
  route_peer?: Peer;
}

/** Route says who handles a message. */
export interface Route {
  agent?: string;
  /** Account is the account of the same channel that replies leave through. */
  account?: string;
  session_key?: string;
  /** DispatchSessionKey is the session that the run queues in. It defaults to SessionKey. */
  dispatch_session_key?: string;
  /** PersistedSessionKey is the session row that is written. It defaults to SessionKey. */
  persisted_session_key?: string;
  parent_session_key?: string;
  model_parent_session_key?: string;
  main_session_key?: string;
  /** CreateIfMissing and UpdateLastRoute default to true. */
  create_if_missing?: boolean;
  update_last_route?: boolean;
}

/** ReplyPlan says where replies go. An agent's answer can't change it. */
export interface ReplyPlan {
  to?: string | number;
  originating_to?: string | number;
  native_channel_id?: string | number;
  reply_target?: string | number;
  delivery_target?: string | number;
  reply_to_id?: string | number;
  reply_to_id_full?: string | number;
  thread_id?: string | number;
  thread_parent_id?: string | number;
  mode?: "thread" | "reply" | "channel" | "direct" | "none";
  /** Handle is the connector's own means of answering this one event, such as an address that the platform gave for it. Only the connector gets it back, and a plan that has one does not become the last route. */
  handle?: string;
}

/** HistoryEntry is a group message that the agent has not seen yet. */
export interface HistoryEntry {
  message_id?: string | number;
  sender?: Sender;
  text?: string;
  timestamp?: string | number;
  sender_allowed?: boolean;
}

/** Excerpt is a quoted, forwarded or thread-starting message. */
export interface Excerpt {
  id?: string | number;
  text?: string;
  sender?: Sender;
  media?: Array<Media>;
  /** Inline marks a forward whose text and media are the event's own, so that hiding it hides those too. */
  inline?: boolean;
  /** SenderAllowed is what context_visibility filters by. */
  sender_allowed?: boolean;
}

/** Supplemental holds other messages that an event refers to. */
export interface Supplemental {
  quote?: Excerpt;
  forwarded?: Excerpt;
  thread_starter?: Excerpt;
}

/** TranscriptEntry is one message of a session's conversation. */
export interface TranscriptEntry {
  role: "user" | "assistant";
  /** Text is what was written. In an agent's request, a user's text outside direct chats starts with the sender's name, and an entry with files, a reaction or an expired question has a placeholder for them. */
  text: string;
  /** Seq rises within a session, and stays the same when the entry changes. */
  seq?: number;
  time?: string;
  message_id?: string;
  author?: Author;
  media?: Array<Media>;
  supplemental?: Supplemental;
  edited?: boolean;
  /** Overheard marks what a group said without addressing the bot. */
  overheard?: boolean;
  /** Buttons are the choices that the bot's side offered, and Interaction is a user's answer to them. */
  buttons?: Array<Button>;
  interaction?: Choice;
  /** Reaction is an emoji that the author put on a message. */
  reaction?: Reaction;
  /** DeliveryID is the delivery that carries what the bot's side said. */
  delivery_id?: string;
  /** Status is set when that delivery was not seen, or may not have been: failed, cancelled, suppressed or unknown. An agent is passed none of these entries but the unknown ones. */
  status?: "queued" | "held" | "sending" | "retrying" | "sent" | "suppressed" | "partial_failed" | "failed" | "unknown" | "cancelled";
}

/** Context is what an agent sees of one run: the request on chatweir.agent.<agent>. */
export interface Context {
  /** RunID stays the same on every attempt, also after a crash. */
  run_id: string;
  /** Attempt counts from 1. It rises after a passing error and after a clean stop, but not after a crash. */
  attempt: number;
  /** Kind is message, command, interaction or reaction. */
  kind: string;
  /** Edited is true for a message that was changed after it was first sent. */
  edited?: boolean;
  /** Interaction belongs to the kind interaction, and Reaction to the kind reaction. */
  interaction?: Choice;
  reaction?: Reaction;
  agent: string;
  session_key: string;
  /** SessionID is new after a reset. */
  session_id: string;
  channel: string;
  account: string;
  message_id: string;
  /** MessageIDs lists all the messages that were merged, oldest first. */
  message_ids: Array<string>;
  admission: "dispatch" | "observe_only" | "handled" | "drop";
  sender: Sender;
  conversation: Conversation;
  route: Route;
  reply: ReplyPlan;
  /** Body is the text with its envelope and any pending history. */
  body: string;
  raw_body: string;
  /** BodyForAgent is the text alone. */
  body_for_agent: string;
  command_body: string;
  command_authorized: boolean;
  was_mentioned: boolean;
  history?: Array<HistoryEntry>;
  transcript?: Array<TranscriptEntry>;
  media?: Array<Media>;
  supplemental?: Supplemental;
  channel_context?: unknown;
  /** UploadURL takes a file by POST, with its Content-Type and ?name=, and answers with a media object for the answer. */
  upload_url?: string;
  /** Traceparent is the W3C trace context of the raw message, if it had one. */
  traceparent?: string;
}

/** Deletion names a message that was deleted on the platform. */
export interface Deletion {
  message_id?: string | number;
}

/** Interaction is a click on a button. The event's ID is the click's own. */
export interface Interaction {
  /** Token is the one that the connector was given with the button. */
  token?: string;
  /** Handle is whatever a Go connector needs to answer the click on its platform. No agent sees it. */
  handle?: string;
}

/** ReachReport is a platform's word on one message that chatweir sent: the status of a lifecycle event. */
export interface ReachReport {
  /** MessageID is the platform's id of the message, and Key the key of its part. One of them is enough. */
  message_id?: string | number;
  key?: string;
  state: "sent" | "failed" | "delivered" | "read";
  code?: string | number;
  /** Error is the cause of a failure, for operators. */
  error?: string;
}

/** Mentions is what the connector found out about who a message addresses. */
export interface Mentions {
  /** CanDetect is false on a platform where mentions can't be seen. It defaults to true. */
  can_detect?: boolean;
  mentioned?: boolean;
  /** Implicit marks a message that addresses the bot without naming it, such as a reply to it. */
  implicit?: boolean;
  /** Any is true when the message mentions anyone at all. */
  any?: boolean;
}

/** Verdict is a connector's own admission of an event. */
export interface Verdict {
  kind?: "dispatch" | "observe_only" | "handled" | "drop";
  /** Reason is a short code. It appears in stage events, so it must hold no message text. */
  reason?: string;
  /** RecordHistory keeps a dropped group message as pending history. */
  record_history?: boolean;
}

/** Event is one thing that happened on a platform, as a connector publishes it on chatweir.raw.<channel>.<account>. */
export interface Event {
  /** ID is the platform's stable id for the message. */
  id: string | number;
  /** Revision tells an edit from a duplicate. A new revision that says the same as the last one is a duplicate too. */
  revision?: string | number;
  /** Edited marks a changed message. Without it, only a new Revision of a message that chatweir has seen counts as one. */
  edited?: boolean;
  /** OriginalTimestamp is when an edited message was first written. An edit of a message that is too old for chatweir to compare it with starts no run. */
  original_timestamp?: string | number;
  kind?: string;
  conversation: Conversation;
  /** Sender is required for a message or a command. */
  sender?: Sender;
  /** CanStartRun overrides what Kind implies. */
  can_start_run?: boolean;
  requires_immediate_ack?: boolean;
  /** Timestamp may be published as epoch milliseconds, epoch seconds or RFC 3339. */
  timestamp?: string | number;
  text?: string;
  /** TextForAgent and TextForCommands default to Text. */
  text_for_agent?: string;
  text_for_commands?: string;
  /** TextLimit is the length, in UTF-16 units, at which the platform's clients cut a long text into several messages. A message that comes near it waits a moment for the rest. */
  text_limit?: number;
  /** Interaction belongs to the kind interaction, and Reaction to the kind reaction. */
  interaction?: Interaction;
  reaction?: Reaction;
  /** Deleted and Status belong to the kind lifecycle. */
  deleted?: Deletion;
  status?: ReachReport;
  mentions?: Mentions;
  media?: Array<Media>;
  supplemental?: Supplemental;
  /** Album groups messages that the platform delivers one by one but the sender wrote as one. They are merged after a quiet gap. */
  album?: string | number;
  /** History, EnvelopeFrom and SenderLabel are used in place of chatweir's own. */
  history?: Array<HistoryEntry>;
  envelope_from?: string;
  sender_label?: string;
  /** ChannelContext is any object. Agents and hooks get it unchanged. */
  channel_context?: unknown;
  /** Admission is the connector's own verdict. */
  admission?: Verdict;
  /** Access is the connector's own identity matching, used in place of the lists. */
  access?: Access;
  /** Route overrides routing. It needs trust_routes. */
  route?: Route;
  /** Reply overrides where replies go. */
  reply?: ReplyPlan;
}

/** Omission is something of a payload that the platform could not show. The rest was sent without it. */
export interface Omission {
  /** What is media, buttons, react, mention or template. */
  what?: "reply_to" | "thread" | "media" | "silent" | "typing" | "edit" | "delete" | "reconcile" | "buttons" | "react" | "mention" | "template";
  /** Name is the name of a file. */
  name?: string;
  /** Code is unsupported, or the connector's cause. */
  code?: string;
}

/** PartButton is a button as a connector shows it. */
export interface PartButton {
  /** Token comes back in the event of a click. It is opaque, and at most 40 bytes of letters and digits. */
  token: string;
  /** Label is plain text. A connector shortens one that is too long for its platform. */
  label: string;
  style?: "primary" | "danger";
}

/** Part is one platform message: the request of the ops send, reconcile, edit, delete and react on chatweir.out.<channel>.<account>.<op>. */
export interface Part {
  delivery_id: string;
  /** Part counts from 0, up to Parts-1. */
  part: number;
  parts: number;
  /** Key is the same on every attempt and replay of this part. */
  key: string;
  attempt: number;
  /** Deadline is when the connector must abandon the attempt. */
  deadline: string;
  /** FirstAttemptAt, on reconcile, bounds how far back to search. */
  first_attempt_at?: string;
  to: string;
  thread_id?: string;
  reply_to_id?: string;
  /** MessageID is the platform message to edit, delete or react to. */
  message_id?: string;
  /** Text is already in the account's markup and within its limit. Beside Media it is the caption. */
  text: string;
  /** Media has at most one item. One with an id is in chatweir's store of files. */
  media?: Array<Media>;
  /** Upload is the handle that a Go adapter's Upload returned for Media. */
  upload?: string;
  silent?: boolean;
  /** Buttons are on a delivery's last part only, which has text and no media. An edit without them removes them. */
  buttons?: Array<PartButton>;
  /** Mentions are the only ids that the part may notify. The text may name one as @id; the others go in front of it. */
  mentions?: Array<string>;
  /** Author is set when a human wrote the part. It has their name, and no id. */
  author?: Author;
  /** Emoji is the reaction of the op react. */
  emoji?: string;
  /** Template is sent in place of Text. */
  template?: Template;
  reply: ReplyPlan;
  traceparent?: string;
}

/** ReceiptPart is one platform message in a receipt. */
export interface ReceiptPart {
  platform_message_id?: string;
  /** Index is the position of the result that it came from. */
  index?: number;
  /** Kind is text, media, voice, poll, card, preview or unknown. */
  kind?: string;
  thread_id?: string;
  reply_to_id?: string;
}

/** Receipt proves that a platform accepted a delivery, not that anyone read it. */
export interface Receipt {
  /** PlatformMessageIDs are unique and in order. */
  platform_message_ids?: Array<string>;
  primary_platform_message_id?: string;
  parts?: Array<ReceiptPart>;
  thread_id?: string;
  reply_to_id?: string;
  sent_at?: string;
}

/** PayloadOutcome is what became of one payload of a batch. */
export interface PayloadOutcome {
  delivery_id?: string;
  status: "queued" | "held" | "sending" | "retrying" | "sent" | "suppressed" | "partial_failed" | "failed" | "unknown" | "cancelled";
  reason?: string;
  /** Hook names the hook that cancelled or emptied a suppressed payload. */
  hook?: "reply_payload_sending" | "message_sending" | "message_sent";
  receipt?: Receipt;
  /** LeftOut lists what the platform could not show. */
  left_out?: Array<Omission>;
}

/** SendAnswer answers a SendRequest. */
export interface SendAnswer {
  /** Status is queued, sent, suppressed, partial_failed, failed or unknown. */
  status: "queued" | "held" | "sending" | "retrying" | "sent" | "suppressed" | "partial_failed" | "failed" | "unknown" | "cancelled";
  reason?: string;
  error?: string;
  /** Stage is where a failed batch stopped: admission, queue or platform_send. */
  stage?: string;
  /** SentBeforeError is true when part of a failed batch is visible. */
  sent_before_error?: boolean;
  receipt?: Receipt;
  payload_outcomes: Array<PayloadOutcome>;
}

/** SendRequest sends without an inbound message: the request on chatweir.send.<channel>.<account>. */
export interface SendRequest {
  /** To is the destination. Without it, SessionKey's last route is. */
  to?: string | number;
  session_key?: string;
  thread_id?: string | number;
  reply_to_id?: string | number;
  text?: string;
  media?: Array<Media>;
  /** Silent asks the platform not to notify. */
  silent?: boolean;
  /** Buttons make the payload a question, and Ask says who may answer it and for how long. */
  buttons?: Array<Button>;
  ask?: Ask;
  /** React is an emoji to put on the message that is answered, or on a send request's reply_to_id. */
  react?: string;
  /** Mentions are the ids of the people whom the text may notify. */
  mentions?: Array<string>;
  /** Template is sent in place of the text on a platform that has templates. */
  template?: Template;
  payloads?: Array<Payload>;
  /** Author is who wrote it. Its kind is system by default. */
  author?: Author;
  /** Record, unless it is false, adds the payloads to the session of their destination, which is created if need be. */
  record?: boolean;
  /** IdempotencyKey makes a repeated request return the first batch. */
  idempotency_key?: string | number;
  not_before?: string;
  expires_at?: string;
  /** Wait delays the answer until the batch has ended. */
  wait?: boolean;
}

/** Typing is the request of the op typing. */
export interface Typing {
  to: string;
  thread_id?: string;
  active: boolean;
}
