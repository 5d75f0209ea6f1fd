package schemas

import (
	"encoding/json"
	"time"
)

// Event is one thing that happened on a platform, as a connector publishes it
// on chatweir.raw.<channel>.<account>.
type Event struct {
	// ID is the platform's stable id for the message.
	ID string `json:"id" jsonschema:"required,oneof_type=string;number"`
	// Revision tells an edit from a duplicate. A new revision that says the same as the last one is a duplicate too.
	Revision string `json:"revision,omitempty" jsonschema:"oneof_type=string;number"`
	// Edited marks a changed message. Without it, only a new Revision of a message that chatweir has seen counts as one.
	Edited bool `json:"edited,omitempty"`
	// OriginalTimestamp is when an edited message was first written. An edit of a message
	// that is too old for chatweir to compare it with starts no run.
	OriginalTimestamp time.Time `json:"original_timestamp,omitzero" jsonschema:"oneof_type=string;number"`

	Kind         EventKind    `json:"kind,omitempty"`
	Conversation Conversation `json:"conversation" jsonschema:"required"`
	// Sender is required for a message or a command.
	Sender Sender `json:"sender,omitzero"`
	// CanStartRun overrides what Kind implies.
	CanStartRun          *bool `json:"can_start_run,omitempty"`
	RequiresImmediateAck bool  `json:"requires_immediate_ack,omitempty"`
	// Timestamp may be published as epoch milliseconds, epoch seconds or RFC 3339.
	Timestamp time.Time `json:"timestamp,omitzero" jsonschema:"oneof_type=string;number"`

	Text string `json:"text,omitempty"`
	// TextForAgent and TextForCommands default to Text.
	TextForAgent    string `json:"text_for_agent,omitempty"`
	TextForCommands string `json:"text_for_commands,omitempty"`
	// TextLimit is the length, in UTF-16 units, at which the platform's clients cut a long text into
	// several messages. A message that comes near it waits a moment for the rest.
	TextLimit int `json:"text_limit,omitempty"`

	// Interaction belongs to the kind interaction, and Reaction to the kind reaction.
	Interaction *Interaction `json:"interaction,omitempty"`
	Reaction    *Reaction    `json:"reaction,omitempty"`
	// Deleted and Status belong to the kind lifecycle.
	Deleted *Deletion    `json:"deleted,omitempty"`
	Status  *ReachReport `json:"status,omitempty"`

	Mentions     Mentions      `json:"mentions,omitzero"`
	Media        []Media       `json:"media,omitempty"`
	Supplemental *Supplemental `json:"supplemental,omitempty"`
	// Album groups messages that the platform delivers one by one but the
	// sender wrote as one. They are merged after a quiet gap.
	Album string `json:"album,omitempty" jsonschema:"oneof_type=string;number"`

	// History, EnvelopeFrom and SenderLabel are used in place of chatweir's own.
	History      []HistoryEntry `json:"history,omitempty"`
	EnvelopeFrom string         `json:"envelope_from,omitempty"`
	SenderLabel  string         `json:"sender_label,omitempty"`
	// ChannelContext is any object. Agents and hooks get it unchanged.
	ChannelContext json.RawMessage `json:"channel_context,omitempty"`

	// Admission is the connector's own verdict.
	Admission *Verdict `json:"admission,omitempty"`
	// Access is the connector's own identity matching, used in place of the lists.
	Access *Access `json:"access,omitempty"`
	// Route overrides routing. It needs trust_routes.
	Route *Route `json:"route,omitempty"`
	// Reply overrides where replies go.
	Reply *ReplyPlan `json:"reply,omitempty"`
}

// EventKind is the class of an event. Empty means [KindMessage].
type EventKind string

// The kinds of event. Only the first two start a run by default.
const (
	KindMessage     EventKind = "message"
	KindCommand     EventKind = "command"
	KindInteraction EventKind = "interaction"
	KindReaction    EventKind = "reaction"
	KindLifecycle   EventKind = "lifecycle"
	KindUnknown     EventKind = "unknown"
)

// Interaction is a click on a button. The event's ID is the click's own.
type Interaction struct {
	// Token is the one that the connector was given with the button.
	Token string `json:"token,omitempty"`
	// Handle is whatever a Go connector needs to answer the click on its platform. No agent sees it.
	Handle string `json:"handle,omitempty"`
}

