package files

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// Usage is what a bucket holds.
type Usage struct {
	Bytes int64
	Files int
	// Oldest is when its oldest chunk was stored.
	Oldest time.Time
}

// Usage asks the server what the bucket holds.
func (b *Bucket) Usage(ctx context.Context) (Usage, error) {
	stream, err := b.open(ctx)
	if err != nil {
		return Usage{}, err
	}
	state := stream.CachedInfo().State
	return Usage{Bytes: int64(state.Bytes), Files: int(state.NumSubjects / 2), Oldest: state.FirstTime}, nil
}

// usage is this node's estimate of a bucket's size. The stream has no limit of its own: the server would set that
// much aside, and refuse to make the stream where it has less.
type usage struct {
	mu sync.Mutex
	// bytes is what the server last said, plus what this node has written since: unseen.
	bytes, unseen int64
	seenAt        time.Time
}

// An estimate serves for this long and this much. Other nodes write too, so each can overrun the budget by estimateBytes.
const estimateTime, estimateBytes = time.Second, 4 << 20

// reserve returns once the budget has room for a chunk. If it has none, the partition's owner is asked to remove old files.
func (b *Bucket) reserve(ctx context.Context, size int64) error {
	if b.Budget == 0 {
		return nil
	}
	for deadline := time.Now().Add(outageTime); ; {
		fits, err := b.claim(ctx, size)
		if fits || err != nil {
			return err
		}
		err = b.askForRoom(ctx, size)
		if err == nil {
			continue
		}
		if errors.Is(err, channel.ErrNoRoom) || time.Now().After(deadline) {
			return err
		}
		if err := web.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

func (b *Bucket) claim(ctx context.Context, size int64) (fits bool, err error) {
	u := &b.usage
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.bytes+size > b.Budget || u.unseen > estimateBytes || time.Since(u.seenAt) > estimateTime {
		seen, err := b.Usage(ctx)
		if err != nil {
			return false, err
		}
		u.bytes, u.unseen, u.seenAt = seen.Bytes, 0, time.Now()
	}
	if u.bytes+size > b.Budget {
		return false, nil
	}
	u.bytes += size
	u.unseen += size
	return true, nil
}

// The owner's answers to a request for room. Any other is why it could make none for now.
const roomMade, noRoom = "made", "none"

func (b *Bucket) askForRoom(ctx context.Context, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, outageTime)
	defer cancel()
	reply, err := b.js.Conn().RequestWithContext(ctx, b.roomSubject, strconv.AppendInt(nil, size, 10))
	if err != nil {
		return fmt.Errorf("ask for room in %s: %w", b.name, err)
	}
	switch answer := string(reply.Data); answer {
	case roomMade:
		return nil
	case noRoom:
		return channel.ErrNoRoom
	default:
		return fmt.Errorf("make room in %s: %s", b.name, answer)
	}
}

// ServeRoom answers every node's requests for room, one at a time, until ctx ends. makeRoom
// returns nil once size more bytes fit the budget, and [channel.ErrNoRoom] if they can't be made to.
func (b *Bucket) ServeRoom(ctx context.Context, makeRoom func(ctx context.Context, size int64) error) error {
	requests := make(chan *nats.Msg, 1024) // an upload whose request is dropped asks again
	subscription, err := b.js.Conn().ChanSubscribe(b.roomSubject, requests)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // it fails only when the connection is closed
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case request := <-requests:
			size, _ := strconv.ParseInt(string(request.Data), 10, 64) // only askForRoom knows the subject
			answer := roomMade
			if err := makeRoom(ctx, size); errors.Is(err, channel.ErrNoRoom) {
				answer = noRoom
			} else if err != nil {
				answer = err.Error()
			}
			_ = request.Respond([]byte(answer)) // or it asks again
		}
	}
}

// pins are the files that a call on this node has stored or looked up, until that call's context ends. An effect's
// context ends when its result reaches its machine, so a file is covered until the machine can name it as needed.
type pins struct {
	mu       sync.Mutex
	byKey    map[string]*pin
	prunedAt time.Time
}

type pin struct {
	holders int
	// changed is when it was last taken or released.
	changed time.Time
}

// longestPin ends a pin whose context lives on, and is how long a released one is remembered.
const longestPin = 15 * time.Minute

func (p *pins) hold(ctx context.Context, key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.byKey == nil {
		p.byKey = map[string]*pin{}
	}
	if now.Sub(p.prunedAt) > time.Minute {
		p.prunedAt = now
		maps.DeleteFunc(p.byKey, func(_ string, old *pin) bool { return now.Sub(old.changed) > longestPin })
	}
	held := p.byKey[key]
	if held == nil {
		held = new(pin)
		p.byKey[key] = held
	}
	held.changed = now
	if ctx.Done() == nil {
		return
	}
	held.holders++
	pinned, cancel := context.WithTimeout(ctx, longestPin)
	context.AfterFunc(pinned, func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		held.holders--
		held.changed = time.Now()
	})
}

// InUseSince reports whether a call on this node has had a file in hand at any moment since a time.
func (b *Bucket) InUseSince(file Entry, since time.Time) bool {
	b.pins.mu.Lock()
	defer b.pins.mu.Unlock()
	held := b.pins.byKey[file.Key]
	return held != nil && (held.holders > 0 || !held.changed.Before(since))
}
