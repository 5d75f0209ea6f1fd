package client

import (
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/engine/codec"
)

// Finals tells waiting calls that their event has its outcome. The calls on an
// account share one subscription: with one each, a thousand calls would have
// every message sent a thousand times, and the connection dropped as too slow.
type Finals struct {
	mu      sync.Mutex
	watches map[string]*watch // by subject, while a call waits
}

type watch struct {
	subscription *nats.Subscription
	waiting      map[string]chan struct{} // by ref
}

// await returns a channel that is signalled when a stage event on subject has
// the ref. The caller must call forget.
func (f *Finals) await(nc *nats.Conn, subject, ref string) (_ <-chan struct{}, forget func(), err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.watches[subject]
	if w == nil {
		w = &watch{waiting: map[string]chan struct{}{}}
		if w.subscription, err = nc.Subscribe(subject, func(message *nats.Msg) { f.signal(w, message.Data) }); err != nil {
			return nil, nil, err
		}
		if f.watches == nil {
			f.watches = map[string]*watch{}
		}
		f.watches[subject] = w
	}
	finalized := make(chan struct{}, 1)
	w.waiting[ref] = finalized
	return finalized, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if delete(w.waiting, ref); len(w.waiting) == 0 {
			_ = w.subscription.Unsubscribe() // it fails only when the connection is closed
			delete(f.watches, subject)
		}
	}, nil
}

func (f *Finals) signal(w *watch, message []byte) {
	var events []struct {
		Ref string `json:"ref"`
	}
	if codec.Unmarshal(message, &events) != nil {
		return // the calls poll too
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, event := range events {
		select {
		case w.waiting[event.Ref] <- struct{}{}:
		default:
		}
	}
}
