package outbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

const suspicionTimeout = 5 * time.Second

// suspect follows a failure of an account's receiver. The platform may be down, so
// it is probed before the next send, and no reply has to end in doubt to show that.
func (m *machine) suspect(tx step.Tx, call step.Call) (step.Page, error) {
	a := m.account(tx, groupOf(call.Channel, call.Account))
	if !a.removed {
		_, a.suspected = a.settings.Adapter.(channel.Prober)
	}
	return step.Page{}, nil
}

// testSuspicion starts the probe of a suspected account, unless that is under way. A failure makes the account away at once.
func (a *account) testSuspicion(tx step.Tx) {
	if a.testing {
		return
	}
	a.testing = true
	key, checker := "suspect "+a.group, a.checker()
	done := func(err error) step.Step {
		failure := newOutcome(channel.Result{}, err)
		return func(tx step.Tx) error {
			tx.Unwake(key)
			a.suspected, a.testing = false, false
			if err == nil || errors.Is(err, errors.ErrUnsupported) {
				return nil
			}
			away := queue.Failure{Code: cmp.Or(failure.Code, schemas.AwayFailing), Cause: failure.Error, WholePeer: true, Wait: failure.wait()}
			a.peer.Failed(tx, a.peer.Begin(tx), away)
			a.failing = true
			a.storeOutage(tx)
			return nil
		}
	}
	setDeadline(tx, key, tx.Now().Add(suspicionTimeout), done(errTimedOut))
	tx.Go(key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		if checker == nil { // a reload has replaced the adapter
			return done(nil)
		}
		return done(guard.Call(func() error { return checker.Check(ctx) }))
	})
}
