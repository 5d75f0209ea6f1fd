# Code generated from schemas/json by sdk/generate_test.go. DO NOT EDIT.
# fmt: off
"""The messages on the wire, as plain dictionaries."""

from typing import Any, Literal, NotRequired, TypedDict


class Access(TypedDict):
    """Access holds a connector's own identity matching. What it leaves out, the lists decide."""
    dm: NotRequired[Literal["allow", "pair", "deny"]]
    group_allowed: NotRequired[bool]
    sender_allowed: NotRequired[bool]
    command_authorized: NotRequired[bool]


class Media(TypedDict):
    """Media describes one attachment. Its bytes are in chatweir's file store if it has an ID."""
    kind: NotRequired[str]
    """Kind is image, video, audio, document, sticker or unknown."""
    content_type: NotRequired[str]
    id: NotRequired[str]
    """ID names a stored file. It works only on the account that the file was stored for."""
    name: NotRequired[str]
    size: NotRequired[int]
    """Size is in bytes."""
    text: NotRequired[str]
    """Text is a transcription."""
    error: NotRequired[str]
    """Error says why the file has no bytes: too_large, gone, refused, unavailable, no_room or bad_data."""
    data: NotRequired[str]
    """Data is the bytes in base64, in an event, an answer or a send request. chatweir stores them and passes on the ID."""
    download_url: NotRequired[str]
    """DownloadURL is a signed address for GET, good for an hour, in requests to agents, hooks and connectors."""
    handle: NotRequired[str]
    """Handle is the platform's own name for the file, by which a built-in connector fetches it. Agents don't get it."""
    url: NotRequired[str]
    """URL and Path are passed on as they are. chatweir never fetches a URL that an event or an agent names."""
    path: NotRequired[str]
    transcribed: NotRequired[bool]
    message_id: NotRequired[str | int]
    workspace_dir: NotRequired[str]


class Button(TypedDict):
    """Button is one choice of a question."""
    id: NotRequired[str | int]
    """ID is what the agent gets back for a click. By default it is the label, and the label the ID."""
    label: NotRequired[str]
    style: NotRequired[Literal["primary", "danger"]]


class Ask(TypedDict):
    """Ask holds the terms of a question."""
    who: NotRequired[list[str]]
    """Who lists the senders who may answer. By default that is the sender whose message is answered, and for a send request anyone whom the account admits."""
    expires_in: NotRequired[str]
    """ExpiresIn is a duration such as '90m' or '24h'."""


class Template(TypedDict):
    """Template is a message that the platform has approved beforehand. It is WhatsApp's way to write first."""
    name: str
    language: str
    components: NotRequired[Any]
    """Components fill the template's variables, in the platform's own form."""


class Payload(TypedDict):
    """Payload is one reply. It becomes one delivery, of one or more parts. It is stored and passed on as one value, so no stage copies it field by field."""
    text: NotRequired[str]
    media: NotRequired[list[Media]]
    silent: NotRequired[bool]
    """Silent asks the platform not to notify."""
    buttons: NotRequired[list[Button]]
    """Buttons make the payload a question, and Ask says who may answer it and for how long."""
    ask: NotRequired[Ask]
    react: NotRequired[str]
    """React is an emoji to put on the message that is answered, or on a send request's reply_to_id."""
    mentions: NotRequired[list[str]]
    """Mentions are the ids of the people whom the text may notify."""
    template: NotRequired[Template]
    """Template is sent in place of the text on a platform that has templates."""


class Handoff(TypedDict):
    """Handoff is an agent's request for a person."""
    reason: NotRequired[str]
    """Reason is shown to that person."""


class Usage(TypedDict):
    """Usage counts the tokens that a model read and wrote."""
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]


class RunStep(TypedDict):
    """RunStep is one thing that an agent did in a run. It holds names, and no arguments, results or message text."""
    kind: NotRequired[str]
    """Kind is a word such as tool, model, task or transcription."""
    name: NotRequired[str]
    status: NotRequired[str]
    """Status is a word such as ok, error, unknown, asked or denied."""
    duration_ms: NotRequired[int]


