package replytext_test

import (
	"flag"
	"log"
	"testing"
)

// TestMain makes property tests repeatable; -rapid.seed=0 draws a fresh seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
