package machine

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// TraceOf tells a record's way so far. Its time is that of its last step.
func TraceOf(r *record.Record) *schemas.Trace {
	t := &schemas.Trace{
		Ref: r.Ref, Channel: r.Channel, Account: r.Account, ConversationID: r.ConversationID, MessageID: r.MessageID,
		SenderID: r.SenderID, SenderName: r.SenderName, Agent: r.Agent, SessionKey: r.SessionKey, Event: r.Outcome, Admission: r.Admission,
		Reason: r.Reason, Error: r.Error, MergedInto: r.MergedInto, Preview: r.Preview, Hint: r.Hint, Deliveries: r.Deliveries,
	}
	if run, err := r.Run.Get(); err == nil {
		t.RunReport = *run
	}
	for stage := range record.Outbox {
		if event, ok := r.StageEvent(stage); r.Passed[stage] != 0 && (ok || stage < r.EndedBy) {
			at := schemas.TraceStage{Stage: stage.String(), Event: schemas.EventDone, Time: time.UnixMicro(r.Passed[stage]).UTC()}
			if ok {
				at.Event = event.Event
			}
			t.Stages, t.Time = append(t.Stages, at), at.Time
		}
	}
	return t
}

// MayMatch rules a stored record out without decoding it: its header's strings are stored as they are.
func MayMatch(stored []byte, want schemas.Filter) bool {
	for _, id := range [...]string{want.MessageID, want.Ref, want.Sender, want.Conversation, want.To, want.Reason, want.Account, want.Channel} {
		if id != "" && !bytes.Contains(stored, []byte(id)) {
			return false
		}
	}
	return true
}

// MatchingTrace returns t if it passes the filter, whose statuses name events or admissions.
func MatchingTrace(t *schemas.Trace, want schemas.Filter) *schemas.Trace {
	have := schemas.Filter{
		Status: []string{t.Event}, Channel: t.Channel, Account: t.Account, Reason: t.Reason, Ref: t.Ref,
		MessageID: t.MessageID, Sender: t.SenderID, Conversation: t.ConversationID, To: t.ConversationID,
		SenderName: t.SenderName, Search: t.Preview,
	}
	// The stage that ended it is the first whose event is the outcome, or dispatch if it ran.
	have.Stage = record.Dispatch.String()
	if i := slices.IndexFunc(t.Stages, func(at schemas.TraceStage) bool { return at.Event != schemas.EventDone }); i >= 0 {
		have.Stage = t.Stages[i].Stage
	}
	// A stage's own time is that of its stage event, so what was counted from those in a span is found in the same span.
	changed := t.Time
	if i := slices.IndexFunc(t.Stages, func(at schemas.TraceStage) bool { return at.Stage == want.Stage }); i >= 0 {
		changed = t.Stages[i].Time
	}
	if slices.Contains(want.Status, string(t.Admission)) {
		have.Status[0] = string(t.Admission)
	}
	if !step.Matches(want, have, changed) {
		return nil
	}
	return t
}

// These start keys in finalize's state.
const (
	// TracePrefix is followed by an event's ref.
	TracePrefix = "t"
	// DeletedPrefix starts a row for each message that was deleted on its platform.
	DeletedPrefix = "d"
)

// DeletedKey returns the key that says that a message in r's conversation was deleted.
func DeletedKey(r *record.Record, messageID string) string {
	return DeletedPrefix + step.Key(r.Channel, r.Account, r.ConversationID, messageID)
}

// WasDeleted reports whether r's own message was deleted. traces reads finalize's state.
func WasDeleted(traces step.Reader, r *record.Record) bool {
	return traces.Get(DeletedKey(r, r.MessageID)) != nil
}

// KeyWindow narrows every scan of a reader to the keys from Lo up to Hi.
type KeyWindow struct {
	step.Reader
	Lo, Hi string
}

// Scan implements [step.Reader].
func (w KeyWindow) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return w.Reader.Scan(max(lo, w.Lo), min(hi, w.Hi), order)
}