class AgentAnswer(TypedDict):
    """AgentAnswer is one message from an agent: a delta, or the closing answer."""
    text: NotRequired[str]
    media: NotRequired[list[Media]]
    silent: NotRequired[bool]
    """Silent asks the platform not to notify."""
    buttons: NotRequired[list[Button]]
    """Buttons make the payload a question, and Ask says who may answer it and for how long."""
    ask: NotRequired[Ask]
    react: NotRequired[str]
    """React is an emoji to put on the message that is answered, or on a send request's reply_to_id."""
    mentions: NotRequired[list[str]]
    """Mentions are the ids of the people whom the text may notify."""
    template: NotRequired[Template]
    """Template is sent in place of the text on a platform that has templates."""
    payloads: NotRequired[list[Payload]]
    cut_off: NotRequired[bool]
    """CutOff says that the text ended before it was complete, as at a limit of tokens."""
    handoff: NotRequired[Handoff]
    """Handoff asks for a person: the payloads are sent, and then the session is paused."""
    usage: NotRequired[Usage]
    steps: NotRequired[list[RunStep]]
    """Steps are what the agent did on its way to the answer, for the trace."""
    error: NotRequired[str]
    retry: NotRequired[bool]
    """Retry asks for another attempt after Error."""
    retry_after_ms: NotRequired[int]
    """RetryAfterMS is the least pause before that attempt."""
    delta: NotRequired[str]
    """Delta is the next piece of a streamed text. An empty one is a heartbeat."""
    heartbeat_ms: NotRequired[int]
    """HeartbeatMS, beside a delta, says that from now on this much silence means that the agent has died."""
    seq: NotRequired[int]
    """Seq numbers the deltas from 0, and Deltas counts them on the closing answer. With them, a lost delta fails the attempt."""
    deltas: NotRequired[int]


class Author(TypedDict):
    """Author is who wrote an entry of a conversation."""
    kind: NotRequired[Literal["user", "agent", "human", "system"]]
    id: NotRequired[str | int]
    name: NotRequired[str]


class CancelRun(TypedDict):
    """CancelRun is published on chatweir.cancel.<agent> when a run is no longer wanted."""
    run_id: str
    attempt: NotRequired[int]
    """Attempt is the attempt to stop. After a time-out, a later one may follow under the same RunID."""


class Choice(TypedDict):
    """Choice is how a question was answered."""
    id: NotRequired[str]
    """ID and Label are those of the button. They are empty if the question expired."""
    label: NotRequired[str]
    delivery_id: str
    """DeliveryID is the delivery that asked."""
    expired: NotRequired[bool]


class ConnectorAnswer(TypedDict):
    """ConnectorAnswer answers the ops send, reconcile, edit, delete and react."""
    status: Literal["sent", "not_dispatched", "rejected", "partial", "suppressed", "unknown"]
    message_id: NotRequired[str | int]
    message_ids: NotRequired[list[str | int]]
    thread_id: NotRequired[str | int]
    text: NotRequired[str]
    """Text is the text as the platform took it."""
    retry_after_ms: NotRequired[int]
    """RetryAfterMS asks for that wait, which uses no retry."""
    scope: NotRequired[str]
    code: NotRequired[str]
    """Code is short and stable; Error is for people."""
    error: NotRequired[str]


class Reaction(TypedDict):
    """Reaction is an emoji that someone put on a message, or took off it."""
    emoji: NotRequired[str]
    message_id: NotRequired[str | int]
    removed: NotRequired[bool]
    to_self: NotRequired[bool]
    """ToSelf says that the message is the bot's own. Without it, chatweir goes by its receipts."""


class Sender(TypedDict):
    """Sender is the author of a message. Policy looks at ID alone, never at names."""
    id: str | int
    name: NotRequired[str]
    username: NotRequired[str]
    tag: NotRequired[str]
    roles: NotRequired[list[str | int]]
    is_bot: NotRequired[bool]
    is_self: NotRequired[bool]
    display_label: NotRequired[str]


class Peer(TypedDict):
    """Peer is the other side of a session: a sender in a direct conversation, else the conversation."""
    kind: NotRequired[Literal["direct", "group", "channel"]]
    id: NotRequired[str | int]


