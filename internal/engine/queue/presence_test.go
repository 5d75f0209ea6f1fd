package queue_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
)

// The states of a peer.
const (
	there    = "there"
	pingless = "answers work, but no pings"
	gone     = "nobody subscribes"
	frozen   = "subscribes, but answers nothing"
)

// caller gives a peer its waiting work as a presence admits it.
type caller struct {
	*host
	presence queue.Presence
	peer     string

	waiting, pings, calls int
	// pinged is true if a ping was answered since the last start or time-out; blind counts the calls made without.
	pinged bool
	blind  int
}

const callTimeout = 300 * time.Millisecond

func newCaller(t testing.TB, peer string) *caller {
	c := &caller{peer: peer}
	c.host = newHost(t, func(step.Tx) { c.presence, c.pinged = queue.Presence{Key: "ping"}, false }, func(tx step.Tx) {
		for c.waiting > 0 && c.presence.Admit(tx, c) {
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
				c.presence.TimedOut()
				c.pinged = false
			case gone:
				c.presence.Missed(tx)
				c.waiting++
			default:
				c.presence.Answered(tx)
				c.pinged = true
			}
			return nil
		}
	})
}

func (c *caller) add(work int) { c.waiting += work; c.Run() }

func TestPresencePingsAfterEveryDoubtAndStrandsNoWork(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		c := newCaller(t, there)
		rt.Repeat(map[string]func(*rapid.T){
			"work": func(rt *rapid.T) { c.add(rapid.IntRange(1, 3).Draw(rt, "work")) },
			"peer": func(rt *rapid.T) {
				c.peer = rapid.SampledFrom([]string{there, pingless, gone, frozen}).Draw(rt, "peer")
			},
			"wait": func(rt *rapid.T) {
				c.Advance(time.Duration(rapid.IntRange(1, 25).Draw(rt, "tenths")) * time.Second / 10)
			},
			"restart": func(*rapid.T) { c.Restart() },
		})
		c.peer = rapid.SampledFrom([]string{there, pingless}).Draw(rt, "last peer")
		c.add(1)
		if c.Advance(3 * time.Second); c.waiting > 0 || c.blind > 0 || c.presence.Absent() {
			rt.Fatalf("%d wait, %d went without a ping, absent is %t", c.waiting, c.blind, c.presence.Absent())
		}
	})
}

func TestPresencePingsOnlyAfterIdleTime(t *testing.T) {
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

func TestPresenceSparesAPeerThatIsAway(t *testing.T) {
	for peer, most := range map[string]int{frozen: 0, gone: 1000 + 70} { // one round of all, then a probe a second
		c := newCaller(t, peer)
		c.add(1000)
		if c.Advance(time.Minute); c.calls > most || c.pings > 70 || c.waiting != 1000 || !c.presence.Absent() {
			t.Errorf("%s: %d calls, %d pings, %d waiting, absent %t", peer, c.calls, c.pings, c.waiting, c.presence.Absent())
		}
	}
}

func TestPresenceDoubtsAfterAProbeTimesOut(t *testing.T) {
	c := newCaller(t, gone)
	c.add(1)
	c.peer = pingless
	c.pump = func(tx step.Tx) {
		if c.waiting > 0 && c.presence.Admit(tx, c) {
			c.peer = frozen
			c.call(tx)
		}
	}
	c.Advance(1500 * time.Millisecond)
	if c.add(1); c.calls != 2 || c.blind > 0 {
		t.Errorf("%d calls, %d of them without a ping; want 2 and 0", c.calls, c.blind)
	}
}
