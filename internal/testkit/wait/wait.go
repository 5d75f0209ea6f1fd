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
	// The pause between looks grows with the wait up to longestPause, since a look may start a process.
	longestPause = 200 * time.Millisecond
)

// Until returns once done reports true. If that takes over a minute, it fails the test, saying what it waited for.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	UntilWithin(t, patience, what, done)
}

// UntilWithin is [Until] with a time limit of the caller's own.
func UntilWithin(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	began := time.Now()
	for !done() {
		waited := time.Since(began)
		if waited > limit {
			t.Fatalf("waited %s in vain for %s", limit, what)
		}
		time.Sleep(min(time.Millisecond+waited/10, longestPause))
	}
}
