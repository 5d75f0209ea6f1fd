package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// failuresToAway is how many calls must fail in a row before a peer is away.
	failuresToAway = 3
	pingTimeout    = time.Second
	checkTimeout   = 10 * time.Second
	// pingAfter is the silence after which a peer is pinged again before it gets work.
	pingAfter = 2 * time.Second
	// Looking for an absent peer costs nobody anything, so those pauses stay short.
	firstAbsentPause, lastAbsentPause = 20 * time.Millisecond, time.Second
	// The pause between the probes of a failing peer doubles from the first to the last of these.
	firstProbePause, lastProbePause = 500 * time.Millisecond, 30 * time.Second
	// lastRepeatPause is how far work that has failed before can lengthen that pause. The
	// fault may lie in that work, and then new work should not wait long for its turn.
	lastRepeatPause = 5 * time.Second
	maxCauseBytes   = 512
)

// Peer keeps work from an agent, an account or a hook that is away.
//
// A peer is away once nobody takes its calls, once it says that no call can work,
// or once three calls in a row have failed. Its work then waits. After each pause
// the peer is pinged and checked, if it can be, and is then given one call, the
// probe. The probe's answer brings it back, and its failure lengthens the pause.
//
// A machine asks Ready before it takes work, calls Begin for each call that it
// makes, and ends each with Answered, Failed or Abandoned.
//
// A Peer lives in memory, so after a restart every peer is in doubt. A rollback
// does not undo its methods.
type Peer struct {
	// Key names its effect and its wakes. It must be unique in the machine.
	Key string
	// Log gets a line when the peer goes away and when it returns. Its attributes name the peer.
	Log *slog.Logger

	lastCall   Call
	answeredAt time.Time // when a call was last answered
	seenAt     time.Time // when a call or a ping was last answered; zero while in doubt
	testing    bool      // a ping or a check is under way

	streak streak
}

// streak is what has gone wrong since the peer last answered a call.
type streak struct {
	failures    int
	code, cause string
	callFailed  bool // and not only pings
	// awaySince is zero until the peer is away.
	awaySince time.Time
	// firstWork is the work that failed first, and widespread says that more than it has failed.
	firstWork  string
	widespread bool

	// holding means that work waits. It began after the call heldAfter.
	holding   bool
	heldAfter Call
	pause     time.Duration
	pauseEnd  time.Time
	// pauseFrom is when the pause began. It tells a clock that was set back.
	pauseFrom time.Time
	checked   bool // a check has passed since the last failure
	probe     Call // the one call that is out while work waits, or 0
}

// Call identifies one call of a [Peer]. The zero Call is none.
type Call uint64

// Failure is a call that failed for a cause that may pass. A call that the peer
// refuses for good was answered.
type Failure struct {
	// Code is short and stable. With [schemas.AwayAbsent] the peer is away at
	// once, and after [schemas.AwayTimeout] it is pinged before its next call.
	Code string
	// Cause is shown to operators and logged, so it holds no secret.
	Cause string
	// WholePeer means that no call can work for now, so that the peer is away at once.
	WholePeer bool
	// Wait is the pause that the peer asked for. It counts once work waits.
	Wait time.Duration

	// Work and FirstFailed are for work that is tried again after a pause of its own: its
	// id, and when it first failed if that was before. Work that fails while other work
	// succeeds does not count against the peer, and work that fails alone holds up no other.
	Work        string
	FirstFailed time.Time
}

// Away returns why the peer is away, or nil if it is not.
func (p *Peer) Away() *schemas.Away {
	s := &p.streak
	if s.awaySince.IsZero() {
		return nil
	}
	return &schemas.Away{Code: s.code, Cause: s.cause, Since: s.awaySince.UTC(), Failures: s.failures}
}

// Holding reports whether work waits, so that any call that begins now is the probe.
func (p *Peer) Holding() bool { return p.streak.holding }

