package farside

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// patience bounds every wait, so that a fault fails its own test.
const patience = 30 * time.Second

// Open opens an account with the options in a YAML text, until the test ends.
func Open(t testing.TB, connector channel.Connector, options string) channel.Adapter {
	t.Helper()
	return OpenAccount(t, connector, channeltest.Account(t, options))
}

// OpenAccount is [Open] for a test that needs the account itself, as for its Files.
func OpenAccount(t testing.TB, connector channel.Connector, account channel.Account) channel.Adapter {
	t.Helper()
	adapter, err := connector.Open(account)
	if err != nil {
		t.Fatal(err)
	}
	if closer, ok := adapter.(io.Closer); ok {
		t.Cleanup(func() { closer.Close() })
	}
	return adapter
}

// Format opens the connector's format with the options in a YAML text.
func Format(t testing.TB, connector channel.Connector, options string) channel.Ingester {
	t.Helper()
	ingester, err := connector.Format(channeltest.Account(t, options))
	if err != nil {
		t.Fatal(err)
	}
	return ingester
}

// Receive runs the adapter's Receive until stop is called or the test ends.
func Receive(t testing.TB, adapter channel.Adapter, inbox channel.Inbox) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := adapter.(channel.Receiver).Receive(ctx, inbox); ctx.Err() == nil {
			t.Errorf("Receive ended early: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// Next returns the one event in the inbox's next payload.
func Next(t testing.TB, adapter channel.Adapter, inbox *channeltest.Inbox) schemas.Event {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	raw, err := inbox.Next(ctx)
	if err != nil {
		t.Fatal(err)
	}
	events, err := adapter.(channel.Ingester).Ingest(ctx, raw)
	if err != nil || len(events) != 1 {
		t.Fatalf("%s gave %d events and error %v, want one event", raw.Data, len(events), err)
	}
	return events[0]
}

// Outcome is a call's result in short: its status, and then any code, wait and scope.
func Outcome(result channel.Result, err error) string {
	answer := channel.Answer(result, err)
	wait := ""
	if answer.RetryAfterMS > 0 {
		wait = fmt.Sprint(time.Duration(answer.RetryAfterMS) * time.Millisecond)
	}
	return strings.Join(strings.Fields(fmt.Sprintln(answer.Status, answer.Code, wait, answer.Scope)), " ")
}

// Mapping is a payload and what Ingest makes of it: the Event in JSON, an Error that holds this text, or nothing.
type Mapping struct{ Name, Payload, Event, Error string }

// Map tests each mapping.
func Map(t *testing.T, ingester channel.Ingester, mappings []Mapping) {
	for _, m := range mappings {
		t.Run(m.Name, func(t *testing.T) {
			got, err := ingester.Ingest(t.Context(), channel.Raw{Data: []byte(m.Payload)})
			if (err == nil) != (m.Error == "") || err != nil && !strings.Contains(err.Error(), m.Error) {
				t.Fatalf("got the error %v, want %q", err, m.Error)
			}
			var want []schemas.Event
			if m.Event != "" {
				if err := web.Unmarshal([]byte("["+m.Event+"]"), &want); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// Fuzz checks that whatever Ingest accepts is an event that can be stored and answered.
func Fuzz(f *testing.F, ingester channel.Ingester, seeds []Mapping) {
	for _, seed := range seeds {
		f.Add([]byte(seed.Payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		events, err := ingester.Ingest(t.Context(), channel.Raw{Data: payload})
		if err != nil && events != nil {
			t.Fatalf("got both events and %v", err)
		}
		for _, event := range events {
			if _, err := web.Marshal(event); err != nil {
				t.Fatal(err)
			}
			if event.ID == "" || event.Conversation.ID == "" || event.Conversation.Kind == "" || event.Kind == schemas.KindMessage && event.Sender.ID == "" {
				t.Fatalf("a required field is missing in %+v", event)
			}
		}
	})
}
