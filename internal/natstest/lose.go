package natstest

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// LoseSecond waits for a stream's one reader, and calls publish twice. The reader's consumer delivers the
// second message to nobody, as when it is sent by way of a server that has just died.
func LoseSecond(t testing.TB, stream jetstream.Stream, publish func()) {
	t.Helper()
	awaitPulls := func(n int) (name string) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			for info := range stream.ListConsumers(t.Context()).Info() {
				if info.NumWaiting == n {
					name = info.Name
				}
			}
			if name != "" {
				return name
			}
		}
		t.Fatalf("no consumer has %d pulls waiting", n)
		return ""
	}
	consumer, err := stream.Consumer(t.Context(), awaitPulls(1))
	if err != nil {
		t.Fatal(err)
	}
	lost, err := consumer.Fetch(1) // waiting pulls are served in turn
	if err != nil {
		t.Fatal(err)
	}
	awaitPulls(2)
	publish()
	publish()
	if <-lost.Messages() == nil {
		t.Fatalf("no delivery was lost: %v", lost.Error())
	}
}