// Testing reports whether a ping or a check is under way.
func (p *Peer) Testing() bool { return p.testing }

// NextProbe returns when the present pause ends.
func (p *Peer) NextProbe() time.Time { return p.streak.pauseEnd }

// Ready reports whether one more call may begin now. Ask only when there is work: it
// may start a ping, a check or a wake, and Pump runs again when that ends.
//
// A pinger is asked after every doubt and every idle spell. A checker is asked only
// before a probe, and keeps work from a peer whose failures leave a doubt. Either may be nil.
func (p *Peer) Ready(tx step.Tx, pinger channel.Pinger, checker channel.Checker) bool {
	s, now := &p.streak, tx.Now()
	switch {
	case p.testing || s.probe != 0:
	case now.Before(s.pauseEnd) && !now.Before(s.pauseFrom):
		tx.Wake(p.Key, s.pauseEnd, step.PumpAgain)
	case pinger != nil && now.Sub(p.seenAt).Abs() > pingAfter:
		p.ping(tx, pinger)
	case checker != nil && s.holding && !s.checked && s.code != schemas.AwayAbsent:
		p.check(tx, checker)
	default:
		return true
	}
	return false
}

// Begin notes that a call starts.
func (p *Peer) Begin(tx step.Tx) Call {
	p.lastCall++
	call := p.lastCall
	if !p.streak.holding {
		return call
	}
	p.streak.probe = call
	if p.streak.code == schemas.AwayAbsent {
		// Absence shows at once. So a probe that is still out after a while has found somebody.
		tx.Wake(p.Key+" probe", tx.Now().Add(lastAbsentPause), func(tx step.Tx) error {
			if p.streak.probe == call {
				p.endStreak(tx)
			}
			return nil
		})
	}
	return call
}

// Answered notes that the peer has answered a call, or begun to. It may be called again for the same call.
func (p *Peer) Answered(tx step.Tx, call Call) {
	if p.isStale(call) {
		return
	}
	p.answeredAt, p.seenAt = tx.Now(), tx.Now()
	p.endStreak(tx)
}

// Abandoned notes that a call has ended and shown nothing about the peer. It does nothing after Answered or Failed.
func (p *Peer) Abandoned(call Call) {
	if p.streak.probe == call {
		p.streak.probe = 0
	}
}

// Failed notes that a call has failed.
func (p *Peer) Failed(tx step.Tx, call Call, failure Failure) {
	p.Abandoned(call)
	if failure.Code == schemas.AwayAbsent || failure.Code == schemas.AwayTimeout {
		p.seenAt = time.Time{}
	}
	repeat := !failure.FirstFailed.IsZero()
	switch {
	case p.isStale(call): // of the calls that were out together, only the first starts a pause
		p.pauseAtLeast(tx, failure.Wait)
	case repeat && failure.FirstFailed.Before(p.answeredAt) && !p.streak.holding && !concernsWholePeer(failure):
		// Other work has succeeded since this first failed, so the fault is its own.
	default:
		p.streak.callFailed = true
		p.count(tx, failure)
	}
}

// Resume makes the peer away as it was before a restart, for a machine that has stored that.
func (p *Peer) Resume(tx step.Tx, away schemas.Away, nextProbe time.Time) {
	p.streak = streak{
		failures: away.Failures, code: away.Code, cause: away.Cause, awaySince: away.Since,
		callFailed: true, widespread: true, holding: true, heldAfter: p.lastCall,
	}
	p.pauseAtLeast(tx, nextProbe.Sub(tx.Now()))
}

// ProbeNow ends the present pause, as when a reload may have repaired the peer.
func (p *Peer) ProbeNow() { p.streak.pause, p.streak.pauseEnd = 0, time.Time{} }

// isStale reports whether a call began before work had to wait, so that its end is old news.
func (p *Peer) isStale(call Call) bool { return p.streak.holding && call <= p.streak.heldAfter }

func concernsWholePeer(failure Failure) bool {
	return failure.WholePeer || failure.Code == schemas.AwayAbsent
}

