package machine

import (
	"bytes"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// eraser makes one page of the op erase from one kind of row: a Change for
// each row that holds the text of call.Sender. tx is nil in a dry run.
type eraser func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error)

// WithErase gives a unit the op erase: over its failed events, then over each of erasers.
func (b *Base) WithErase(unit step.Unit, erasers ...eraser) step.Unit {
	erasers = append([]eraser{b.eraseFailed}, erasers...)
	// The cursor is the number of the eraser, then its own.
	erase := func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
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
	}
	unit.Queries[ops.Erase] = func(r step.Reader, _ time.Time, call step.Call) (step.Page, error) { return erase(r, nil, call) }
	unit.Commands[ops.Erase] = func(tx step.Tx, call step.Call) (step.Page, error) { return erase(tx, tx, call) }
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

func (b *Base) eraseFailed(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	account := call
	account.Filter = schemas.Filter{Channel: call.Channel, Account: call.Account}
	return EachFailed(b, r, account, func(kept *record.Record, _ time.Time) (*schemas.Change, error) {
		// Bytes that never parsed have no known sender, so those that name this one go.
		unparsed := kept.SenderID == "" && bytes.Contains(kept.Body, []byte(call.Sender))
		if !FromSender(kept, call) && !unparsed {
			return nil, nil
		}
		if tx != nil {
			ForgetFailed(tx, kept.Ref)
		}
		return Erased(call, kept.Ref, "failed_event"), nil
	})
}
