package machine

import (
	"bytes"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/parse"
)

// Eraser makes one page of the op erase from one kind of row: a Change for
// each row that holds the text of call.Sender. tx is nil in a dry run.
type Eraser func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error)

// WithErase gives a unit the op erase: over its failed events, then over each of erasers.
func (b *Base) WithErase(unit step.Unit, erasers ...Eraser) step.Unit {
	erasers = append([]Eraser{b.eraseFailed}, erasers...)
	// The cursor is the number of the eraser, then its own.
	unit.AddChange(ops.Erase, func(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
		at := 0
		if call.After != "" {
			at, call.After = min(int(call.After[0]), len(erasers)-1), call.After[1:]
		}
		page, err := erasers[at](r, tx, call)
		if page.Next != nil {
			page.Next = append([]byte{byte(at)}, page.Next...)
		} else if at+1 < len(erasers) {
			page.Next = []byte{byte(at + 1)}
		}
		return page, err
	})
	return unit
}

// Erased is the row that reports one erasure. what names the kind of row.
func Erased(call step.Call, id, what string) *schemas.Change {
	return &schemas.Change{ID: id, Action: "erase", Reason: what, Channel: call.Channel, Account: call.Account}
}

// FromSender reports whether r is an event of the sender that call erases.
func FromSender(r *record.Record, call step.Call) bool {
	return r.Channel == call.Channel && r.Account == call.Account && r.SenderID == call.Sender
}

// EndErased ends a waiting event whose sender is erased. One that had its outcome keeps it.
func (b *Base) EndErased(tx step.Tx, r *record.Record) {
	ForgetWords(r)
	r.Kind = record.Inbound
	if !r.Ended() {
		r.End(b.Stage, schemas.EventDrop, schemas.Drop, schemas.ReasonErased)
	}
	r.Slim()
	tx.Emit(r)
}

// unreadAuthors returns who wrote a record of the erased sender's account whose bytes have not been read as an event.
func unreadAuthors(r *record.Record, call step.Call) []string {
	if r.Channel != call.Channel || r.Account != call.Account || r.SenderID != "" {
		return nil
	}
	return parse.Authors(r.Body)
}

// WrittenBy reports whether r is an event of the erased sender, or unread bytes with a message of theirs.
func WrittenBy(r *record.Record, call step.Call) bool {
	return FromSender(r, call) || slices.Contains(unreadAuthors(r, call), call.Sender)
}

// onlyAuthor reports whether r is an unread payload that holds messages of the erased sender and nobody else.
func onlyAuthor(r *record.Record, call step.Call) bool {
	return slices.Equal(unreadAuthors(r, call), []string{call.Sender})
}

// markErasedSender notes the erasure in an unread payload that may hold a message of the sender. Only its adapter can tell.
func markErasedSender(r *record.Record, call step.Call) bool {
	if r.Channel != call.Channel || r.Account != call.Account || r.Kind != record.Raw || !bytes.Contains(r.Body, []byte(call.Sender)) {
		return false
	}
	if authors := unreadAuthors(r, call); len(authors) > 0 && !slices.Contains(authors, call.Sender) {
		return false
	}
	marked := false
	err := ChangeFacts(r, func(facts *record.Facts) {
		marked = !slices.Contains(facts.ErasedSenders, call.Sender)
		if marked {
			facts.ErasedSenders = append(facts.ErasedSenders, call.Sender)
		}
	})
	return marked && err == nil
}

// EraseQuoted removes the sender's quoted and earlier messages from another's
// event that has not passed assemble, and reports whether there were any.
func EraseQuoted(r *record.Record, call step.Call) (found bool) {
	if r.Channel != call.Channel || r.Account != call.Account || r.Event.IsZero() {
		return false
	}
	event, err := r.Event.Get()
	if err != nil {
		return false
	}
	entries := len(event.History)
	event.History = slices.DeleteFunc(event.History, func(h schemas.HistoryEntry) bool { return h.Sender.ID == call.Sender })
	found = len(event.History) < entries
	if event.Supplemental != nil {
		for _, excerpt := range fit.Excerpts(event.Supplemental) {
			if *excerpt != nil && (*excerpt).Sender.ID == call.Sender {
				*excerpt, found = nil, true
			}
		}
	}
	if found {
		r.Event.Set(event)
	}
	return found
}

func (b *Base) eraseFailed(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	account := call
	account.Filter = schemas.Filter{Channel: call.Channel, Account: call.Account}
	return EachFailed(b, r, account, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
		switch {
		case WrittenBy(kept, call):
			if tx != nil {
				ForgetFailed(tx, kept.Ref)
			}
		case EraseQuoted(kept, call):
			if tx != nil {
				SaveFailed(tx, kept)
			}
		default:
			return nil, nil
		}
		return Erased(call, kept.Ref, "failed_event"), nil
	})
}
