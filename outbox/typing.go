package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// typingPeriod is below the five seconds after which platforms drop the sign. It is also each call's time-out.
	typingPeriod = 4 * time.Second
	// maxTyping ends the typing of a run that never says it is over.
	maxTyping = 15 * time.Minute
	// stopTries is how often a stop is tried while nobody takes it.
	stopTries = 5
)

// typing is stored from before the sign shows until it was stopped, so that a start after a crash can stop it.
type typing struct {
	Channel string `json:"c"`
	Account string `json:"a"`
	To      string `json:"t"`
	Thread  string `json:"h,omitempty"`
	// Until is zero once it should stop.
	Until millis `json:"u,omitempty"`
}

// typist makes the calls for one run, one at a time, so that a stop is never overtaken.
type typist struct {
	calling, shown bool
	stops          int
}

func (m *machine) startTyping(tx step.Tx, d *delivery) {
	a := m.account(tx, d.group())
	if a.removed || !a.can(schemas.CanType) || tx.Draining() || m.admit(tx, a, channel.Live, d) != nil {
		return
	}
	step.Save(tx, typingPrefix+d.Ref, &typing{d.Channel, d.Account, d.Plan.To, d.Plan.ThreadID, toMillis(tx.Now().Add(maxTyping))})
	m.typingMoved = append(m.typingMoved, d.Ref)
}

// loadTyping returns a run's row, or nil. One that can't be read is deleted: the platform drops the sign by itself.
func loadTyping(tx step.Tx, ref string) *typing {
	row, err := step.Load[typing](tx, typingPrefix+ref)
	if err != nil {
		tx.Delete(typingPrefix + ref)
	}
	return row
}

func (m *machine) stopTyping(tx step.Tx, ref string) {
	if row := loadTyping(tx, ref); row != nil {
		row.Until = 0
		step.Save(tx, typingPrefix+ref, row)
		m.typingMoved = append(m.typingMoved, ref)
	}
}

// stopTypists stops all typing, at a start and when draining. A run that is called again asks for it anew.
func (m *machine) stopTypists(tx step.Tx) {
	for ref := range step.Under(tx, typingPrefix) {
		if m.typists[ref] == nil {
			m.typists[ref] = &typist{shown: true}
		}
		m.stopTyping(tx, ref)
	}
}

func (m *machine) pumpTypists(tx step.Tx) {
	moved := m.typingMoved
	m.typingMoved = nil
	for _, ref := range moved {
		m.pumpTypist(tx, ref)
	}
}

// pumpTypist makes the call that a run's row asks for.
func (m *machine) pumpTypist(tx step.Tx, ref string) {
	row, t, key := loadTyping(tx, ref), m.typists[ref], "typing "+ref
	if row == nil || (t != nil && t.calling) {
		return
	}
	if t == nil {
		t = new(typist)
		m.typists[ref] = t
	}
	a := m.account(tx, groupOf(row.Channel, row.Account))
	active := toMillis(tx.Now()) < row.Until && !a.removed && !m.pauses.on(a.channel, a.name) && !a.peer.Holding()
	if a.removed || !a.can(schemas.CanType) || (!active && !t.shown) {
		tx.Unwake(key)
		tx.Delete(typingPrefix + ref)
		delete(m.typists, ref)
		return
	}

	again := func(step.Tx) error {
		m.typingMoved = append(m.typingMoved, ref)
		return nil
	}
	next := tx.Now().Add(typingPeriod)
	done := func(absent bool) step.Step {
		return func(tx step.Tx) error {
			t.calling = false
			if !active {
				t.stops++
				t.shown = absent && t.stops < stopTries && !tx.Draining()
			}
			// A change that came during the call is acted on now.
			if now := loadTyping(tx, ref); now == nil || !t.shown || *now != *row {
				tx.Unwake(key)
				return again(tx)
			}
			tx.Wake(key, next, again)
			return nil
		}
	}
	typer, request := a.settings.Adapter.(channel.Typer), schemas.Typing{To: row.To, ThreadID: row.Thread, Active: active}
	t.calling, t.shown = true, true
	setDeadline(tx, key, next, done(false))
	tx.Go(key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		return done(errors.Is(guard.Call(func() error { return typer.Typing(ctx, request) }), channel.ErrAbsent))
	})
}