class Conversation(TypedDict):
    """Conversation is where a message came from."""
    kind: Literal["direct", "group", "channel"]
    id: str | int
    label: NotRequired[str]
    space_id: NotRequired[str | int]
    parent_id: NotRequired[str | int]
    thread_id: NotRequired[str | int]
    native_channel_id: NotRequired[str | int]
    former_id: NotRequired[str | int]
    """FormerID is the id that the conversation had before the platform gave it a new one. One event of any kind is enough: from then on the new id has the rights, bindings and session of the old one."""
    route_peer: NotRequired[Peer]
    """RoutePeer is matched against bindings, and names the session, in place of the conversation's own peer."""


class Route(TypedDict):
    """Route says who handles a message."""
    agent: NotRequired[str]
    account: NotRequired[str]
    """Account is the account of the same channel that replies leave through."""
    session_key: NotRequired[str]
    dispatch_session_key: NotRequired[str]
    """DispatchSessionKey is the session that the run queues in. It defaults to SessionKey."""
    persisted_session_key: NotRequired[str]
    """PersistedSessionKey is the session row that is written. It defaults to SessionKey."""
    parent_session_key: NotRequired[str]
    model_parent_session_key: NotRequired[str]
    main_session_key: NotRequired[str]
    create_if_missing: NotRequired[bool]
    """CreateIfMissing and UpdateLastRoute default to true."""
    update_last_route: NotRequired[bool]


class ReplyPlan(TypedDict):
    """ReplyPlan says where replies go. An agent's answer can't change it."""
    to: NotRequired[str | int]
    originating_to: NotRequired[str | int]
    native_channel_id: NotRequired[str | int]
    reply_target: NotRequired[str | int]
    delivery_target: NotRequired[str | int]
    reply_to_id: NotRequired[str | int]
    reply_to_id_full: NotRequired[str | int]
    thread_id: NotRequired[str | int]
    thread_parent_id: NotRequired[str | int]
    mode: NotRequired[Literal["thread", "reply", "channel", "direct", "none"]]
    handle: NotRequired[str]
    """Handle is the connector's own means of answering this one event, such as an address that the platform gave for it. Only the connector gets it back, and a plan that has one does not become the last route."""


class HistoryEntry(TypedDict):
    """HistoryEntry is a group message that the agent has not seen yet."""
    message_id: NotRequired[str | int]
    sender: NotRequired[Sender]
    text: NotRequired[str]
    timestamp: NotRequired[str | int]
    sender_allowed: NotRequired[bool]


class Excerpt(TypedDict):
    """Excerpt is a quoted, forwarded or thread-starting message."""
    id: NotRequired[str | int]
    text: NotRequired[str]
    sender: NotRequired[Sender]
    media: NotRequired[list[Media]]
    inline: NotRequired[bool]
    """Inline marks a forward whose text and media are the event's own, so that hiding it hides those too."""
    sender_allowed: NotRequired[bool]
    """SenderAllowed is what context_visibility filters by."""


class Supplemental(TypedDict):
    """Supplemental holds other messages that an event refers to."""
    quote: NotRequired[Excerpt]
    forwarded: NotRequired[Excerpt]
    thread_starter: NotRequired[Excerpt]


class TranscriptEntry(TypedDict):
    """TranscriptEntry is one message of a session's conversation."""
    role: Literal["user", "assistant"]
    text: str
    """Text is what was written. In an agent's request, a user's text outside direct chats starts with the sender's name, and an entry with files, a reaction or an expired question has a placeholder for them."""
    seq: NotRequired[int]
    """Seq rises within a session, and stays the same when the entry changes."""
    time: NotRequired[str]
    message_id: NotRequired[str]
    author: NotRequired[Author]
    media: NotRequired[list[Media]]
    supplemental: NotRequired[Supplemental]
    edited: NotRequired[bool]
    overheard: NotRequired[bool]
    """Overheard marks what a group said without addressing the bot."""
    buttons: NotRequired[list[Button]]
    """Buttons are the choices that the bot's side offered, and Interaction is a user's answer to them."""
    interaction: NotRequired[Choice]
    reaction: NotRequired[Reaction]
    """Reaction is an emoji that the author put on a message."""
    delivery_id: NotRequired[str]
    """DeliveryID is the delivery that carries what the bot's side said."""
    status: NotRequired[Literal["queued", "held", "sending", "retrying", "sent", "suppressed", "partial_failed", "failed", "unknown", "cancelled"]]
    """Status is set when that delivery was not seen, or may not have been: failed, cancelled, suppressed or unknown. An agent is passed none of these entries but the unknown ones."""


