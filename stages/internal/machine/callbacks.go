package machine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// callbackTimeout is how long an adapter's callback may take.
	callbackTimeout = 30 * time.Second
	// callbackConcurrency is how many callbacks one account may have under way in one stage.
	callbackConcurrency = 64
	// callbackBatch and callbackBatchBytes bound what one effect of batched callbacks takes.
	callbackBatch      = 256
	callbackBatchBytes = 512 << 10
)

// Callbacks takes the events whose adapter has a callback for a stage out of that
// stage's flow. They wait in a durable keyed queue, so that a slow, failing or
// panicking adapter affects only its own events.
type Callbacks struct {
	queue   *queue.Queue
	running map[string]int // by account
	// Batched lets one effect call for many records of a lane, in order, so that
	// they share a commit. It suits a callback that is quick and may be repeated.
	Batched bool
	// singly counts, for a lane whose batch timed out, the records still to take one at a time.
	singly map[queue.Lane]int
	// call runs on its own goroutine: it calls the adapter with a copy of the
	// record, and returns the step that carries the event on.
	call func(ctx context.Context, r *record.Record) (step.Step, error)
	// Failed is given the record as it was queued, if call or its step fails.
	Failed func(tx step.Tx, r *record.Record, cause error)
}

// NewCallbacks returns callbacks whose failures end the event as adapter_error. It uses the keys that start with ">".
func (b *Base) NewCallbacks(call func(context.Context, *record.Record) (step.Step, error)) *Callbacks {
	return &Callbacks{queue: queue.New(">"), running: map[string]int{}, singly: map[queue.Lane]int{}, call: call, Failed: func(tx step.Tx, r *record.Record, cause error) {
		b.FailEvent(tx, r, schemas.ReasonAdapterError, cause.Error())
	}}
}

// Push queues r. Records of one account with the same order key go on in the order that they came.
func (d *Callbacks) Push(tx step.Tx, r *record.Record, order string) {
	d.queue.Push(tx, queue.Lane{Group: r.Channel + "." + r.Account, Key: order}, r.Append(nil))
}

func (d *Callbacks) Start(tx step.Tx) { d.queue.Start(tx) }

func (d *Callbacks) Pump(tx step.Tx) error {
	for _, account := range d.queue.Ready() {
		for !tx.Draining() && d.running[account] < callbackConcurrency {
			lane, item, ok := d.queue.Take(tx, account)
			if !ok {
				break
			}
			d.begin(tx, lane, item)
		}
	}
	return nil
}

// callbackResult is what a call returned.
type callbackResult struct {
	next  step.Step
	cause error
}

func (d *Callbacks) begin(tx step.Tx, lane queue.Lane, first []byte) {
	key, items := ">"+lane.Group+"\x00"+lane.Key, d.gather(tx, lane, first)
	finish := func(results []callbackResult) step.Step {
		return func(tx step.Tx) error {
			tx.Unwake(key)
			tx.Cancel(key)
			if d.running[lane.Group]--; d.running[lane.Group] == 0 {
				delete(d.running, lane.Group)
			}
			if len(results) == 0 {
				d.queue.Requeue(tx, lane)
				return nil
			}
			if len(results) < len(items) { // which call hung is not known, so each gets a time of its own
				d.singly[lane] = len(items)
				d.queue.Requeue(tx, lane)
				return nil
			}
			if d.singly[lane]--; d.singly[lane] <= 0 {
				delete(d.singly, lane)
			}
			return d.settle(tx, lane, results)
		}
	}
	d.running[lane.Group]++
	var started atomic.Bool
	tx.Wake(key, tx.Now().Add(callbackTimeout), func(tx step.Tx) error {
		if !started.Load() { // the clock jumped, or the node stood still: the adapter has not had its call
			return finish(nil)(tx)
		}
		return finish([]callbackResult{{cause: errors.New("the adapter gave no answer in " + callbackTimeout.String())}})(tx)
	})
	tx.Go(key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		started.Store(true)
		var results []callbackResult
		for _, item := range items {
			var result callbackResult
			result.cause = step.Guard(func() error {
				r, err := record.Decode(item)
				if err == nil && r.Kind != record.Note {
					result.next, err = d.call(ctx, r)
				}
				return err
			})
			if results = append(results, result); ctx.Err() != nil {
				break
			}
		}
		return finish(results)
	})
}

// gather returns the items at the front of a lane that one effect takes.
func (d *Callbacks) gather(r step.Reader, lane queue.Lane, first []byte) [][]byte {
	items, size := [][]byte{first}, len(first)
	if !d.Batched || d.singly[lane] > 0 {
		return items
	}
	for item := range d.queue.Behind(r, lane) {
		if size += len(item); len(items) >= callbackBatch || size > callbackBatchBytes {
			break
		}
		items = append(items, item)
	}
	return items
}

// settle takes an item off the lane for each result, and carries its event on.
func (d *Callbacks) settle(tx step.Tx, lane queue.Lane, results []callbackResult) error {
	for i, result := range results {
		// Read again: an erase may have changed it meanwhile.
		var item []byte
		if i == 0 {
			item = d.queue.First(tx, lane)
		} else {
			item = d.queue.Second(tx, lane)
			d.queue.DropSecond(tx, lane)
		}
		if i == len(results)-1 {
			d.queue.Done(tx, lane)
		}
		queued, err := record.Decode(item)
		if err != nil {
			return err
		}
		if queued.Kind == record.Note {
			continue
		}
		if result.cause == nil && result.next != nil {
			result.cause = tx.Try(result.next)
		}
		if result.cause != nil {
			d.Failed(tx, queued, result.cause)
		}
	}
	return nil
}

// Eraser ends the sender's waiting events as dropped, and leaves an empty Note in the place of each.
func (d *Callbacks) Eraser(b *Base) eraser {
	return func(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
		return queue.Paged(d.queue, r, call, func(e queue.Entry) (*schemas.Change, error) {
			waiting, err := record.Decode(e.Item)
			if err != nil || !FromSender(waiting, call) {
				return nil, err
			}
			if tx != nil {
				d.queue.Replace(tx, e, (&record.Record{Kind: record.Note}).Append(nil))
				if waiting.Preview = ""; !waiting.Ended() {
					b.End(tx, waiting, schemas.Drop, schemas.ReasonErased)
				}
			}
			return Erased(call, waiting.Ref, "waiting_event"), nil
		})
	}
}
