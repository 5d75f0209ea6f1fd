package chatweir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// pager is a platform whose payloads are lines of the form id|sender|text.
type pager struct {
	screen
	outcomes chan schemas.Trace
}

func (pager) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	fields := strings.SplitN(string(raw.Data), "|", 3)
	if len(fields) != 3 {
		return nil, errors.New("want id|sender|text")
	}
	return []schemas.Event{{
		ID: fields[0], Text: fields[2],
		Sender:       schemas.Sender{ID: fields[1]},
		Conversation: schemas.Conversation{Kind: schemas.Direct, ID: fields[1]},
	}}, nil
}

func (pager) Classify(_ context.Context, event schemas.Event, class channel.Class) (channel.Class, error) {
	if event.Text == "+1" {
		return channel.Class{Kind: schemas.KindReaction}, nil
	}
	return class, nil
}

// Preflight is the place for slow work, such as fetching or decrypting.
func (pager) Preflight(_ context.Context, event schemas.Event) (schemas.Event, error) {
	event.TextForAgent = strings.ReplaceAll(event.Text, "#17", "ticket 17 (printer on fire)")
	return event, nil
}

func (pager) Resolve(_ context.Context, event schemas.Event, decided channel.Resolution) (channel.Resolution, error) {
	decided.Reply.DeliveryTarget = "pager-of-" + event.Sender.ID
	return decided, nil
}

func (p pager) OnFinalize(_ context.Context, outcome schemas.Trace) { p.outcomes <- outcome }

// An adapter takes part in a stage by having that stage's method.
func Example_adapter() {
	adapter := pager{make(screen, 1), make(chan schemas.Trace, 3)}
	client, stop := start(shopConfig, mine(adapter))
	defer stop()

	for _, payload := range []string{"1|ada|see #17", "2|ada|+1", "garbage"} {
		if err := client.Publish(context.Background(), "shop", "main", []byte(payload)); err != nil {
			log.Fatal(err)
		}
		outcome := <-adapter.outcomes
		fmt.Printf("%s %q %q\n", outcome.Admission, outcome.Reason, outcome.Error)
	}
	fmt.Println(<-adapter.screen)
	// Output:
	// dispatch "" ""
	// handled "not_a_message" ""
	// drop "invalid" "want id|sender|text"
	// pager-of-ada: see ticket 17 (printer on fire)
}

// poller reads a platform's feed, from where it last stopped.
type poller struct {
	screen
	feed     []string
	caughtUp chan string
}

func (p poller) Receive(ctx context.Context, inbox channel.Inbox) error {
	checkpoint, err := inbox.Checkpoint(ctx)
	if err != nil {
		return err
	}
	from, _ := strconv.Atoi(string(checkpoint)) // 0 when there is none
	for i := from; i < len(p.feed); i++ {
		raw := channel.Raw{Data: direct(strconv.Itoa(i), "c1", p.feed[i])}
		if err := inbox.Accept(ctx, []byte(strconv.Itoa(i+1)), raw); err != nil {
			return err // Receive is called again after a pause
		}
	}
	p.caughtUp <- fmt.Sprintf("read from %d to %d", from, len(p.feed))
	<-ctx.Done()
	return nil
}

// A receiver's checkpoint is stored with the events, so it outlasts a restart.
func Example_receive() {
	dir, _ := os.MkdirTemp("", "chatweir")
	defer os.RemoveAll(dir)

	for _, feed := range [][]string{{"one"}, {"one", "two"}} {
		adapter := poller{make(screen, 2), feed, make(chan string, 1)}
		service, err := startIn(dir, shopConfig, mine(adapter))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(<-adapter.caughtUp)
		fmt.Println(<-adapter.screen)
		if err := service.Stop(); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// read from 0 to 1
	// c1: one
	// read from 1 to 2
	// c1: two
}

// relay is a platform that takes a message at once, and gives its lasting id later.
type relay struct{ delivered chan schemas.MessageSent }

func (relay) Send(context.Context, schemas.Part) (channel.Result, error) {
	return channel.Result{
		MessageIDs: []string{"pending-1"},
		Finalization: func(context.Context) (channel.Result, error) {
			return channel.Result{MessageIDs: []string{"final-1"}}, nil
		},
	}, nil
}

func (r relay) OnDelivered(_ context.Context, sent schemas.MessageSent) { r.delivered <- sent }

// A late finalization completes the same attempt. OnDelivered follows it, once.
func Example_finalization() {
	adapter := relay{make(chan schemas.MessageSent, 1)}
	client, stop := start(shopConfig, mine(adapter))
	defer stop()

	if _, err := client.SendBatch(context.Background(), "shop", "main", schemas.SendRequest{To: "c1", Text: "hello"}); err != nil {
		log.Fatal(err)
	}
	sent := <-adapter.delivered
	fmt.Println(sent.Status, sent.Receipt.PlatformMessageIDs)
	// Output: sent [final-1]
}

// doorman sends only to those who have not opted out.
type doorman struct {
	screen
	optedOut map[string]bool
}

func (d doorman) Admit(_ channel.Phase, to channel.Destination) error {
	if d.optedOut[to.To] {
		return errors.New("has opted out")
	}
	return nil
}

// Admission comes before any row, hook or call of the platform.
func Example_admit() {
	client, stop := start(shopConfig, mine(doorman{make(screen, 1), map[string]bool{"bob": true}}))
	defer stop()

	for _, to := range []string{"ada", "bob"} {
		answer, err := client.SendBatch(context.Background(), "shop", "main", schemas.SendRequest{To: to, Text: "Sale!", Wait: true})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s %q\n", to, answer.Status, answer.Reason)
	}
	// Output:
	// ada: sent ""
	// bob: failed "admission_rejected"
}
