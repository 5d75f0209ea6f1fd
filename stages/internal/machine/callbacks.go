package machine

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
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
	base  *Base
	queue *queue.Queue
	// Copies is true if the queue holds copies of records that have gone on already.
	Copies  bool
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
	return &Callbacks{base: b, queue: queue.New(">"), running: map[string]int{}, singly: map[queue.Lane]int{}, call: call, Failed: func(tx step.Tx, r *record.Record, cause error) {
		b.FailEvent(tx, r, schemas.ReasonAdapterError, cause.Error())
	}}
}

// Push queues r. Records of one account with the same order key go on in the order that they came.
func (c *Callbacks) Push(tx step.Tx, r *record.Record, order string) {
	c.queue.Push(tx, laneOf(r, order), r.Append(nil))
}

func laneOf(r *record.Record, order string) queue.Lane {
	return queue.Lane{Group: r.Channel + "." + r.Account, Key: order}
}

// Holds reports whether r would overtake a record that waits under the same order key.
func (c *Callbacks) Holds(state step.Reader, r *record.Record, order string) bool {
	return c.queue.First(state, laneOf(r, order)) != nil
}

// Start takes up the records that were waiting.
func (c *Callbacks) Start(tx step.Tx) { c.queue.Start(tx) }

// Pump starts the calls that can start.
func (c *Callbacks) Pump(tx step.Tx) error {
	for _, account := range c.queue.Ready() {
		for !tx.Draining() && c.running[account] < callbackConcurrency {
			lane, _, ok := c.queue.Take(tx, account)
			if !ok {
				break
			}
			c.begin(tx, lane)
		}
	}
	return nil
}

// callbackResult is what a call returned.
type callbackResult struct {
	next  step.Step
	cause error
}

func (c *Callbacks) begin(tx step.Tx, lane queue.Lane) {
	key, items := ">"+lane.Group+"\x00"+lane.Key, c.gather(tx, lane)
	finish := func(results []callbackResult) step.Step {
		return func(tx step.Tx) error {
			tx.Unwake(key)
			tx.Cancel(key)
			c.running[lane.Group]--
			if c.running[lane.Group] == 0 {
				delete(c.running, lane.Group)
			}
			if len(results) == 0 {
				c.queue.Requeue(tx, lane)
				return nil
			}
			if len(results) < len(items) { // which call hung is not known, so each gets a time of its own
				c.singly[lane] = len(items)
				c.queue.Requeue(tx, lane)
				return nil
			}
			c.singly[lane]--
			if c.singly[lane] <= 0 {
				delete(c.singly, lane)
			}
			return c.settle(tx, lane, items, results)
		}
	}
	c.running[lane.Group]++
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
			result.cause = guard.Call(func() error {
				r, err := record.Decode(item)
				if err == nil && r.Kind != record.Note {
					result.next, err = c.call(ctx, r)
				}
				return err
			})
			results = append(results, result)
			if ctx.Err() != nil {
				break
			}
		}
		return finish(results)
	})
}

// gather returns the items at the front of a lane that one effect takes.
func (c *Callbacks) gather(r step.Reader, lane queue.Lane) (items [][]byte) {
	size := 0
	for entry := range c.queue.Entries(r, lane) {
		size += len(entry.Item)
		if !entry.First && (!c.Batched || c.singly[lane] > 0 || len(items) >= callbackBatch || size > callbackBatchBytes) {
			break
		}
		items = append(items, entry.Item)
	}
	return items
}

// settle takes an item off the lane for each result, and carries its event on.
// called holds the items as the adapter was given them.
func (c *Callbacks) settle(tx step.Tx, lane queue.Lane, called [][]byte, results []callbackResult) error {
	// An erase may have changed an item meanwhile. Its result is then void, and it is called again.
	var valid [][]byte
	for entry := range c.queue.Entries(tx, lane) {
		if len(valid) == len(results) || (!bytes.Equal(entry.Item, called[len(valid)]) && !bytes.Equal(entry.Item, erasedItem)) {
			break
		}
		valid = append(valid, entry.Item)
	}
	if len(valid) == 0 {
		c.queue.Requeue(tx, lane)
		return nil
	}
	for range len(valid) - 1 {
		c.queue.DropSecond(tx, lane)
	}
	c.queue.Done(tx, lane)
	for i, item := range valid {
		if bytes.Equal(item, erasedItem) {
			continue
		}
		if err := c.base.Isolate(tx, item, func(tx step.Tx) error { return c.carryOn(tx, item, results[i]) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Callbacks) carryOn(tx step.Tx, item []byte, result callbackResult) error {
	if result.cause == nil && result.next != nil {
		result.cause = tx.Try(result.next)
	}
	if result.cause == nil {
		return nil
	}
	queued, err := record.Decode(item)
	if err == nil {
		c.Failed(tx, queued, result.cause)
	}
	return err
}

// erasedItem stands in a lane for a record that was erased while it waited.
var erasedItem = (&record.Record{Kind: record.Note}).Append(nil)

// Erase drops the sender's waiting events, and takes the sender's words out of those of others.
func (c *Callbacks) Erase(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return queue.Paged(c.queue, r, call, func(e queue.Entry) (*schemas.Change, error) {
		waiting, err := record.Decode(bytes.Clone(e.Item))
		if err != nil {
			return nil, nil //nolint:nilerr // it is quarantined when its turn comes
		}
		switch {
		case FromSender(waiting, call) || onlyAuthor(waiting, call):
			if tx != nil {
				c.queue.Replace(tx, e, erasedItem)
				c.endErased(tx, waiting)
			}
		case EraseQuoted(waiting, call) || markErasedSender(waiting, call):
			if tx != nil {
				c.queue.Replace(tx, e, waiting.Append(nil))
			}
		default:
			return nil, nil
		}
		return Erased(call, waiting.Ref, "waiting_event"), nil
	})
}

func (c *Callbacks) endErased(tx step.Tx, r *record.Record) {
	if !c.Copies {
		c.base.EndErased(tx, r)
	}
}

// NeededFiles names the files of the records that wait.
func (c *Callbacks) NeededFiles(r step.Reader, need func([]schemas.Media)) error {
	for _, item := range c.queue.Items(r) {
		NeedFilesOf(item, need)
	}
	return nil
}
