package stages

import (
	"context"
	"errors"
	"time"

	"github.com/chatweir/chatweir/internal/queue"
	"github.com/chatweir/chatweir/internal/record"
	"github.com/chatweir/chatweir/internal/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// detourTimeout is how long an adapter's callback may take.
	detourTimeout = 30 * time.Second
	// detourConcurrency is how many callbacks one account may have under way in one stage.
	detourConcurrency = 64
)

// detour takes the events whose adapter has a callback for a stage out of that
// stage's flow. They wait in a durable keyed queue, so that a slow, failing or
// panicking adapter affects only its own events.
type detour struct {
	queue   *queue.Queue
	running map[string]int // by account
	// call runs on its own goroutine: it calls the adapter with a copy of the
	// record, and returns the step that carries the event on.
	call func(ctx context.Context, r *record.Record) (step.Step, error)
	// failed is given the record as it was queued, if call or its step fails.
	failed func(tx step.Tx, r *record.Record, cause error)
}

// newDetour returns a detour whose failures end the event as adapter_error. It uses the keys that start with ">".
func (b *base) newDetour(call func(context.Context, *record.Record) (step.Step, error)) *detour {
	return &detour{queue: queue.New(">"), running: map[string]int{}, call: call, failed: func(tx step.Tx, r *record.Record, cause error) {
		b.fail(tx, r, schemas.ReasonAdapterError, cause.Error())
	}}
}

// push queues r. Records of one account with the same order key go on in the order that they came.
func (d *detour) push(tx step.Tx, r *record.Record, order string) {
	d.queue.Push(tx, queue.Lane{Group: r.Channel + "." + r.Account, Key: order}, r.Append(nil))
}

func (d *detour) start(tx step.Tx) { d.queue.Start(tx) }

func (d *detour) pump(tx step.Tx) error {
	for _, account := range d.queue.Ready() {
		for !tx.Draining() && d.running[account] < detourConcurrency {
			lane, item, ok := d.queue.Take(tx, account)
			if !ok {
				break
			}
			d.begin(tx, lane, item)
		}
	}
	return nil
}

func (d *detour) begin(tx step.Tx, lane queue.Lane, item []byte) {
	key := ">" + lane.Group + "\x00" + lane.Key
	finish := func(next step.Step, cause error) step.Step {
		return func(tx step.Tx) error {
			tx.Unwake(key)
			tx.Cancel(key)
			if d.running[lane.Group]--; d.running[lane.Group] == 0 {
				delete(d.running, lane.Group)
			}
			// Read again: an erase may have changed it meanwhile.
			queued, err := record.Decode(d.queue.First(tx, lane))
			if d.queue.Done(tx, lane); err != nil || queued.Kind == record.Note {
				return err
			}
			if cause == nil && next != nil {
				cause = tx.Try(next)
			}
			if cause != nil {
				d.failed(tx, queued, cause)
			}
			return nil
		}
	}
	d.running[lane.Group]++
	tx.Wake(key, tx.Now().Add(detourTimeout), finish(nil, errors.New("the adapter gave no answer in "+detourTimeout.String())))
	tx.Go(key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		var next step.Step
		err := step.Guard(func() error {
			r, err := record.Decode(item)
			if err == nil && r.Kind != record.Note {
				next, err = d.call(ctx, r)
			}
			return err
		})
		return finish(next, err)
	})
}

// eraser ends the sender's waiting events as dropped, and leaves an empty Note in the place of each.
func (d *detour) eraser(b *base) eraser {
	return func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
		return queue.Paged(d.queue, r, call, func(e queue.Entry) (*schemas.Change, error) {
			waiting, err := record.Decode(e.Item)
			if err != nil || !fromSender(waiting, call) {
				return nil, err
			}
			if tx != nil {
				d.queue.Replace(tx, e, (&record.Record{Kind: record.Note}).Append(nil))
				if waiting.Preview = ""; !waiting.Ended() {
					b.end(tx, waiting, schemas.Drop, schemas.ReasonErased)
				}
			}
			return erased(call, waiting.Ref, "waiting_event"), nil
		})
	}
}
