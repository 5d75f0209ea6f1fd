package queue

import (
	"context"
	"errors"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
)

const (

	// idleTime is the silence after which a peer is pinged again before it gets work.
	idleTime = 2 * time.Second
	// While a peer is away, the pause between tries doubles from the first to the last of these.
	firstPause, lastPause = 20 * time.Millisecond, time.Second
)

// Presence keeps work from an agent or connector that is away, so that waiting
// uses no attempt. It lives in memory: after a restart every peer is in doubt.
type Presence struct {
	// Key names its effect and its wake. It must be unique in the machine.
	Key string

	seen    time.Time // of the last answer; zero while in doubt
	waiting bool      // for a ping or a pause
	absent  bool
	missed  bool // work found nobody, and none has been answered since
	probed  bool // one piece of work is out to see if that has changed
	pause   time.Duration
}

// Absent reports whether the peer was found to be away.
func (p *Presence) Absent() bool { return p.absent }

// Admit reports whether one more piece of work may start now. Ask only when
// there is one: a doubt starts a ping, and Pump runs again when it ends.
// pinger is nil for a peer that can't be pinged.
func (p *Presence) Admit(tx step.Tx, pinger channel.Pinger) bool {
	switch {
	case p.waiting:
		return false
	case pinger != nil && tx.Now().Sub(p.seen).Abs() > idleTime:
		p.ping(tx, pinger)
		return false
	case p.missed && p.probed:
		return false
	case p.missed:
		// The probe may never go out, or be slow to answer: then the rest follow after a while.
		p.probed = true
		tx.Wake(p.Key, tx.Now().Add(lastPause), func(tx step.Tx) error {
			if p.probed { // else it was answered, or timed out and left a doubt
				p.Answered(tx)
			}
			return nil
		})
	}
	return true
}

// Answered notes that the peer answered a piece of work.
func (p *Presence) Answered(tx step.Tx) {
	if !p.waiting {
		p.seen, p.absent, p.missed, p.probed, p.pause = tx.Now(), false, false, false, 0
	}
}

// TimedOut notes that a piece of work got no answer.
func (p *Presence) TimedOut() { p.seen, p.probed = time.Time{}, false }

// Missed notes that nobody was there to take a piece of work.
func (p *Presence) Missed(tx step.Tx) {
	if p.missed, p.probed = true, false; !p.waiting {
		p.rest(tx)
	}
}

func (p *Presence) rest(tx step.Tx) {
	p.seen, p.waiting, p.absent, p.pause = time.Time{}, true, true, min(max(2*p.pause, firstPause), lastPause)
	tx.Wake(p.Key, tx.Now().Add(p.pause), func(step.Tx) error { p.waiting = false; return nil })
}

func (p *Presence) ping(tx step.Tx, pinger channel.Pinger) {
	p.waiting = true
	tx.Wake(p.Key, tx.Now().Add(pingTimeout), func(tx step.Tx) error {
		tx.Cancel(p.Key)
		p.pause = 0 // the time-out was pause enough
		p.rest(tx)
		return nil
	})
	tx.Go(p.Key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		err := step.Guard(func() error { return pinger.Ping(ctx) })
		return func(tx step.Tx) error {
			if tx.Unwake(p.Key); err != nil && !errors.Is(err, errors.ErrUnsupported) {
				p.rest(tx)
				return nil
			}
			p.seen, p.waiting, p.absent, p.probed = tx.Now(), false, p.missed, false
			return nil
		}
	})
}
