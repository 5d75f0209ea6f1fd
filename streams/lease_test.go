package streams

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/testkit/property"
)

// From any holding, nodes that each keep to their share come to rest with shares that differ by one at most.
func TestSharesEvenOut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		view := leaseView{heard: map[string]time.Time{}, holders: map[int]string{}}
		for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
			view.heard[fmt.Sprint("n", i)] = time.Unix(100, 0)
		}
		nodes, partitions := slices.Sorted(maps.Keys(view.heard)), rapid.IntRange(1, 20).Draw(t, "partitions")
		view.heard["dead"] = time.Unix(100, 0).Add(-silentTime)
		held := map[string][]int{}
		var free []int
		for partition := range partitions {
			if holder := rapid.SampledFrom(append([]string{""}, nodes...)).Draw(t, "holder"); holder == "" {
				free = append(free, partition)
			} else {
				view.holders[partition], held[holder] = holder, append(held[holder], partition)
			}
		}
		for round, moved := 0, true; moved; round++ {
			if moved = false; round > 4*partitions {
				t.Fatalf("they never rest: %v", held)
			}
			for _, node := range nodes {
				share, whole := view.share(node, partitions), len(free) == 0
				for ; whole && len(held[node]) > share; moved = true {
					delete(view.holders, held[node][0])
					free, held[node] = append(free, held[node][0]), held[node][1:]
				}
				for ; !whole && len(free) > 0 && len(held[node]) < share; moved = true {
					view.holders[free[0]] = node
					held[node], free = append(held[node], free[0]), free[1:]
				}
			}
		}
		for _, node := range nodes {
			if count, least := len(held[node]), partitions/len(nodes); len(free) > 0 || count < least || count > least+1 {
				t.Fatalf("at rest: %v, and %v free", held, free)
			}
		}
	})
}
