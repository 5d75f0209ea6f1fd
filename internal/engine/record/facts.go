package record

import "github.com/chatweir/chatweir/schemas"

// Facts is what the stages have found out about an event, beyond the record's header.
type Facts struct {
	// MessageIDs lists the merged messages, oldest first. It is empty when nothing was merged.
	MessageIDs []string `json:"message_ids,omitempty"`
	// TextEnds holds, for each of MessageIDs, where its words end in the merged text for the agent, in bytes.
	TextEnds []int `json:"text_ends,omitempty"`
	// Twin marks a second copy of a message that adds a mention. Authorize lets
	// it run only if it dropped the first for want of one.
	Twin bool `json:"twin,omitempty"`
	// Seen is true while an event that preflight has deduplicated is with its
	// adapter, so that a retry after a failure there is not its own duplicate.
	Seen bool `json:"seen,omitempty"`

	// ErasedSenders were erased while this raw payload waited for its adapter. Their events in it are dropped.
	ErasedSenders []string `json:"erased_senders,omitempty"`

	// Kind is empty for a message.
	Kind schemas.EventKind `json:"kind,omitempty"`
	// Edited marks a changed message, whose entry in the conversation it replaces.
	Edited bool `json:"edited,omitempty"`
	// Deleted names a message to forget.
	Deleted  *Deleted          `json:"deleted,omitempty"`
	Reaction *schemas.Reaction `json:"reaction,omitempty"`
	// Click is set for a click on a button, and for a message that answers a numbered question.
	Click *Click `json:"click,omitempty"`
	// Answer is set by record, for the click that counts and for the event that tells of an expiry.
	Answer *QuestionEnding `json:"answer,omitempty"`
	// NoRun marks an event that only changes the conversation. It stays open until
	// dispatch, which makes the change and ends it as handled with this reason.
	NoRun string `json:"no_run,omitempty"`

	// Route and Reply are set by resolve. Reply is settled: To is the final
	// destination, ThreadID its thread, and ReplyToID the anchor if there is one.
	Route     schemas.Route     `json:"route,omitzero"`
	Reply     schemas.ReplyPlan `json:"reply,omitzero"`
	Observers []Observer        `json:"observers,omitempty"`

	// WrittenAt is set by resolve, in Unix microseconds, for an event that reached chatweir long after its platform's time.
	WrittenAt int64 `json:"written_at,omitempty"`

	// Group is set by resolve, unless the conversation is direct.
	Group *Group `json:"group,omitempty"`

	WasMentioned      bool `json:"was_mentioned,omitempty"`
	CommandAuthorized bool `json:"command_authorized,omitempty"`
	// Command is a command that chatweir carries out itself. The event stays open until dispatch,
	// which ends it as handled. Only /stop comes this far unauthorised: it then stops the sender's own run alone.
	Command Command `json:"command,omitempty"`
	// Paired is true if only an operator's approval admitted the sender.
	Paired bool `json:"paired,omitempty"`

	// SessionID is set by record.
	SessionID string `json:"session_id,omitempty"`
	// Dispatcher names the registered dispatcher that runs a prepared reply.
	Dispatcher string `json:"dispatcher,omitempty"`
}

// Group is what a session's row keeps of a group or a channel.
type Group struct {
	Kind     schemas.ConversationKind `json:"kind"`
	Label    string                   `json:"label,omitempty"`
	FormerID string                   `json:"former_id,omitempty"`
}

// Deleted is a message that was deleted on its platform.
type Deleted struct {
	MessageID string `json:"message_id"`
	// Refs are the events that brought it and its edits, as far as preflight remembers them.
	Refs []string `json:"refs,omitempty"`
	// DeliveryID is set if the message was one of the bot's own.
	DeliveryID string `json:"delivery_id,omitempty"`
}

// Click is an answer to a question that the stage record has yet to judge.
type Click struct {
	Token string `json:"token"`
	// Handle is the connector's own, and lets it tell the person what came of the click.
	Handle string `json:"handle,omitempty"`
	// Typed is true for a number or a label that came as a message.
	Typed bool `json:"typed,omitempty"`
}

// Observer is an agent that sees an event beside the one that answers it.
type Observer struct {
	Agent      string `json:"agent"`
	SessionKey string `json:"session_key"`
	// SessionID is set by record.
	SessionID string `json:"session_id,omitempty"`
}

// Command is one of chatweir's own commands.
type Command string

// The commands that chatweir carries out.
const (
	CommandNew   Command = "new"
	CommandReset Command = "reset"
	CommandStop  Command = "stop"
)