class Context(TypedDict):
    """Context is what an agent sees of one run: the request on chatweir.agent.<agent>."""
    run_id: str
    """RunID stays the same on every attempt, also after a crash."""
    attempt: int
    """Attempt counts from 1. It rises after a passing error and after a clean stop, but not after a crash."""
    kind: str
    """Kind is message, command, interaction or reaction."""
    edited: NotRequired[bool]
    """Edited is true for a message that was changed after it was first sent."""
    interaction: NotRequired[Choice]
    """Interaction belongs to the kind interaction, and Reaction to the kind reaction."""
    reaction: NotRequired[Reaction]
    agent: str
    session_key: str
    session_id: str
    """SessionID is new after a reset."""
    channel: str
    account: str
    message_id: str
    message_ids: list[str]
    """MessageIDs lists all the messages that were merged, oldest first."""
    admission: Literal["dispatch", "observe_only", "handled", "drop"]
    sender: Sender
    conversation: Conversation
    route: Route
    reply: ReplyPlan
    body: str
    """Body is the text with its envelope and any pending history."""
    raw_body: str
    body_for_agent: str
    """BodyForAgent is the text alone."""
    command_body: str
    command_authorized: bool
    was_mentioned: bool
    history: NotRequired[list[HistoryEntry]]
    transcript: NotRequired[list[TranscriptEntry]]
    media: NotRequired[list[Media]]
    supplemental: NotRequired[Supplemental]
    channel_context: NotRequired[Any]
    upload_url: NotRequired[str]
    """UploadURL takes a file by POST, with its Content-Type and ?name=, and answers with a media object for the answer."""
    traceparent: NotRequired[str]
    """Traceparent is the W3C trace context of the raw message, if it had one."""


class Deletion(TypedDict):
    """Deletion names a message that was deleted on the platform."""
    message_id: NotRequired[str | int]


class Interaction(TypedDict):
    """Interaction is a click on a button. The event's ID is the click's own."""
    token: NotRequired[str]
    """Token is the one that the connector was given with the button."""
    handle: NotRequired[str]
    """Handle is whatever a Go connector needs to answer the click on its platform. No agent sees it."""


class ReachReport(TypedDict):
    """ReachReport is a platform's word on one message that chatweir sent: the status of a lifecycle event."""
    message_id: NotRequired[str | int]
    """MessageID is the platform's id of the message, and Key the key of its part. One of them is enough."""
    key: NotRequired[str]
    state: Literal["sent", "failed", "delivered", "read"]
    code: NotRequired[str | int]
    error: NotRequired[str]
    """Error is the cause of a failure, for operators."""


class Mentions(TypedDict):
    """Mentions is what the connector found out about who a message addresses."""
    can_detect: NotRequired[bool]
    """CanDetect is false on a platform where mentions can't be seen. It defaults to true."""
    mentioned: NotRequired[bool]
    implicit: NotRequired[bool]
    """Implicit marks a message that addresses the bot without naming it, such as a reply to it."""
    any: NotRequired[bool]
    """Any is true when the message mentions anyone at all."""


class Verdict(TypedDict):
    """Verdict is a connector's own admission of an event."""
    kind: NotRequired[Literal["dispatch", "observe_only", "handled", "drop"]]
    reason: NotRequired[str]
    """Reason is a short code. It appears in stage events, so it must hold no message text."""
    record_history: NotRequired[bool]
    """RecordHistory keeps a dropped group message as pending history."""


