package queue_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// The states of a peer.
const (
	there    = "there"
	pingless = "answers work, but no pings"
	gone     = "nobody subscribes"
	failing  = "answers with passing errors"
	frozen   = "subscribes, but answers nothing"
)

// caller gives a peer its waiting work whenever its gate is ready.
type caller struct {
	*host
	gate queue.Peer
	peer string
	log  bytes.Buffer
	// checker, unless nil, is asked before each probe.
	checker channel.Checker

	waiting, pings, calls int
	// pinged is true if a ping was answered since the last start or time-out; blind counts the calls made without.
	pinged bool
	blind  int
}

const callTimeout = 300 * time.Millisecond

func newCaller(t testing.TB, peer string) *caller {
	c := &caller{peer: peer}
	c.host = newHost(t, func(step.Tx) {
		c.gate, c.pinged = queue.Peer{Key: "ping", Log: slog.New(slog.NewTextHandler(&c.log, nil))}, false
	}, func(tx step.Tx) {
		for c.waiting > 0 && c.gate.Ready(tx, c, c.checker) {
			c.call(tx)
		}
	})
	return c
}

func (c *caller) Ping(ctx context.Context) error {
	if c.pings++; c.peer == frozen {
		return steptest.Hang(ctx)
	}
	if c.pinged = true; c.peer != there {
		return errors.ErrUnsupported
	}
	return nil
}

func (c *caller) call(tx step.Tx) {
	c.waiting--
	call := c.gate.Begin(tx)
	if c.calls++; !c.pinged {
		c.blind++
	}
	tx.Go(fmt.Sprint(c.calls), func(ctx context.Context, _ func(step.Step) error) step.Step {
		peer := c.peer
		if peer == frozen {
			_ = steptest.Sleep(ctx, callTimeout)
		}
		return func(tx step.Tx) error {
			switch peer {
			case frozen:
				c.gate.Failed(tx, call, queue.Failure{Code: schemas.AwayTimeout})
				c.pinged = false
			case failing:
				c.gate.Failed(tx, call, queue.Failure{Cause: "answered 503"})
				c.waiting++
			case gone:
				c.gate.Failed(tx, call, queue.Failure{Code: schemas.AwayAbsent})
				c.waiting++
			default:
				c.gate.Answered(tx, call)
				c.pinged = true
			}
			return nil
		}
	})
}

func (c *caller) add(work int) { c.waiting += work; c.Run() }

func TestPeerPingsAfterEveryDoubtAndStrandsNoWork(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		c := newCaller(t, there)
		rt.Repeat(map[string]func(*rapid.T){
			"work": func(rt *rapid.T) { c.add(rapid.IntRange(1, 3).Draw(rt, "work")) },
			"peer": func(rt *rapid.T) {
				c.peer = rapid.SampledFrom([]string{there, pingless, gone, failing, frozen}).Draw(rt, "peer")
			},
			"wait": func(rt *rapid.T) {
				c.Advance(time.Duration(rapid.IntRange(1, 25).Draw(rt, "tenths")) * time.Second / 10)
			},
			"restart": func(*rapid.T) { c.Restart() },
		})
		c.peer = rapid.SampledFrom([]string{there, pingless}).Draw(rt, "last peer")
		c.add(1)
		if c.Advance(33 * time.Second); c.waiting > 0 || c.blind > 0 {
			rt.Fatalf("%d wait, %d went without a ping", c.waiting, c.blind)
		}
	})
}

func TestPeerPingsOnlyAfterIdleTime(t *testing.T) {
	c := newCaller(t, there)
	for range 10 {
		c.add(5)
		c.Advance(time.Second)
	}
	for i, jump := range []time.Duration{0, time.Minute, -time.Hour} {
		c.Now = c.Now.Add(jump)
		if c.add(1); c.pings != i+1 || c.waiting > 0 {
			t.Errorf("after %s: %d pings and %d waiting, want %d and 0", jump, c.pings, c.waiting, i+1)
		}
	}
}

func TestPeerSparesAPeerThatIsAway(t *testing.T) {
	for peer, most := range map[string]int{frozen: 0, gone: 1000 + 80} { // one round of all, then a probe a second
		c := newCaller(t, peer)
		c.add(1000)
		if c.Advance(time.Minute); c.calls > most || c.pings > 80 || c.waiting != 1000 || c.gate.Away() == nil {
			t.Errorf("%s: %d calls, %d pings, %d waiting, absent %t", peer, c.calls, c.pings, c.waiting, c.gate.Away() != nil)
		}
	}
}

func TestPeerDoubtsAfterAProbeTimesOut(t *testing.T) {
	c := newCaller(t, gone)
	c.add(1)
	c.peer = pingless
	c.pump = func(tx step.Tx) {
		if c.waiting > 0 && c.gate.Ready(tx, c, c.checker) {
			c.peer = frozen
			c.call(tx)
		}
	}
	c.Advance(1500 * time.Millisecond)
	if c.add(1); c.calls != 2 || c.blind > 0 {
		t.Errorf("%d calls, %d of them without a ping; want 2 and 0", c.calls, c.blind)
	}
}

func TestPeerProbesAFailingPeerWithOneCallAtATime(t *testing.T) {
	c := newCaller(t, failing)
	c.add(50)
	c.Advance(5 * time.Minute)
	// All 50 were out before the first failed. The pauses then grow to between 24 and 30 s.
	if probes := c.calls - 50; probes < 10 || probes > 22 {
		t.Errorf("%d probes in five minutes", probes)
	}
	if away := c.gate.Away(); away == nil || away.Cause != "answered 503" || away.Code != schemas.AwayFailing {
		t.Errorf("away is %+v", away)
	}
	c.peer = there
	c.Advance(30 * time.Second)
	if log := c.log.String(); c.waiting > 0 || c.gate.Away() != nil || strings.Count(log, "answered 503") != 1 || strings.Count(log, "back") != 1 {
		t.Errorf("%d wait, away is %+v, and the log is\n%s", c.waiting, c.gate.Away(), log)
	}
}

func (c *caller) Check(context.Context) error {
	if c.peer == failing {
		return errors.New("answered 502")
	}
	return nil
}

func TestPeerRisksNoCallWhileItsCheckFails(t *testing.T) {
	c := newCaller(t, failing)
	c.checker = c
	c.add(1)
	c.Advance(5 * time.Minute)
	if c.calls != 3 {
		t.Errorf("%d calls, want 3", c.calls)
	}
	c.peer = there
	if c.Advance(30 * time.Second); c.waiting > 0 {
		t.Error("the work still waits")
	}
}

func TestPeerIsNotHeldByWorkThatAlwaysFails(t *testing.T) {
	c := newCaller(t, there)
	began := c.Now
	failRepeatedly := func(works ...string) {
		c.Advance(time.Second)
		c.do(func(tx step.Tx) {
			for range 5 {
				for _, work := range works {
					c.gate.Failed(tx, c.gate.Begin(tx), queue.Failure{Work: work, FirstFailed: began})
				}
			}
		})
	}
	failRepeatedly("alone")
	if c.add(2); c.waiting > 0 || c.gate.Away() != nil {
		t.Fatalf("behind one piece of work that fails, %d wait and away is %+v", c.waiting, c.gate.Away())
	}
	if failRepeatedly("a", "b", "c"); c.gate.Away() != nil {
		t.Error("work that failed before others were answered made the peer away")
	}
}
