package commit

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/record"
)

// Rows are written before the filter, while it reads the stored keys, and after it has had to grow.
func TestAFilterHidesNoRowAndSparesMostReadsInVain(t *testing.T) {
	store, commit := commitChange(t)
	state, random := &store.stages[record.Resolve], rand.New(rand.NewPCG(1, 2))
	var written []string
	write := func(rows int) {
		commit(func(o *overlay) {
			for range rows {
				written = append(written, "k"+strconv.FormatUint(random.Uint64(), 36))
				o.Set(written[len(written)-1], []byte{1})
			}
		})
		if err := store.Flush(); err != nil { // rows that were never read leave memory with it
			t.Fatal(err)
		}
	}
	absent := func() string { return "k" + strconv.FormatUint(random.Uint64(), 36) + "!" }

	write(3000)
	for round := range 4000 {
		if state.Get(absent()) != nil {
			t.Fatal("a row was found that was never written")
		}
		if round%8 == 0 || (round > missesToReadOn && !state.filters["k"].whole) {
			write(10)
			for _, key := range written {
				if state.filters["k"].lacks(key) {
					t.Fatalf("in round %d the filter hides %q", round, key)
				}
			}
		}
	}

	filter, spared := state.filters["k"], 0
	for range 1000 {
		if filter.lacks(absent()) {
			spared++
		}
	}
	if !filter.whole || len(filter.words) == fewestWords || spared < 950 {
		t.Errorf("the filter has %d words, is whole: %v, and spares %d reads of 1000", len(filter.words), filter.whole, spared)
	}
	if state.Get(written[0]) == nil || state.Get("other") != nil || !state.filters["o"].whole {
		t.Error("a stored row is not found, or one read has not been enough for a kind that has no rows")
	}
}

func TestAFilterAtItsLargestGivesUpForAWhile(t *testing.T) {
	store, _ := commitChange(t)
	filter := &keyFilter{words: make([]uint64, mostWords), keys: keysPerWord*mostWords + 1, whole: true}
	for range 2 * missesToReadOn {
		filter.missed(store.Reader(record.Resolve), "k")
	}
	if filter.words != nil || filter.lacks("k") {
		t.Errorf("it has %d words, and knows a key to be absent: %v", len(filter.words), filter.lacks("k"))
	}
}
