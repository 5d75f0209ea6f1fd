package schemas

import "time"

// Admission is what chatweir decided to do with an event.
type Admission string

// The four admissions.
const (
	// Dispatch runs the agent and delivers its reply.
	Dispatch Admission = "dispatch"
	// ObserveOnly runs the agent and shows nothing.
	ObserveOnly Admission = "observe_only"
	// Handled means that chatweir dealt with the event itself.
	Handled Admission = "handled"
	// Drop means that policy turned the event away.
	Drop Admission = "drop"
)

// Reasons for [Drop].
const (
	ReasonInvalid         = "invalid"
	ReasonUnknownAccount  = "unknown_account"
	ReasonEmpty           = "empty" // also of a suppressed delivery
	ReasonDuplicate       = "duplicate"
	ReasonSelf            = "self"
	ReasonBot             = "bot"
	ReasonBotLoop         = "bot_loop"
	ReasonStale           = "stale"
	ReasonDMDenied        = "dm_denied"
	ReasonPairingRequired = "pairing_required"
	ReasonGroupDenied     = "group_denied"
	ReasonSenderDenied    = "sender_denied"
	ReasonMissingMention  = "missing_mention"
	ReasonCommandDenied   = "command_denied"
	ReasonRateLimited     = "rate_limited"
	ReasonOverBudget      = "over_budget"
	ReasonRevoked         = "revoked" // the sender's approval was withdrawn while the message waited
	ReasonEditIgnored     = "edit_ignored"
	ReasonQuestionClosed  = "question_closed"
	ReasonNotAsked        = "not_asked"
	ReasonPaused          = "paused"
	ReasonErased          = "erased" // also of a cancelled delivery
)

// ReasonConnector stands in when a connector's own [Verdict] gives no reason, or one that is not a short code.
const ReasonConnector = "connector"

// Reasons for [Handled].
const (
	ReasonNotAMessage = "not_a_message"
	ReasonMerged      = "merged"
	ReasonCommand     = "command"
	ReasonEdited      = "edited"
	ReasonDeleted     = "deleted"
	ReasonReaction    = "reaction"
	ReasonReach       = "reach"
)

// Reasons for [Dispatch] and [ObserveOnly]. The last three are errors.
const (
	ReasonSilent       = "silent"
	ReasonCutOff       = "cut_off"
	ReasonCancelled    = "cancelled"
	ReasonAgentError   = "agent_error"
	ReasonInterrupted  = "interrupted"
	ReasonRecordFailed = "record_failed"
)

// Reasons of an event that a Go adapter's callback, or chatweir itself, failed on.
const (
	ReasonAdapterError  = "adapter_error"
	ReasonInternalError = "internal_error"
)

// EventReasons lists every reason that chatweir itself gives an event. A connector's [Verdict] may give others.
var EventReasons = []string{
	ReasonInvalid, ReasonUnknownAccount, ReasonEmpty, ReasonDuplicate, ReasonSelf, ReasonBot, ReasonBotLoop, ReasonStale,
	ReasonDMDenied, ReasonPairingRequired, ReasonGroupDenied, ReasonSenderDenied, ReasonMissingMention, ReasonCommandDenied,
	ReasonRateLimited, ReasonOverBudget, ReasonRevoked, ReasonEditIgnored, ReasonQuestionClosed, ReasonNotAsked, ReasonPaused, ReasonErased,
	ReasonConnector, ReasonNotAMessage, ReasonMerged, ReasonCommand, ReasonEdited, ReasonDeleted, ReasonReaction, ReasonReach,
	ReasonSilent, ReasonCutOff, ReasonCancelled, ReasonAgentError, ReasonInterrupted, ReasonRecordFailed, ReasonAdapterError, ReasonInternalError,
}

// What a stage did with an event. The stage outbox uses a [DeliveryStatus], or EventReplayed.
const (
	EventDone     = "done"
	EventDrop     = "drop"
	EventHandled  = "handled"
	EventError    = "error"
	EventReplayed = "replayed"
)

// What the stage record reports of a session, apart from any message.
const (
	EventPaused     = "paused"
	EventNeedsHuman = "needs_human"
	EventResumed    = "resumed"
	EventAssigned   = "assigned"
	EventReset      = "reset"
	// These three have the question's DeliveryID.
	EventAsked    = "asked"
	EventAnswered = "answered"
	EventExpired  = "expired"
)

// StageEvent reports one stage's decision. Messages on
// chatweir.events.<stage>.<channel>.<account> hold an array of them. None holds
// message text or the free text of an error.
type StageEvent struct {
	// ID stays the same when an event repeats after a crash.
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Stage string    `json:"stage"`
	Event string    `json:"event"`
	// Ref identifies the raw event in every stage.
	Ref            string    `json:"ref,omitempty"`
	Channel        string    `json:"channel"`
	Account        string    `json:"account"`
	ConversationID string    `json:"conversation_id,omitempty"`
	MessageID      string    `json:"message_id,omitempty"`
	Agent          string    `json:"agent,omitempty"`
	SessionKey     string    `json:"session_key,omitempty"`
	Admission      Admission `json:"admission,omitempty"`
	Reason         string    `json:"reason,omitempty"`
	// Deliveries and DurationMS are set by finalize.
	Deliveries []string `json:"deliveries,omitempty"`
	DurationMS *int64   `json:"duration_ms,omitempty"`
	// Usage is set by dispatch, for a run whose agent reported it.
	Usage Usage `json:"usage,omitzero"`
	// DeliveryID and Code are set by the outbox. The stage record sets DeliveryID for a question.
	DeliveryID string `json:"delivery_id,omitempty"`
	Code       string `json:"code,omitempty"`
}
