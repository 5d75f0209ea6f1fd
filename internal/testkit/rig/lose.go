package rig

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// LoseSecond waits for a stream's one reader, and calls publish twice. The reader's consumer delivers the
// second message to nobody, as when it is sent by way of a server that has just died.
func LoseSecond(t testing.TB, stream jetstream.Stream, publish func()) {
	t.Helper()
	awaitPulls := func(n int) (name string) {
		wait.Until(t, fmt.Sprintf("a consumer with %d pulls waiting", n), func() bool {
			for info := range stream.ListConsumers(t.Context()).Info() {
				if info.NumWaiting == n {
					name = info.Name
				}
			}
			return name != ""
		})
		return name
	}
	consumer, err := stream.Consumer(t.Context(), awaitPulls(1))
	Must(t, err)
	lost, err := consumer.Fetch(1) // waiting pulls are served in turn
	Must(t, err)
	awaitPulls(2)
	publish()
	publish()
	if <-lost.Messages() == nil {
		t.Fatalf("no delivery was lost: %v", lost.Error())
	}
}
