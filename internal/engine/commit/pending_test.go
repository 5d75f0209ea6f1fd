package commit

import (
	"bytes"
	"log/slog"
	"maps"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

// A scan flushes, so this reads by Get alone: changes pile up over rows that are cached.
func TestGatheredChangesMatchAMap(t *testing.T) {
	store, err := Open("", vfs.NewMem(), nil, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	key, model := rapid.StringMatching(`[a-c]{1,2}`), map[string]string{}
	apply := func(t *rapid.T, op ChangeOp, key, value string) {
		changes := AppendChange(nil, op, key, []byte(value))
		if _, err := store.Apply(record.Resolve, Position{}, &Frame{Changes: changes}); err != nil {
			t.Fatal(err)
		}
		clear(changes) // as a stage does, by building its next frame there
	}
	property.Check(t, func(t *rapid.T) {
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				k, v := key.Draw(t, "key"), key.Draw(t, "value")
				apply(t, Set, k, v)
				model[k] = v
			},
			"delete": func(t *rapid.T) {
				k := key.Draw(t, "key")
				apply(t, Delete, k, "")
				delete(model, k)
			},
			"delete range": func(t *rapid.T) {
				lo := key.Draw(t, "lo")
				apply(t, DeleteRange, lo, lo+"z")
				maps.DeleteFunc(model, func(k, _ string) bool { return k >= lo && k < lo+"z" })
			},
			"snapshot": func(t *rapid.T) {
				snapshot := store.Snapshot()
				defer snapshot.Close()
				got := map[string]string{}
				for k, v := range store.ReaderAt(snapshot, record.Resolve).Scan("a", "", step.Ascending) {
					got[k] = string(v)
				}
				if !maps.Equal(got, model) {
					t.Fatalf("the snapshot holds %q, want %q", got, model)
				}
			},
			"": func(t *rapid.T) {
				k := key.Draw(t, "get")
				if got := store.Reader(record.Resolve).Get(k); string(got) != model[k] {
					t.Fatalf("Get(%q) = %q, want %q", k, got, model[k])
				}
			},
		})
	})
}

// commitChange opens a store, and returns a function that commits what change does as one frame of resolve.
func commitChange(t *testing.T) (*Store, func(change func(*overlay))) {
	store, err := Open("", vfs.NewMem(), nil, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store, func(change func(*overlay)) {
		o := newOverlay(store.Reader(record.Resolve))
		change(&o)
		if _, err := store.keep(record.Resolve, Position{}, &Frame{}, &o); err != nil {
			t.Fatal(err)
		}
	}
}

func TestARowThatComesAndGoesCostsPebbleNothing(t *testing.T) {
	store, commit := commitChange(t)
	const rows = 1000
	for i := range rows {
		commit(func(o *overlay) { o.Insert(strconv.Itoa(i), []byte("waiting")) })
		commit(func(o *overlay) { o.Delete(strconv.Itoa(i)) })
	}
	gathered := &store.stages[record.Resolve]
	if len(gathered.changed) != 1 || gathered.changed[0].key != positionKey || len(gathered.rows) != 1 {
		t.Fatalf("%d rows are to be written and %d are held, want only the position", len(gathered.changed), len(gathered.rows))
	}
}

func TestGatheredAndCachedRowsStayWithinTheirBounds(t *testing.T) {
	store, commit := commitChange(t)
	gathered := &store.stages[record.Resolve]
	const rows, size = 256, 64 << 10
	value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, size) }
	check := func(i int) {
		if !bytes.Equal(gathered.Get(strconv.Itoa(i)), value(i)) {
			t.Fatalf("row %d has another value", i)
		}
		held := 0
		for _, r := range gathered.rows {
			held += r.size()
		}
		if held != gathered.changedSize+gathered.cachedSize || held > pendingBytes+cachedBytes {
			t.Fatalf("it holds %d bytes, and counts %d changed and %d cached", held, gathered.changedSize, gathered.cachedSize)
		}
	}
	for i := range rows {
		commit(func(o *overlay) { o.Set(strconv.Itoa(i), value(i)) })
		check(i)
	}
	for i := range rows {
		check(i)
	}

	// A row that is rewritten again and again takes no more room, but its frames would all have to be applied at a start.
	before, _ := PositionOf(store.ReaderAt(store.DB, record.Resolve))
	for seq := uint64(1); seq <= replayBytes/size+1; seq++ {
		frame := &Frame{Last: seq, Changes: AppendChange(nil, Set, "0", value(0))}
		if _, err := store.Apply(record.Resolve, Position{}, frame); err != nil {
			t.Fatal(err)
		}
	}
	if after, _ := PositionOf(store.ReaderAt(store.DB, record.Resolve)); after.Seq == before.Seq {
		t.Fatal("Pebble was given none of the frames")
	}
}