// count adds a failure to the streak, and makes work wait if that is now due.
func (p *Peer) count(tx step.Tx, failure Failure) {
	s := &p.streak
	if s.failures == 0 {
		s.firstWork = failure.Work
	}
	s.failures++
	s.widespread = s.widespread || failure.Work == "" || failure.Work != s.firstWork || concernsWholePeer(failure)
	s.code, s.cause = cmp.Or(failure.Code, schemas.AwayFailing), fit.Text(failure.Cause, maxCauseBytes)
	if s.awaySince.IsZero() {
		if s.failures < failuresToAway && !concernsWholePeer(failure) {
			return
		}
		s.awaySince = tx.Now()
		p.Log.Warn("away: its work waits, and it is probed until it answers", "code", s.code, "cause", s.cause)
	}
	if !s.widespread {
		return
	}
	if !s.holding {
		s.holding, s.heldAfter = true, p.lastCall
	}
	s.checked, s.pause = false, nextPause(s.pause, failure)
	// Up to a fifth is taken off, so that the partitions of a service don't probe in step.
	p.pauseAtLeast(tx, max(failure.Wait, s.pause-time.Duration(tx.Rand().Int64N(int64(s.pause/5)))))
}

func nextPause(pause time.Duration, failure Failure) time.Duration {
	switch {
	case failure.Code == schemas.AwayAbsent:
		return min(max(2*pause, firstAbsentPause), lastAbsentPause)
	case !failure.FirstFailed.IsZero():
		return max(pause, min(max(2*pause, firstProbePause), lastRepeatPause))
	}
	return min(max(2*pause, firstProbePause), lastProbePause)
}

func (p *Peer) pauseAtLeast(tx step.Tx, pause time.Duration) {
	s, end := &p.streak, tx.Now().Add(pause)
	if end.After(s.pauseEnd) || tx.Now().Before(s.pauseFrom) {
		s.pauseFrom, s.pauseEnd = tx.Now(), end
	}
}

func (p *Peer) endStreak(tx step.Tx) {
	if since := p.streak.awaySince; !since.IsZero() {
		p.Log.Info("back: its work goes on", "away_for", tx.Now().Sub(since).Round(time.Millisecond).String())
	}
	p.streak = streak{}
}

func (p *Peer) ping(tx step.Tx, pinger channel.Pinger) {
	p.test(tx, pinger.Ping, pingTimeout, func(tx step.Tx, err error) {
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			p.count(tx, Failure{Code: schemas.AwayAbsent, Cause: "a ping failed: " + err.Error()})
			return
		}
		p.seenAt = tx.Now()
		if !p.streak.callFailed { // pings alone said that it was away, so a ping can say that it is back
			p.endStreak(tx)
		}
	})
}

func (p *Peer) check(tx step.Tx, checker channel.Checker) {
	p.test(tx, checker.Check, checkTimeout, func(tx step.Tx, err error) {
		if err == nil || errors.Is(err, errors.ErrUnsupported) {
			p.streak.checked = true
		} else if p.streak.holding {
			p.count(tx, Failure{Code: p.streak.code, Cause: err.Error()})
		}
	})
}

// test makes a call that has no visible effect, and gives its result to done.
func (p *Peer) test(tx step.Tx, call func(context.Context) error, timeout time.Duration, done func(step.Tx, error)) {
	p.testing = true
	finish := func(tx step.Tx, err error) error {
		p.testing = false
		tx.Unwake(p.Key)
		tx.Cancel(p.Key)
		done(tx, err)
		return nil
	}
	tx.Wake(p.Key, tx.Now().Add(timeout), func(tx step.Tx) error {
		return finish(tx, errors.New("no answer in "+timeout.String()))
	})
	tx.Go(p.Key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		err := guard.Call(func() error { return call(ctx) })
		return func(tx step.Tx) error { return finish(tx, err) }
	})
}
