package commit

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chatweir/chatweir/internal/engine/record"
)

func tileKey(n int) string { return fmt.Sprintf("s%05d", n) }

// tiledStore returns a store in which each flush ends the row that the one before began, and begins the next.
func tiledStore(t testing.TB, flushes int) *Store {
	store, err := Open("", vfs.NewMem(), nil, slog.Default())
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	t.Cleanup(func() { must(store.Close()) })
	for n := range flushes {
		must(store.DB.Set(upper(letter(record.Outbox), tileKey(n)), []byte("sent"), pebble.NoSync))
		must(store.DB.Set(upper(letter(record.Outbox), tileKey(n+1)), []byte("queued"), pebble.NoSync))
		must(store.DB.Flush())
	}
	return store
}

func TestFlattenMergesTablesThatPebbleLeaves(t *testing.T) {
	const flushes = 3 * mostSublevels
	store := tiledStore(t, flushes)
	if n := store.DB.Metrics().Levels[0].Sublevels; n != flushes {
		t.Fatalf("%d flushes left %d sublevels: if Pebble now merges such tables itself, Flatten can go", flushes, n)
	}
	if err := store.Flatten(t.Context()); err != nil {
		t.Fatal(err)
	}
	if n := store.DB.Metrics().Levels[0].Sublevels; n != 0 {
		t.Errorf("%d sublevels are left", n)
	}
	for n := range flushes {
		if got := string(store.Reader(record.Outbox).Get(tileKey(n))); got != "sent" {
			t.Errorf("row %d is %q, want its later version", n, got)
		}
	}
}

func TestFlattenLeavesAFewTablesAlone(t *testing.T) {
	store := tiledStore(t, mostSublevels)
	if err := store.Flatten(t.Context()); err != nil {
		t.Fatal(err)
	}
	if n := store.DB.Metrics().Compact.Count; n != 0 {
		t.Errorf("it made %d compactions", n)
	}
}

// BenchmarkFlatten reads two neighbouring rows, as a run reads its transcript, from a store that has been flushed 400 times.
func BenchmarkFlatten(b *testing.B) {
	store := tiledStore(b, 400)
	keys := []string{tileKey(7), tileKey(8)}
	read := func(b *testing.B) {
		for b.Loop() {
			reader{store, store.DB, letter(record.Outbox)}.GetMany(keys)
		}
	}
	b.Run("before", read)
	if err := store.Flatten(b.Context()); err != nil {
		b.Fatal(err)
	}
	b.Run("after", read)
}
