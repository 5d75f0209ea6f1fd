// Package wait is how a test waits for something that sends it no event, such
// as another process's state.
package wait

import (
	"testing"
	"time"
)

const (
	// patience is long, so that a loaded machine fails no test. A test that passes never waits it out.
	patience = time.Minute
	interval = 10 * time.Millisecond
)

// Until returns once done reports true. If that takes over a minute, it fails the test, saying what it waited for.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	UntilWithin(t, patience, what, done)
}

// UntilWithin is [Until] with a time limit of the caller's own.
func UntilWithin(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain for %s", limit, what)
		}
		time.Sleep(interval)
	}
}