class Event(TypedDict):
    """Event is one thing that happened on a platform, as a connector publishes it on chatweir.raw.<channel>.<account>."""
    id: str | int
    """ID is the platform's stable id for the message."""
    revision: NotRequired[str | int]
    """Revision tells an edit from a duplicate. A new revision that says the same as the last one is a duplicate too."""
    edited: NotRequired[bool]
    """Edited marks a changed message. Without it, only a new Revision of a message that chatweir has seen counts as one."""
    original_timestamp: NotRequired[str | int]
    """OriginalTimestamp is when an edited message was first written. An edit of a message that is too old for chatweir to compare it with starts no run."""
    kind: NotRequired[str]
    conversation: Conversation
    sender: NotRequired[Sender]
    """Sender is required for a message or a command."""
    can_start_run: NotRequired[bool]
    """CanStartRun overrides what Kind implies."""
    requires_immediate_ack: NotRequired[bool]
    timestamp: NotRequired[str | int]
    """Timestamp may be published as epoch milliseconds, epoch seconds or RFC 3339."""
    text: NotRequired[str]
    text_for_agent: NotRequired[str]
    """TextForAgent and TextForCommands default to Text."""
    text_for_commands: NotRequired[str]
    text_limit: NotRequired[int]
    """TextLimit is the length, in UTF-16 units, at which the platform's clients cut a long text into several messages. A message that comes near it waits a moment for the rest."""
    interaction: NotRequired[Interaction]
    """Interaction belongs to the kind interaction, and Reaction to the kind reaction."""
    reaction: NotRequired[Reaction]
    deleted: NotRequired[Deletion]
    """Deleted and Status belong to the kind lifecycle."""
    status: NotRequired[ReachReport]
    mentions: NotRequired[Mentions]
    media: NotRequired[list[Media]]
    supplemental: NotRequired[Supplemental]
    album: NotRequired[str | int]
    """Album groups messages that the platform delivers one by one but the sender wrote as one. They are merged after a quiet gap."""
    history: NotRequired[list[HistoryEntry]]
    """History, EnvelopeFrom and SenderLabel are used in place of chatweir's own."""
    envelope_from: NotRequired[str]
    sender_label: NotRequired[str]
    channel_context: NotRequired[Any]
    """ChannelContext is any object. Agents and hooks get it unchanged."""
    admission: NotRequired[Verdict]
    """Admission is the connector's own verdict."""
    access: NotRequired[Access]
    """Access is the connector's own identity matching, used in place of the lists."""
    route: NotRequired[Route]
    """Route overrides routing. It needs trust_routes."""
    reply: NotRequired[ReplyPlan]
    """Reply overrides where replies go."""


class Omission(TypedDict):
    """Omission is something of a payload that the platform could not show. The rest was sent without it."""
    what: NotRequired[Literal["reply_to", "thread", "media", "silent", "typing", "edit", "delete", "reconcile", "buttons", "react", "mention", "template"]]
    """What is media, buttons, react, mention or template."""
    name: NotRequired[str]
    """Name is the name of a file."""
    code: NotRequired[str]
    """Code is unsupported, or the connector's cause."""


class PartButton(TypedDict):
    """PartButton is a button as a connector shows it."""
    token: str
    """Token comes back in the event of a click. It is opaque, and at most 40 bytes of letters and digits."""
    label: str
    """Label is plain text. A connector shortens one that is too long for its platform."""
    style: NotRequired[Literal["primary", "danger"]]


class Part(TypedDict):
    """Part is one platform message: the request of the ops send, reconcile, edit, delete and react on chatweir.out.<channel>.<account>.<op>."""
    delivery_id: str
    part: int
    """Part counts from 0, up to Parts-1."""
    parts: int
    key: str
    """Key is the same on every attempt and replay of this part."""
    attempt: int
    deadline: str
    """Deadline is when the connector must abandon the attempt."""
    first_attempt_at: NotRequired[str]
    """FirstAttemptAt, on reconcile, bounds how far back to search."""
    to: str
    thread_id: NotRequired[str]
    reply_to_id: NotRequired[str]
    message_id: NotRequired[str]
    """MessageID is the platform message to edit, delete or react to."""
    text: str
    """Text is already in the account's markup and within its limit. Beside Media it is the caption."""
    media: NotRequired[list[Media]]
    """Media has at most one item. One with an id is in chatweir's store of files."""
    upload: NotRequired[str]
    """Upload is the handle that a Go adapter's Upload returned for Media."""
    silent: NotRequired[bool]
    buttons: NotRequired[list[PartButton]]
    """Buttons are on a delivery's last part only, which has text and no media. An edit without them removes them."""
    mentions: NotRequired[list[str]]
    """Mentions are the only ids that the part may notify. The text may name one as @id; the others go in front of it."""
    author: NotRequired[Author]
    """Author is set when a human wrote the part. It has their name, and no id."""
    emoji: NotRequired[str]
    """Emoji is the reaction of the op react."""
    template: NotRequired[Template]
    """Template is sent in place of Text."""
    reply: ReplyPlan
    traceparent: NotRequired[str]


