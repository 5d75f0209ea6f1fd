// Package record defines what the stages pass to each other through their logs.
package record

import (
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// Kind is what a record is for. Its number is part of the stored format.
type Kind uint8

// The kinds of record.
const (
	// Inbound is an event. Every stage passes it on exactly once, ended or not.
	Inbound Kind = iota
	// Raw is one event's bytes from the raw stream: ingest's input.
	Raw
	// Interim carries the Replies of a run that is still open to the outbox.
	// It makes no stage event, and finalize ignores it.
	Interim
	// Note is a stage event and nothing more: an observer's run, or a change in the outbox.
	Note
	// Update is news about a session that is no event: see [SessionUpdate]. It makes
	// a stage event only in the log of the stage that has ended it, and finalize ignores it.
	Update

	// kinds is how many there are.
	kinds
)

// Record is one entry of a frame. The header is decoded by every stage, a
// section only by those that read it.
type Record struct {
	Kind Kind `json:"kind"`

	Ref            string `json:"ref,omitempty"`
	Channel        string `json:"channel,omitempty"`
	Account        string `json:"account,omitempty"`
	ConversationID string `json:"conversation_id,omitempty"`
	MessageID      string `json:"message_id,omitempty"`
	SenderID       string `json:"sender_id,omitempty"`
	Agent          string `json:"agent,omitempty"`
	SessionKey     string `json:"session_key,omitempty"`

	Admission schemas.Admission `json:"admission,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	// Outcome is empty until the stage EndedBy ends the event; then it is that
	// stage's event: done, drop, handled or error. On a Note it is the event to report.
	Outcome string `json:"outcome,omitempty"`
	EndedBy Stage  `json:"ended_by,omitempty"`

	// SenderName, Error, Hint, Preview and MergedInto are for the trace, never for a stage event.
	SenderName string `json:"sender_name,omitempty"`
	Error      string `json:"error,omitempty"`
	Hint       string `json:"hint,omitempty"`
	Preview    string `json:"preview,omitempty"`
	MergedInto string `json:"merged_into,omitempty"`

	Traceparent string `json:"traceparent,omitempty"`
	// Deliveries are the ids of the event's replies. On a Note of the outbox
	// it is the one delivery, and Code its connector's code.
	Deliveries []string `json:"deliveries,omitempty"`
	Code       string   `json:"code,omitempty"`

	// Accepted is when the raw stream stored the event, and Passed when each
	// stage wrote it, in Unix microseconds. Emitting a record sets Passed.
	Accepted int64         `json:"accepted,omitempty"`
	Passed   [Stages]int64 `json:"passed"`

	// Body and Meta are the raw bytes, and a receiver's facts about them.
	Body []byte                     `json:"body,omitempty"`
	Meta Section[map[string]string] `json:"meta,omitzero"`

	Event   Section[schemas.Event] `json:"event,omitzero"`
	Facts   Section[Facts]         `json:"facts,omitzero"`
	Context Section[Prompt]        `json:"context,omitzero"` // see SetPrompt and FullContext
	Replies Section[[]Reply]       `json:"replies,omitzero"`
	Update  Section[SessionUpdate] `json:"update,omitzero"`
	// Run is what dispatch reports of the event's run. It stays in the trace.
	Run Section[schemas.RunReport] `json:"run,omitzero"`
}

// Ended reports whether a stage has decided the event's outcome.
func (r *Record) Ended() bool { return r.Outcome != "" }

// End decides the event's outcome.
func (r *Record) End(by Stage, outcome string, admission schemas.Admission, reason string) {
	r.EndedBy, r.Outcome, r.Admission, r.Reason = by, outcome, admission, reason
}

// Slim drops the sections that no stage reads of an ended event. Its replies stay.
func (r *Record) Slim() {
	r.Body = nil
	r.Meta.Clear()
	r.Event.Clear()
	r.Context.Clear()
}

// StageEvent returns what a record in the log of stage reports, without its ID.
func (r *Record) StageEvent(stage Stage) (schemas.StageEvent, bool) {
	passedThrough := r.Kind == Inbound && r.Ended() && r.EndedBy != stage && stage != Finalize
	silentUpdate := r.Kind == Update && (!r.Ended() || r.EndedBy != stage)
	if r.Kind == Interim || r.Kind == Raw || passedThrough || silentUpdate {
		return schemas.StageEvent{}, false
	}
	event := schemas.StageEvent{
		Time: time.UnixMicro(r.Passed[stage]).UTC(), Stage: stage.String(), Event: r.Outcome,
		Ref: r.Ref, Channel: r.Channel, Account: r.Account, ConversationID: r.ConversationID, MessageID: r.MessageID,
		Agent: r.Agent, SessionKey: r.SessionKey, Admission: r.Admission, Reason: r.Reason, Code: r.Code,
	}
	switch {
	case !r.Ended():
		event.Event = schemas.EventDone
	case stage == Finalize:
		event.Deliveries, event.DurationMS = r.Deliveries, new(max(0, r.Passed[stage]-r.Accepted)/1000)
	case (stage == Outbox || r.Kind == Update) && len(r.Deliveries) > 0:
		event.DeliveryID = r.Deliveries[0]
	}
	if stage == Dispatch && !r.Run.IsZero() {
		if run, err := r.Run.Get(); err == nil {
			event.Usage = run.Usage
		}
	}
	return event, true
}
