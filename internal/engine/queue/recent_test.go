package queue_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

func TestRecentKeepsEntriesForTheRetentionExactly(t *testing.T) {
	const retention = 20 * time.Second
	type entry struct {
		value string
		put   time.Time
	}
	property.Check(t, func(rt *rapid.T) {
		recent, entries := queue.Recent{Prefix: "r", Retention: func() time.Duration { return retention }}, map[string]entry{}
		h := newHost(t, recent.Start, nil)
		span := func(rt *rapid.T) time.Duration {
			return time.Duration(rapid.IntRange(0, 50).Draw(rt, "halves")) * time.Second / 2
		}
		rt.Repeat(map[string]func(*rapid.T){
			"put": func(rt *rapid.T) {
				key, value := rapid.SampledFrom(keys).Draw(rt, "key"), rapid.SampledFrom([]string{"", "x", "y"}).Draw(rt, "value")
				h.do(func(tx step.Tx) { recent.Put(tx, key, []byte(value)) })
				entries[key] = entry{value, h.Now}
			},
			"wait":    func(rt *rapid.T) { h.Advance(span(rt)) },
			"restart": func(rt *rapid.T) { h.Now = h.Now.Add(span(rt)); h.Restart() },
			"": func(rt *rapid.T) {
				for _, key := range keys {
					want, put := entries[key]
					value, ok := recent.Get(h.reader(), h.Now, key)
					if ok != (put && h.Now.Sub(want.put) <= retention) || (ok && string(value) != want.value) {
						rt.Fatalf("Get(%q) = %q, %t at %s; the entry is %v", key, value, ok, h.Now, want)
					}
				}
			},
		})
		if h.Advance(3 * retention); len(h.State(record.Dispatch)) != 1 {
			rt.Fatalf("expired entries stay: %q", h.State(record.Dispatch))
		}
	})
}