class ReceiptPart(TypedDict):
    """ReceiptPart is one platform message in a receipt."""
    platform_message_id: NotRequired[str]
    index: NotRequired[int]
    """Index is the position of the result that it came from."""
    kind: NotRequired[str]
    """Kind is text, media, voice, poll, card, preview or unknown."""
    thread_id: NotRequired[str]
    reply_to_id: NotRequired[str]


class Receipt(TypedDict):
    """Receipt proves that a platform accepted a delivery, not that anyone read it."""
    platform_message_ids: NotRequired[list[str]]
    """PlatformMessageIDs are unique and in order."""
    primary_platform_message_id: NotRequired[str]
    parts: NotRequired[list[ReceiptPart]]
    thread_id: NotRequired[str]
    reply_to_id: NotRequired[str]
    sent_at: NotRequired[str]


class PayloadOutcome(TypedDict):
    """PayloadOutcome is what became of one payload of a batch."""
    delivery_id: NotRequired[str]
    status: Literal["queued", "held", "sending", "retrying", "sent", "suppressed", "partial_failed", "failed", "unknown", "cancelled"]
    reason: NotRequired[str]
    hook: NotRequired[Literal["reply_payload_sending", "message_sending", "message_sent"]]
    """Hook names the hook that cancelled or emptied a suppressed payload."""
    receipt: NotRequired[Receipt]
    left_out: NotRequired[list[Omission]]
    """LeftOut lists what the platform could not show."""


class SendAnswer(TypedDict):
    """SendAnswer answers a SendRequest."""
    status: Literal["queued", "held", "sending", "retrying", "sent", "suppressed", "partial_failed", "failed", "unknown", "cancelled"]
    """Status is queued, sent, suppressed, partial_failed, failed or unknown."""
    reason: NotRequired[str]
    error: NotRequired[str]
    stage: NotRequired[str]
    """Stage is where a failed batch stopped: admission, queue or platform_send."""
    sent_before_error: NotRequired[bool]
    """SentBeforeError is true when part of a failed batch is visible."""
    receipt: NotRequired[Receipt]
    payload_outcomes: list[PayloadOutcome]


class SendRequest(TypedDict):
    """SendRequest sends without an inbound message: the request on chatweir.send.<channel>.<account>."""
    to: NotRequired[str | int]
    """To is the destination. Without it, SessionKey's last route is."""
    session_key: NotRequired[str]
    thread_id: NotRequired[str | int]
    reply_to_id: NotRequired[str | int]
    text: NotRequired[str]
    media: NotRequired[list[Media]]
    silent: NotRequired[bool]
    """Silent asks the platform not to notify."""
    buttons: NotRequired[list[Button]]
    """Buttons make the payload a question, and Ask says who may answer it and for how long."""
    ask: NotRequired[Ask]
    react: NotRequired[str]
    """React is an emoji to put on the message that is answered, or on a send request's reply_to_id."""
    mentions: NotRequired[list[str]]
    """Mentions are the ids of the people whom the text may notify."""
    template: NotRequired[Template]
    """Template is sent in place of the text on a platform that has templates."""
    payloads: NotRequired[list[Payload]]
    author: NotRequired[Author]
    """Author is who wrote it. Its kind is system by default."""
    record: NotRequired[bool]
    """Record, unless it is false, adds the payloads to the session of their destination, which is created if need be."""
    idempotency_key: NotRequired[str | int]
    """IdempotencyKey makes a repeated request return the first batch."""
    not_before: NotRequired[str]
    expires_at: NotRequired[str]
    wait: NotRequired[bool]
    """Wait delays the answer until the batch has ended."""


class Typing(TypedDict):
    """Typing is the request of the op typing."""
    to: str
    thread_id: NotRequired[str]
    active: bool