// Reaction is an emoji that someone put on a message, or took off it.
type Reaction struct {
	Emoji     string `json:"emoji"`
	MessageID string `json:"message_id" jsonschema:"oneof_type=string;number"`
	Removed   bool   `json:"removed,omitempty"`
	// ToSelf says that the message is the bot's own. Without it, chatweir goes by its receipts.
	ToSelf bool `json:"to_self,omitempty"`
}

// Deletion names a message that was deleted on the platform.
type Deletion struct {
	MessageID string `json:"message_id" jsonschema:"oneof_type=string;number"`
}

// ConversationKind says who can read a conversation.
type ConversationKind string

// The kinds of conversation.
const (
	Direct  ConversationKind = "direct"
	Group   ConversationKind = "group"
	Channel ConversationKind = "channel"
)

// Conversation is where a message came from.
type Conversation struct {
	Kind            ConversationKind `json:"kind" jsonschema:"required"`
	ID              string           `json:"id" jsonschema:"required,oneof_type=string;number"`
	Label           string           `json:"label,omitempty"`
	SpaceID         string           `json:"space_id,omitempty" jsonschema:"oneof_type=string;number"`
	ParentID        string           `json:"parent_id,omitempty" jsonschema:"oneof_type=string;number"`
	ThreadID        string           `json:"thread_id,omitempty" jsonschema:"oneof_type=string;number"`
	NativeChannelID string           `json:"native_channel_id,omitempty" jsonschema:"oneof_type=string;number"`
	// FormerID is the id that the conversation had before the platform gave it a new one. One event of any
	// kind is enough: from then on the new id has the rights, bindings and session of the old one.
	FormerID string `json:"former_id,omitempty" jsonschema:"oneof_type=string;number"`
	// RoutePeer is matched against bindings, and names the session, in place
	// of the conversation's own peer.
	RoutePeer *Peer `json:"route_peer,omitempty"`
}

// Peer is the other side of a session: a sender in a direct conversation, else the conversation.
type Peer struct {
	Kind ConversationKind `json:"kind"`
	ID   string           `json:"id" jsonschema:"oneof_type=string;number"`
}

// Sender is the author of a message. Policy looks at ID alone, never at names.
type Sender struct {
	ID           string   `json:"id" jsonschema:"required,oneof_type=string;number"`
	Name         string   `json:"name,omitempty"`
	Username     string   `json:"username,omitempty"`
	Tag          string   `json:"tag,omitempty"`
	Roles        []string `json:"roles,omitempty"`
	IsBot        bool     `json:"is_bot,omitempty"`
	IsSelf       bool     `json:"is_self,omitempty"`
	DisplayLabel string   `json:"display_label,omitempty"`
}

// Mentions is what the connector found out about who a message addresses.
type Mentions struct {
	// CanDetect is false on a platform where mentions can't be seen. It defaults to true.
	CanDetect *bool `json:"can_detect,omitempty"`
	Mentioned bool  `json:"mentioned,omitempty"`
	// Implicit marks a message that addresses the bot without naming it, such as a reply to it.
	Implicit bool `json:"implicit,omitempty"`
	// Any is true when the message mentions anyone at all.
	Any bool `json:"any,omitempty"`
}

// Supplemental holds other messages that an event refers to.
type Supplemental struct {
	Quote         *Excerpt `json:"quote,omitempty"`
	Forwarded     *Excerpt `json:"forwarded,omitempty"`
	ThreadStarter *Excerpt `json:"thread_starter,omitempty"`
}

// Excerpt is a quoted, forwarded or thread-starting message.
type Excerpt struct {
	ID     string  `json:"id,omitempty" jsonschema:"oneof_type=string;number"`
	Text   string  `json:"text,omitempty"`
	Sender Sender  `json:"sender,omitzero"`
	Media  []Media `json:"media,omitempty"`
	// Inline marks a forward whose text and media are the event's own, so that hiding it hides those too.
	Inline bool `json:"inline,omitempty"`
	// SenderAllowed is what context_visibility filters by.
	SenderAllowed *bool `json:"sender_allowed,omitempty"`
}

