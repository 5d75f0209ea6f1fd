package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/schemas"
)

var errTooLarge = fmt.Errorf("the reply is over %d KiB", schemas.MaxReplyBytes>>10)

// run folds an agent's answers into one state as they arrive. So however slow
// its caller is, it holds no more than one reply's text, and keeps no other call waiting.
type run struct {
	changed chan struct{}
	attempt *agents.Attempt

	mu       sync.Mutex
	unread   []byte // deltas that the caller has not been given
	stirred  bool   // a delta has come since then, if only an empty one
	size     int    // of all deltas
	deltas   int    // how many, without the heartbeats that have no seq
	beats    int    // those heartbeats
	numbered bool
	ended    bool
	payloads []schemas.Payload
	err      error
}

func (r *run) follow(ctx context.Context, stream agents.Stream) ([]schemas.Payload, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-r.changed:
		}
		r.mu.Lock()
		delta, stirred, ended := string(r.unread), r.stirred, r.ended
		r.unread, r.stirred = r.unread[:0], false
		r.mu.Unlock()
		if stirred {
			if err := stream(delta); err != nil {
				return nil, err
			}
		}
		if ended { // nothing writes to r any more
			return r.payloads, r.err
		}
	}
}

func (r *run) take(msg *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		last, err := r.fold(msg)
		r.update(last || err != nil, err)
	}
}

// lose ends the run at once: a delta or the closing answer may be gone, and waiting would only use up the time-out.
func (r *run) lose(bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		r.update(true, agents.Retry(errLost))
	}
}

func (r *run) update(ended bool, err error) {
	r.ended, r.err = ended, err
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *run) fold(msg *nats.Msg) (last bool, err error) {
	if noResponders(msg) {
		return true, errNoResponders
	}
	data, err := body(msg)
	if err != nil || len(data) == 0 {
		return true, err
	}
	var answer agentAnswer
	if err := read(data, &answer); err != nil {
		return true, err
	}
	answer.report(r.attempt)
	pause := time.Duration(min(answer.RetryAfterMS, maxMilliseconds)) * time.Millisecond
	switch {
	case answer.Retry && answer.Error != "":
		return true, agents.RetryAfter(pause, errors.New(clip(string(answer.Error))))
	case answer.Error != "":
		return true, errors.New(clip(string(answer.Error)))
	case answer.Retry && answer.Text == nil && answer.Payloads == nil && answer.Delta == nil && answer.payload().OnlyText():
		return true, agents.RetryAfter(pause, errors.New("the agent asked for another attempt"))
	}
	closing := answer.closes()
	// Of the deltas only the first is searched for unknown fields, since the rest are written by the same code.
	var known bool
	if closing || r.deltas+r.beats == 0 || (answer.Delta == nil && answer.Seq == nil) {
		known = remarkOnUnknownFields(r.attempt, data, &answer)
	}
	// An encoder that leaves out empty strings makes a heartbeat of seq alone.
	if answer.Delta != nil || answer.Seq != nil && !closing {
		if err := r.addDelta(&answer); err != nil || !closing {
			return false, err
		}
	}
	if !closing && !known { // an answer in some other shape must not pass for silence
		return true, errors.New("the answer has none of the fields text, payloads, delta and error")
	}
	if n := answer.Deltas; n != nil && *n != r.deltas && (r.numbered || *n != r.deltas+r.beats) {
		return true, agents.Retry(fmt.Errorf("the agent sent %d deltas, and %d arrived", *n, r.deltas))
	}
	r.payloads, err = answer.payloads()
	return true, err
}

func (r *run) addDelta(answer *agentAnswer) error {
	var delta string
	if answer.Delta != nil {
		delta = *answer.Delta
	}
	switch {
	case answer.Seq != nil && *answer.Seq != r.deltas:
		return agents.Retry(fmt.Errorf("delta %d arrived in place of delta %d", *answer.Seq, r.deltas))
	case r.size+len(delta) > schemas.MaxReplyBytes:
		return errTooLarge
	case answer.Seq == nil && delta == "":
		r.beats++
	default:
		r.deltas++
	}
	r.numbered = r.numbered || answer.Seq != nil
	r.unread, r.stirred, r.size = append(r.unread, delta...), true, r.size+len(delta)
	return nil
}
