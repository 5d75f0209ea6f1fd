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
	// The pause between looks grows with the wait, up to longestPause.
	longestPause = 200 * time.Millisecond
	// The time that a look took is added to the pause, up to longestRest. A look may
	// start a process, which takes the processor from what the test waits for.
	longestRest = time.Second
)

// Until returns once done reports true. If that takes over a minute, it fails the test, saying what it waited for.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	UntilWithin(t, patience, what, done)
}

// UntilWithin is [Until] with a time limit of the caller's own.
func UntilWithin(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	if !poll(limit, done) {
		t.Fatalf("waited %s in vain for %s", limit, what)
	}
}

// UntilSatisfied returns once check has no complaint. If that takes over a minute, it fails the test with the last one.
func UntilSatisfied(t testing.TB, check func() (complaint string)) {
	t.Helper()
	var complaint string
	satisfied := func() bool {
		complaint = check()
		return complaint == ""
	}
	if !poll(patience, satisfied) {
		t.Fatalf("after %s: %s", patience, complaint)
	}
}

// poll reports whether done came true within limit.
func poll(limit time.Duration, done func() bool) bool {
	began := time.Now()
	for {
		looked := time.Now()
		if done() {
			return true
		}
		waited, cost := time.Since(began), time.Since(looked)
		if waited > limit {
			return false
		}
		time.Sleep(min(time.Millisecond+waited/10, longestPause) + min(cost, longestRest))
	}
}
