package channeltest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/filetest"
)

const testChannel, testAccount = "test", "main"

// Account returns the account test.main with the options in a YAML text, for a
// connector's Open. An unknown key makes Decode fail. It logs to the test, and
// has a store of files in memory.
func Account(t testing.TB, yaml string) channel.Account {
	out := &testOutput{t: t}
	t.Cleanup(out.end)
	log := slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return channel.Account{Channel: testChannel, Name: testAccount, Options: options(yaml), Log: log, Files: new(filetest.Store).For(testChannel, testAccount)}
}

type options string

func (o options) Decode(v any) error {
	if text := strings.TrimSpace(string(o)); text == "" {
		return nil
	}
	return yaml.UnmarshalWithOptions([]byte(o), v, yaml.Strict())
}

// testOutput drops what is logged after the test, which would otherwise panic.
type testOutput struct {
	mu sync.Mutex
	t  testing.TB
}

func (o *testOutput) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.t == nil {
		return len(line), nil
	}
	return o.t.Output().Write(line)
}

func (o *testOutput) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.t = nil
}

// maxUnread is how many events an [Inbox] holds before Accept fails.
const maxUnread = 1 << 16

// Inbox is a [channel.Inbox] in memory, for testing a [channel.Receiver]. It
// keeps duplicates. Give the same one to a second Receive to test a restart.
type Inbox struct {
	mu         sync.Mutex
	unread     []channel.Raw
	checkpoint []byte
	arrived    chan struct{} // closed and replaced by each Accept
	failure    error
	refused    func()
}

// NewInbox returns an empty inbox with no checkpoint.
func NewInbox() *Inbox { return &Inbox{arrived: make(chan struct{})} }

// Accept stores copies of the events and the checkpoint, in one step.
func (in *Inbox) Accept(ctx context.Context, checkpoint []byte, events ...channel.Raw) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case in.failure != nil:
		in.refused()
		return in.failure
	case len(in.unread)+len(events) > maxUnread:
		return errors.New("the inbox is full: call Next")
	}
	for _, event := range events {
		in.unread = append(in.unread, channel.Raw{Data: bytes.Clone(event.Data), Meta: maps.Clone(event.Meta)})
	}
	if checkpoint != nil {
		in.checkpoint = bytes.Clone(checkpoint)
	}
	close(in.arrived)
	in.arrived = make(chan struct{})
	return nil
}

// Checkpoint returns the last checkpoint that was stored, or nil.
func (in *Inbox) Checkpoint(context.Context) ([]byte, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return bytes.Clone(in.checkpoint), nil
}

// Next returns the oldest event that it has not returned yet, and waits if there is none.
func (in *Inbox) Next(ctx context.Context) (channel.Raw, error) {
	for {
		in.mu.Lock()
		if len(in.unread) > 0 {
			defer in.mu.Unlock()
			event := in.unread[0]
			in.unread = in.unread[1:]
			return event, nil
		}
		arrived := in.arrived
		in.mu.Unlock()
		select {
		case <-arrived:
		case <-ctx.Done():
			return channel.Raw{}, ctx.Err()
		}
	}
}

// Fail makes Accept store nothing and return err, until Fail(nil). The channel
// is closed when the first call has been refused.
func (in *Inbox) Fail(err error) (refused <-chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	signal := make(chan struct{})
	in.failure, in.refused = err, sync.OnceFunc(func() { close(signal) })
	return signal
}
