package servertest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// Bot is an adapter with an inbox that outlasts its runs, as the service's does.
type Bot struct {
	channel.Adapter
	*channeltest.Inbox
	// Files is the account's store of files.
	Files    channel.Files
	t        testing.TB
	refusals atomic.Int32
	// unread holds the events of a payload that Next has not returned yet.
	unread []schemas.Event
}

// NewBot opens an adapter with options in YAML.
func NewBot(t testing.TB, connector channel.Connector, options string) *Bot {
	t.Helper()
	b := &Bot{t: t, Inbox: channeltest.NewInbox()}
	b.Reopen(connector, options)
	return b
}

// Reopen replaces the adapter and keeps the inbox and the files, as a restart does.
func (b *Bot) Reopen(connector channel.Connector, options string) {
	b.t.Helper()
	account := channeltest.Account(b.t, options)
	if b.Files != nil {
		account.Files = b.Files
	}
	b.Adapter, b.Files = farside.OpenAccount(b.t, connector, account), account.Files
}

// Start calls Receive, and again whenever it returns, until stop is called or the test ends.
func (b *Bot) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	receiver := b.Adapter.(channel.Receiver)
	var group sync.WaitGroup
	group.Go(func() {
		for ctx.Err() == nil {
			b.t.Log("Receive:", receiver.Receive(ctx, b))
			_ = web.Sleep(ctx, 50*time.Millisecond) // The loop's condition sees the end of ctx.
		}
	})
	stop = func() {
		cancel()
		group.Wait()
	}
	b.t.Cleanup(stop)
	return stop
}

// Refuse makes the next n calls of Accept that have events fail.
func (b *Bot) Refuse(n int32) { b.refusals.Store(n) }

// Accept is the inbox's, but for refusals.
func (b *Bot) Accept(ctx context.Context, checkpoint []byte, events ...channel.Raw) error {
	if len(events) > 0 && b.refusals.Add(-1) >= 0 {
		return errors.New("the log is full")
	}
	if len(checkpoint) > 64<<10 {
		b.t.Errorf("a checkpoint of %d bytes is more than the service stores", len(checkpoint))
	}
	return b.Inbox.Accept(ctx, checkpoint, events...)
}

// AwaitCheckpoint returns once there is a checkpoint.
func (b *Bot) AwaitCheckpoint() {
	b.t.Helper()
	wait.Until(b.t, "a checkpoint", func() bool {
		checkpoint, _ := b.Checkpoint(b.t.Context())
		return checkpoint != nil
	})
}

// Next returns the next event of the stored payloads.
func (b *Bot) Next() schemas.Event {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), Patience)
	defer cancel()
	for len(b.unread) == 0 {
		raw, err := b.Inbox.Next(ctx)
		if err != nil {
			b.t.Fatal("no event came")
		}
		if b.unread, err = b.Adapter.(channel.Ingester).Ingest(ctx, raw); err != nil {
			b.t.Fatalf("Ingest(%s): %v", raw.Data, err)
		}
	}
	next := b.unread[0]
	b.unread = b.unread[1:]
	return next
}

// Expect fails the test unless the next events have these texts, and returns the last. It passes over notices.
func (b *Bot) Expect(texts ...string) (last schemas.Event) {
	b.t.Helper()
	for _, text := range texts {
		last = b.Next()
		for last.Admission != nil && last.Admission.Reason == "notice" {
			last = b.Next()
		}
		if last.Text != text {
			b.t.Fatalf("the next event says %q, want %q: %+v", last.Text, text, last)
		}
	}
	return last
}

// CheckEvents fails the test unless what Ingest returned is an error, or events that the service can take.
func CheckEvents(t testing.TB, events []schemas.Event, err error) {
	t.Helper()
	for _, e := range events {
		_, unwritable := web.Marshal(e)
		if err != nil || unwritable != nil || e.ID == "" || e.Sender.ID == "" && e.Kind == "" || e.Conversation.ID == "" || e.Conversation.Kind == "" {
			t.Errorf("Ingest = %+v, %v; as JSON: %v", e, err, unwritable)
		}
	}
}
