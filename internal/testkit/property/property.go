// Package property runs the property tests, with the same seed each time.
// The flag -rapid.seed gives another, and -rapid.seed=0 draws a fresh one.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// The command line is parsed after this, so it has the last word.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// Check is [rapid.Check] with a fixed seed.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, property) //nolint:forbidigo // this is the one place that calls it
}
