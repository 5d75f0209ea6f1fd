package commit_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// script is a machine that passes each record on after calling a function.
type script func(step.Tx, *record.Record) error

func (script) Start(step.Tx) error                   { return nil }
func (script) Pump(step.Tx) error                    { return nil }
func (script) Report(step.Tx, *schemas.Status) error { return nil }

func (s script) Record(tx step.Tx, r *record.Record) error {
	tx.Emit(r)
	return s(tx, r)
}

func (script) Fail(tx step.Tx, r *record.Record, cause error) error {
	r.Error = cause.Error()
	tx.Emit(r)
	return nil
}

func run(t *testing.T, machine script, commands map[string]step.Command) *steptest.Rig {
	return steptest.New(t, func(*commit.Store) []step.Unit {
		return []step.Unit{{Stage: record.Classify, Machine: machine, Commands: commands}}
	})
}

func TestAFailingRecordEndsAlone(t *testing.T) {
	var ran []string
	rig := run(t, func(tx step.Tx, r *record.Record) error {
		ref := r.Ref
		tx.Set(ref, []byte("x"))
		tx.Go(ref, func(context.Context, func(step.Step) error) step.Step { ran = append(ran, ref); return nil })
		if r.Ref = "changed"; ref == "panics" {
			panic("boom")
		} else if ref == "errs" {
			return errors.New("no")
		}
		return nil
	}, nil)
	rig.Write(record.Ingest, &record.Record{Ref: "a"}, &record.Record{Ref: "panics"}, &record.Record{Ref: "errs"}, &record.Record{Ref: "b"})

	var got []string
	for _, r := range rig.Records(record.Classify) {
		got = append(got, r.Ref+":"+r.Error)
	}
	if want := []string{"a:", "panics:panic: boom", "errs:no", "b:"}; !slices.Equal(got, want) {
		t.Errorf("records = %q, want %q", got, want)
	}
	if state := rig.State(record.Classify); len(state) != 2 || !slices.Equal(ran, []string{"a", "b"}) {
		t.Errorf("state = %v and effects = %v, want those of a and b", state, ran)
	}
}

func TestOneInputFillsSeveralFrames(t *testing.T) {
	rig := run(t, func(step.Tx, *record.Record) error { return nil }, nil)
	big := &record.Record{Body: []byte(strings.Repeat("x", 250<<10))}
	rig.Write(record.Ingest, big, big, big, big, big)
	first, err := rig.Logs[record.Classify].FrameAt(1)
	if err != nil || first.Cursor != (commit.Cursor{Next: 1, Skip: 2}) {
		t.Fatalf("the first frame's cursor = %+v, %v", first.Cursor, err)
	}
	if rig.Restart(); len(rig.Records(record.Classify)) != 5 {
		t.Errorf("%d records, want 5", len(rig.Records(record.Classify)))
	}
}

func TestACancelledEffectCountsForNothing(t *testing.T) {
	var cause error
	rig := run(t, func(tx step.Tx, r *record.Record) error {
		if r.Ref == "cancel" {
			tx.Cancel("k")
			return nil
		}
		tx.Go("k", func(ctx context.Context, _ func(step.Step) error) step.Step {
			cause = steptest.Hang(ctx)
			return func(tx step.Tx) error { tx.Set("late", []byte("x")); return nil }
		})
		return nil
	}, nil)
	rig.Write(record.Ingest, &record.Record{})
	rig.Write(record.Ingest, &record.Record{Ref: "cancel"})
	if !errors.Is(cause, step.ErrCancelled) || len(rig.State(record.Classify)) != 0 {
		t.Errorf("cause = %v, state = %v", cause, rig.State(record.Classify))
	}
}

func TestOperatorActionsAreRecordedWithTheirChange(t *testing.T) {
	rig := run(t, nil, map[string]step.Command{ops.OutboxPause: func(tx step.Tx, call step.Call) (step.Page, error) {
		if tx.Set("paused", []byte("x")); call.Account == "bad" {
			return step.Page{}, step.UsageError("no")
		}
		return step.One(&schemas.Change{Action: "pause"}), nil
	}})
	if _, err := steptest.Try[schemas.Change](rig, step.Call{Op: ops.OutboxPause, OpRequest: schemas.OpRequest{Filter: schemas.Filter{Account: "bad"}}}); err == nil || len(rig.State(record.Classify)) != 0 {
		t.Fatalf("a refused command left %v, %v", rig.State(record.Classify), err)
	}
	steptest.Rows[schemas.Change](rig, ops.OutboxPause, schemas.OpRequest{Actor: "root"})
	actions := steptest.Rows[schemas.OperatorAction](rig, ops.ActionsList, schemas.OpRequest{})
	if len(actions) != 1 || actions[0].Actor != "root" || actions[0].Op != ops.OutboxPause || actions[0].Changed != 1 {
		t.Errorf("actions = %+v", actions)
	}
}
