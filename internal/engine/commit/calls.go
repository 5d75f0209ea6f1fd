package commit

import (
	"cmp"
	"errors"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

const (
	actionPrefix    = "\x00action"
	actionRetention = 400 * 24 * time.Hour
)

// IsCommand reports whether the unit answers a call with a command, through [Stage.Call].
func IsCommand(unit step.Unit, call step.Call) bool {
	return !call.DryRun && unit.Commands[call.Op] != nil
}

// IsQuery reports whether the unit answers a call with a query, through [Query].
func IsQuery(unit step.Unit, call step.Call) bool {
	return !IsCommand(unit, call) && (unit.Queries[call.Op] != nil || call.Op == ops.ActionsList)
}

// Call runs a command. answer is called once what it saw and did is committed.
// An operator's command that changed something is recorded in the same frame.
func (s *Stage) Call(call step.Call, answer func(step.Page, error)) {
	s.tx.now = s.options.Now().UTC()
	var page step.Page
	err := s.tx.Try(func(tx step.Tx) (err error) {
		before := s.tx.mark()
		if page, err = s.unit.Commands[call.Op](tx, call); err == nil && s.tx.mark() != before {
			return recordAction(tx, call, page)
		}
		return err
	})
	s.answers = append(s.answers, func() { answer(page, err) })
}

// recordAction counts a page's rows towards this stage's share of the call's entry in the record of operator actions.
func recordAction(tx step.Tx, call step.Call, page step.Page) error {
	if op, _ := ops.Find(call.Op); call.Action == nil && op.Changes && !op.Unrecorded {
		call.Action = ops.NewAction(tx.NewID(), call.Op, call.OpRequest)
	}
	if call.Action == nil {
		return nil
	}
	action, err := step.Load[schemas.OperatorAction](tx, actionPrefix+call.Action.ID)
	if err != nil {
		return err
	}
	if action == nil {
		action = new(*call.Action)
		action.Time = tx.Now()
	}
	for _, row := range page.Rows {
		var change schemas.Change
		if codec.Unmarshal(row.Value, &change) == nil {
			ops.CountChange(action, change)
		}
	}
	if action.Changed == 0 {
		return nil
	}
	step.Save(tx, actionPrefix+action.ID, action)
	for key := range tx.Scan(actionPrefix, actionPrefix+step.FirstID(tx.Now().Add(-actionRetention)), step.Ascending) {
		tx.Delete(key)
	}
	return nil
}

// Query answers a call from a snapshot of the state. Any goroutine may call it.
func Query(store *Store, unit step.Unit, now time.Time, call step.Call) (page step.Page, err error) {
	query := unit.Queries[call.Op]
	if call.Op == ops.ActionsList {
		query = listActions
	}
	if query == nil {
		return page, errors.ErrUnsupported
	}
	snapshot := store.Snapshot()
	defer snapshot.Close()
	err = guard.Call(func() (err error) {
		page, err = query(store.ReaderAt(snapshot, unit.Stage), now.UTC(), call)
		return err
	})
	return page, cmp.Or(store.Err(), err)
}

func listActions(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return step.Named(r, call, actionPrefix, func(_ string, value []byte) (*schemas.OperatorAction, error) {
		action, err := step.Parse[schemas.OperatorAction](value)
		if err != nil || !step.Matches(schemas.Filter{Since: call.Since, Until: call.Until}, schemas.Filter{}, action.Time) {
			return nil, err
		}
		return action, nil
	})
}