// HistoryEntry is a group message that the agent has not seen yet.
type HistoryEntry struct {
	MessageID     string    `json:"message_id,omitempty" jsonschema:"oneof_type=string;number"`
	Sender        Sender    `json:"sender,omitzero"`
	Text          string    `json:"text"`
	Timestamp     time.Time `json:"timestamp,omitzero" jsonschema:"oneof_type=string;number"`
	SenderAllowed *bool     `json:"sender_allowed,omitempty"`
}

// Verdict is a connector's own admission of an event.
type Verdict struct {
	Kind Admission `json:"kind"`
	// Reason is a short code. It appears in stage events, so it must hold no message text.
	Reason string `json:"reason,omitempty"`
	// RecordHistory keeps a dropped group message as pending history.
	RecordHistory bool `json:"record_history,omitempty"`
}

// DMAccess is a connector's verdict on the sender of a direct message.
type DMAccess string

// The verdicts on a direct message.
const (
	DMAllow DMAccess = "allow"
	DMPair  DMAccess = "pair"
	DMDeny  DMAccess = "deny"
)

// Access holds a connector's own identity matching. What it leaves out, the lists decide.
type Access struct {
	DM                DMAccess `json:"dm,omitempty"`
	GroupAllowed      *bool    `json:"group_allowed,omitempty"`
	SenderAllowed     *bool    `json:"sender_allowed,omitempty"`
	CommandAuthorized *bool    `json:"command_authorized,omitempty"`
}

// Route says who handles a message.
type Route struct {
	Agent string `json:"agent,omitempty"`
	// Account is the account of the same channel that replies leave through.
	Account    string `json:"account,omitempty"`
	SessionKey string `json:"session_key,omitempty"`
	// DispatchSessionKey is the session that the run queues in. It defaults to SessionKey.
	DispatchSessionKey string `json:"dispatch_session_key,omitempty"`
	// PersistedSessionKey is the session row that is written. It defaults to SessionKey.
	PersistedSessionKey   string `json:"persisted_session_key,omitempty"`
	ParentSessionKey      string `json:"parent_session_key,omitempty"`
	ModelParentSessionKey string `json:"model_parent_session_key,omitempty"`
	MainSessionKey        string `json:"main_session_key,omitempty"`
	// CreateIfMissing and UpdateLastRoute default to true.
	CreateIfMissing *bool `json:"create_if_missing,omitempty"`
	UpdateLastRoute *bool `json:"update_last_route,omitempty"`
}

// ReplyMode says how a reply attaches to the message that it answers.
type ReplyMode string

// The reply modes.
const (
	ReplyInThread  ReplyMode = "thread"
	ReplyAnchored  ReplyMode = "reply"
	ReplyInChannel ReplyMode = "channel"
	ReplyDirect    ReplyMode = "direct"
	ReplyNone      ReplyMode = "none"
)

// ReplyPlan says where replies go. An agent's answer can't change it.
type ReplyPlan struct {
	To              string    `json:"to,omitempty" jsonschema:"oneof_type=string;number"`
	OriginatingTo   string    `json:"originating_to,omitempty" jsonschema:"oneof_type=string;number"`
	NativeChannelID string    `json:"native_channel_id,omitempty" jsonschema:"oneof_type=string;number"`
	ReplyTarget     string    `json:"reply_target,omitempty" jsonschema:"oneof_type=string;number"`
	DeliveryTarget  string    `json:"delivery_target,omitempty" jsonschema:"oneof_type=string;number"`
	ReplyToID       string    `json:"reply_to_id,omitempty" jsonschema:"oneof_type=string;number"`
	ReplyToIDFull   string    `json:"reply_to_id_full,omitempty" jsonschema:"oneof_type=string;number"`
	ThreadID        string    `json:"thread_id,omitempty" jsonschema:"oneof_type=string;number"`
	ThreadParentID  string    `json:"thread_parent_id,omitempty" jsonschema:"oneof_type=string;number"`
	Mode            ReplyMode `json:"mode,omitempty"`
	// Handle is the connector's own means of answering this one event, such as an address that the platform
	// gave for it. Only the connector gets it back, and a plan that has one does not become the last route.
	Handle string `json:"handle,omitempty"`
}
