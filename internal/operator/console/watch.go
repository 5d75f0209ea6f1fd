package console

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/streams"
)

const (
	// watchIdle is how long stage events are still counted after the last request for activity.
	watchIdle = 30 * time.Second
	// What reading the past back may cost.
	defaultRecallBytes, recallMessages, recallTime = 64 << 20, 100_000, 5 * time.Second
	// recallWait is how long the first request waits for the past, so that a chart rarely starts empty.
	recallWait = 500 * time.Millisecond
)

// watcher holds the watch while someone asks for activity. At other times stage events cost the console nothing.
type watcher struct {
	// recallBytes is how much of the past a watch may read back.
	recallBytes int

	mu      sync.Mutex
	current *watch
}

// watch counts the stage events of all nodes, from one subscription.
type watch struct {
	*tally
	tap *tap
	// recalled is closed when the past has been read back, as far as it will be.
	recalled chan struct{}
	started  time.Time
	idle     *time.Timer
}

func (c *Console) serveActivity(w http.ResponseWriter, r *http.Request, _ caller) error {
	window, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("window"), "300"), 10, 64)
	if err != nil || window < 1 || window > maxWindow {
		return refuse(http.StatusBadRequest, "window: want 1 to %d seconds", maxWindow)
	}
	watch, err := c.watch()
	if err != nil {
		return err
	}
	select {
	case <-watch.recalled:
	case <-time.After(time.Until(watch.started.Add(recallWait))):
	}
	// Stage events trail their commit a little, so the last second is given time to fill.
	return writeJSON(w, watch.activity(window, time.Now().Add(-250*time.Millisecond)))
}

// watch returns the running watch, or starts one. One that missed events is replaced, and the past fills its gap.
func (c *Console) watch() (_ *watch, err error) {
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	if w := c.watcher.current; w != nil && w.tap.ctx.Err() == nil {
		w.idle.Reset(watchIdle)
		return w, nil
	}
	w := &watch{tally: newTally(time.Now()), recalled: make(chan struct{}), started: time.Now()}
	w.tap, err = c.openTap(c.ctx, c.space.Subject("events", ">"), func(message *nats.Msg) { w.add(message.Subject, message.Data, time.Now()) })
	if err != nil {
		return nil, err
	}
	w.idle, c.watcher.current = time.AfterFunc(watchIdle, func() { w.tap.end(nil) }), w
	c.work.Go(func() {
		defer w.tap.close()
		_ = w.recall(c.space.EventStream(), c.watcher.recallBytes) // the figures then start later, and say so in From
		close(w.recalled)
		select { // what was read back may still be on its way through the subscription
		case <-w.tap.ctx.Done():
		case <-time.After(time.Second):
		}
		w.mu.Lock()
		w.seen = nil
		w.mu.Unlock()
		<-w.tap.ctx.Done()
		w.idle.Stop()
	})
	return w, nil
}

// recall counts the stream's recent past, up to a budget of bytes.
func (w *watch) recall(name string, budget int) error {
	ctx, cancel := context.WithTimeout(w.tap.ctx, recallTime)
	defer cancel()
	js, err := jetstream.New(w.tap.conn)
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	reader, state := streams.Reader{JS: js, Stream: name}, stream.CachedInfo().State
	if err := w.recallUpTo(ctx, reader, state, budget); err != nil {
		return err
	}
	// A message that passed just before the subscription may have been stored only after that first look.
	_, _, err = w.readBack(ctx, reader, state.LastSeq+1, math.MaxUint64, budget/8)
	return err
}

// recallUpTo counts back from the end of the stream as it was in state. It goes in growing
// stretches, so that when its budget ends, what it has is the newest and has no hole.
func (w *watch) recallUpTo(ctx context.Context, reader streams.Reader, state jetstream.StreamState, budget int) (err error) {
	horizon := time.Now().Add(-maxWindow * time.Second)
	last, count := state.LastSeq, uint64(32)
	for oldest := state.LastTime; last >= max(state.FirstSeq, 1) && oldest.After(horizon); {
		count = min(count, last-state.FirstSeq+1, recallMessages-(state.LastSeq-last))
		if count == 0 {
			return nil
		}
		var size int
		if oldest, size, err = w.readBack(ctx, reader, last-count+1, last, budget); err != nil || size > budget {
			return err
		}
		w.reach(oldest.Add(time.Second))
		last, budget = last-count, budget-size
		count = min(4*count, count*uint64(budget)/uint64(size+1))
	}
	if state.FirstSeq <= 1 || last >= state.FirstSeq { // else the stream has let go of what came before
		w.reach(horizon)
	}
	return nil
}

// reach notes that every event since a time is counted.
func (t *tally) reach(since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.from = min(t.from, since.Unix())
}

// readBack counts a stretch of the stream, and returns when it began and its size. It gives up once that is over budget.
func (w *watch) readBack(ctx context.Context, reader streams.Reader, first, last uint64, budget int) (began time.Time, size int, err error) {
	reader.From = first
	err = reader.Each(ctx, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
		began, size = cmp.Or(began, meta.Timestamp), size+len(message.Data())
		w.add(message.Subject(), message.Data(), time.Now())
		if meta.Sequence.Stream >= last || size > budget {
			return streams.ErrEnough
		}
		return nil
	})
	return began, size, err
}
