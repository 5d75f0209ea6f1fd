package commit

import (
	"log/slog"
	"maps"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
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
	rapid.Check(t, func(t *rapid.T) {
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
