package record

import "github.com/chatweir/chatweir/schemas"

// Facts is what the stages have found out about an event, beyond the record's header.
type Facts struct {
	// MessageIDs lists the merged messages, oldest first. It is empty when nothing was merged.
	MessageIDs []string `json:"message_ids,omitempty"`
	// Twin marks a second copy of a message that adds a mention. Authorize lets
	// it run only if it dropped the first for want of one.
	Twin bool `json:"twin,omitempty"`
	// Seen is true while an event that preflight has deduplicated is with its
	// adapter, so that a retry after a failure there is not its own duplicate.
	Seen bool `json:"seen,omitempty"`

	// Route and Reply are set by resolve. Reply is settled: To is the final
	// destination, ThreadID its thread, and ReplyToID the anchor if there is one.
	Route     schemas.Route     `json:"route,omitzero"`
	Reply     schemas.ReplyPlan `json:"reply,omitzero"`
	Observers []Observer        `json:"observers,omitempty"`

	WasMentioned      bool `json:"was_mentioned,omitempty"`
	CommandAuthorized bool `json:"command_authorized,omitempty"`
	// Command is an authorised command that chatweir carries out itself. The
	// event stays open until dispatch, which ends it as handled.
	Command Command `json:"command,omitempty"`

	// SessionID is set by record.
	SessionID string `json:"session_id,omitempty"`
	// Dispatcher names the registered dispatcher that runs a prepared reply.
	Dispatcher string `json:"dispatcher,omitempty"`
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
