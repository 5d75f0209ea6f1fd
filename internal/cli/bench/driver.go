package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/streams/names"
)

const (
	// numberDigits of each text are its event's number.
	numberDigits = 10
	// messageBytes is the size at which a publish is cut short of its batch.
	messageBytes = 700 << 10
	patience     = 2 * time.Minute
)

// The channels of the throw-away service. All measured traffic is on the first.
const (
	liveChannel    = "live"
	stuckChannel   = "stuck" // also the name of its agent
	absentChannel  = "absent"
	failingChannel = "failing"
)

// driver is the world outside the service. Event n goes to conversation n mod Conversations.
type driver struct {
	Options
	conn  *nats.Conn
	js    jetstream.JetStream
	space names.Space
	prose []byte

	replies        chan int
	answered       []int32 // by conversation
	sent, received int
	refused        atomic.Pointer[error]

	recovered atomic.Bool // the failing channel works again
	resent    atomic.Int64
}

func newDriver(url string, space names.Space, options Options) (_ *driver, err error) {
	d := &driver{Options: options, space: space, replies: make(chan int, options.Window), answered: make([]int32, options.Conversations)}
	// Words from a small vocabulary, so that the text compresses about as prose does.
	random := rand.New(rand.NewPCG(1, 1))
	for len(d.prose) < 1<<20 {
		d.prose = append(strconv.AppendUint(d.prose, random.Uint64N(random.Uint64N(2000)+1)*2654435761%60466176, 36), ' ')
	}
	d.conn, err = nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { d.refused.Store(&err) }))
	if err != nil {
		return nil, err
	}
	d.js, err = jetstream.New(d.conn, jetstream.WithPublishAsyncMaxPending(2*options.Window+1000),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { d.refused.Store(&err) }))
	serve := func(subject string, answer func([]byte) []byte) {
		_, subscribeErr := d.conn.QueueSubscribe(subject, names.QueueGroup, func(m *nats.Msg) { _ = m.Respond(answer(m.Data)) }) // a lost answer shows as a missing reply
		err = errors.Join(err, subscribeErr)
	}
	_, hangErr := d.conn.QueueSubscribe(space.Subject("agent", stuckChannel), names.QueueGroup, func(*nats.Msg) {})
	pong := func([]byte) []byte { return []byte(`{"status":"ok"}`) }
	serve(space.Subject("ping", "bench"), pong)
	serve(space.Subject("out", liveChannel, "*", "ping"), pong)
	serve(space.Subject("agent", "bench"), func(data []byte) []byte {
		var run struct {
			Text string `json:"body_for_agent"`
		}
		_ = codec.Unmarshal(data, &run) // a bad request shows as a missing reply
		return []byte(`{"text":"` + run.Text + `"}`)
	})
	serve(space.Subject("out", liveChannel, "*", "send"), func(data []byte) []byte {
		var part struct {
			Text string `json:"text"`
		}
		n := -1
		if codec.Unmarshal(data, &part) == nil && len(part.Text) == d.TextBytes {
			n, _ = strconv.Atoi(part.Text[:numberDigits])
		}
		d.replies <- n
		return fmt.Appendf(nil, `{"status":"sent","message_id":"p%d"}`, n)
	})
	serve(space.Subject("out", failingChannel, "*", "send"), func([]byte) []byte {
		if !d.recovered.Load() {
			return []byte(`{"status":"rejected","code":"bench"}`)
		}
		return fmt.Appendf(nil, `{"status":"sent","message_id":"p%d"}`, d.resent.Add(1))
	})
	return d, errors.Join(err, hangErr, d.conn.Flush())
}

// message returns up to count events from the number first on, all of one account, and how many it holds.
func (d *driver) message(first, count int) (account string, data []byte, held int) {
	accountOf := func(n int) int { return n % d.Conversations * d.Accounts / d.Conversations }
	for n := first; held < count && accountOf(n) == accountOf(first) && len(data) < messageBytes; n, held = n+1, held+1 {
		from := n * 7919 % (len(d.prose) - d.TextBytes)
		text := fmt.Appendf(nil, "%0*d%s", numberDigits, n, d.prose[from:from+d.TextBytes-numberDigits])
		if text[len(text)-1] == ' ' { // it might be trimmed
			text[len(text)-1] = '.'
		}
		data = fmt.Appendf(data, `{"id":"%d","text":"%s","sender":{"id":"u%d"},"conversation":{"kind":"direct","id":"c%[3]d"}}`+"\n", n, text, n%d.Conversations)
	}
	return fmt.Sprint("a", accountOf(first)), data, held
}

// feed keeps the window full for a number of events or for a time, lets it drain, and returns events a second.
func (d *driver) feed(ctx context.Context, events int, span time.Duration) (float64, error) {
	began, first := time.Now(), d.sent
	for d.sent-first < events || time.Since(began) < span {
		count := d.Batch
		if events > 0 {
			count = min(count, events-(d.sent-first))
		}
		account, data, held := d.message(d.sent, count)
		if _, err := d.js.PublishAsync(d.space.Raw(liveChannel, account), data); err != nil {
			return 0, err
		}
		d.sent += held
		if err := d.receive(ctx, d.sent+d.Batch-d.Window); err != nil {
			return 0, err
		}
	}
	err := d.receive(ctx, d.sent)
	return float64(d.sent-first) / time.Since(began).Seconds(), err
}

// receive takes replies until it has a total, requiring each to be the next of its conversation.
func (d *driver) receive(ctx context.Context, total int) error {
	if d.received >= total {
		return nil
	}
	check := time.NewTicker(time.Second)
	defer check.Stop()
	for last, seen := time.Now(), d.received; d.received < total; {
		select {
		case n := <-d.replies:
			if n < 0 || int32(n/d.Conversations) != d.answered[n%d.Conversations] {
				return fmt.Errorf("reply %d is doubled, early or garbled", n)
			}
			d.answered[n%d.Conversations]++
			d.received++
		case <-ctx.Done():
			return ctx.Err()
		case <-check.C:
			if refused := d.refused.Load(); refused != nil {
				return fmt.Errorf("NATS refused the load: %w", *refused)
			} else if d.received > seen {
				last, seen = time.Now(), d.received
			} else if time.Since(last) > patience {
				return fmt.Errorf("%d of %d replies never came", d.sent-d.received, d.sent)
			}
		}
	}
	return nil
}
