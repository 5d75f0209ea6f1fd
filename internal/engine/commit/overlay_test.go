package commit

import (
	"log/slog"
	"maps"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

// The overlay over a real Pebble must behave as a plain map does, through rollbacks and commits.
func TestOverlayMatchesAMap(t *testing.T) {
	store, err := Open("", vfs.NewMem(), nil, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	key := rapid.StringMatching(`[a-c]{1,2}`)
	property.Check(t, func(t *rapid.T) {
		o := newOverlay(store.Reader(record.Resolve))
		commit := func(t *rapid.T) {
			// A stage passes its overlay on. A start has only the frame.
			frame := &Frame{Changes: o.appendChanges(nil)}
			var err error
			if rapid.Bool().Draw(t, "replayed") {
				_, err = store.Apply(record.Resolve, Position{}, frame)
			} else {
				_, err = store.keep(record.Resolve, Position{}, frame, &o)
			}
			if err != nil {
				t.Fatal(err)
			}
			o.reset()
		}
		o.DeleteRange("a", "")
		commit(t)
		model, saved, mark := map[string]string{}, map[string]string{}, o.mark()
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				k, v := key.Draw(t, "key"), key.Draw(t, "value")
				if model[k] == "" && rapid.Bool().Draw(t, "insert") {
					o.Insert(k, []byte(v))
				} else {
					o.Set(k, []byte(v))
				}
				model[k] = v
			},
			"delete": func(t *rapid.T) {
				k := key.Draw(t, "key")
				o.Delete(k)
				delete(model, k)
			},
			"delete range": func(t *rapid.T) {
				lo, hi := key.Draw(t, "lo"), key.Draw(t, "hi")
				o.DeleteRange(lo, hi)
				maps.DeleteFunc(model, func(k, _ string) bool { return k >= lo && k < hi })
			},
			"mark":     func(*rapid.T) { mark, saved = o.mark(), maps.Clone(model) },
			"rollback": func(*rapid.T) { o.rollback(mark); model = maps.Clone(saved) },
			"commit":   func(t *rapid.T) { commit(t); mark, saved = o.mark(), maps.Clone(model) },
			"": func(t *rapid.T) {
				if k := key.Draw(t, "get"); string(o.Get(k)) != model[k] {
					t.Fatalf("Get(%q) = %q, want %q", k, o.Get(k), model[k])
				}
			},
			"get many": func(t *rapid.T) {
				keys := slices.Sorted(slices.Values(rapid.SliceOfDistinct(key, rapid.ID).Draw(t, "keys")))
				for i, value := range o.GetMany(keys) {
					if want, found := model[keys[i]]; string(value) != want || (value != nil) != found {
						t.Fatalf("GetMany(%q) gives %q for %q, want %q", keys, value, keys[i], want)
					}
				}
			},
			"scan": func(t *rapid.T) { // which makes the store write what it has gathered
				lo, order := key.Draw(t, "from"), step.Order(rapid.Bool().Draw(t, "descending"))
				var got, want []string
				for k, v := range o.Scan(lo, "", order) {
					got = append(got, k+"="+string(v))
				}
				for _, k := range slices.Sorted(maps.Keys(model)) {
					if k >= lo {
						want = append(want, k+"="+model[k])
					}
				}
				if order == step.Descending {
					slices.Reverse(want)
				}
				if !slices.Equal(got, want) {
					t.Fatalf("Scan = %v, want %v", got, want)
				}
			},
		})
	})
}
