package queue_test

import (
	"errors"
	"flag"
	"log"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// TestMain keeps the property tests quick.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "40"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// host is a machine that runs a test's steps, on real commits.
type host struct {
	*steptest.Rig
	start, pump func(step.Tx)
	next        step.Step
}

// newHost calls start at once and after each restart, and pump, unless nil, at the end of each frame.
func newHost(t testing.TB, start, pump func(step.Tx)) *host {
	h := &host{start: start, pump: pump}
	h.Rig = steptest.New(t, func(*commit.Store) []step.Unit {
		return []step.Unit{{Stage: record.Dispatch, Machine: h, Commands: map[string]step.Command{
			"step": func(tx step.Tx, _ step.Call) (step.Page, error) { return step.Page{}, h.next(tx) },
		}}}
	})
	return h
}

func (h *host) Start(tx step.Tx) error { h.start(tx); return nil }

func (h *host) Pump(tx step.Tx) error {
	if h.pump != nil {
		h.pump(tx)
	}
	return nil
}

func (*host) Record(step.Tx, *record.Record) error      { return nil }
func (*host) Fail(step.Tx, *record.Record, error) error { return nil }
func (*host) Report(step.Tx, *schemas.Status) error     { return nil }

// do commits fn as one frame. fn must not fail the test: its panic would only roll it back.
func (h *host) do(fn func(step.Tx)) {
	h.next = func(tx step.Tx) error { fn(tx); return nil }
	if _, err := steptest.Try[struct{}](h.Rig, step.Call{Op: "step"}); err != nil {
		h.T.Fatal(err)
	}
}

// undone runs fn and rolls it back.
func undone(tx step.Tx, fn func(step.Tx)) {
	_ = tx.Try(func(tx step.Tx) error { fn(tx); return errors.New("roll back") })
}

func (h *host) reader() step.Reader { return h.Store.Reader(record.Dispatch) }
