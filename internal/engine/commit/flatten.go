package commit

import (
	"cmp"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// mostSublevels is more than Pebble's own compactions leave in its top level.
const mostSublevels = 12

// Flatten keeps reads from slowing as the store ages. Call it often: it usually has nothing to do.
//
// Some rows are numbered by time and change shortly after they are made, as a delivery's state does. Each flush
// of those overlaps only the flush before, like tiles on a roof. Pebble finds no key in more than two tables, and so
// merges none. But it gives each table a sublevel of its own, and every read of any row looks at every sublevel.
func (s *Store) Flatten(ctx context.Context) error {
	if err := s.Err(); err != nil || s.DB.Metrics().Levels[0].Sublevels <= mostSublevels {
		return err
	}
	levels, err := s.DB.SSTables()
	if err != nil || len(levels[0]) == 0 {
		return err
	}
	// Compacting one key of the oldest table takes along the whole run of tables that overlap it, and little below them.
	oldest := slices.MinFunc(levels[0], func(a, b pebble.SSTableInfo) int { return cmp.Compare(a.LargestSeqNum, b.LargestSeqNum) })
	key := oldest.Smallest.UserKey
	return s.DB.Compact(ctx, key, append(slices.Clip(key), 0), false)
}
