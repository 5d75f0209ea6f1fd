package e2e_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// The tables are those that long traffic leaves: each overlaps only the one before. See [commit.Store.Flatten].
func TestTheServiceMergesTablesThatPebbleLeaves(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, `
agents: {echo: {type: echo}}
channels: {demo: {main: {connector: nats}}}`)
	n.Stop()
	const tables = 40
	store, err := commit.Open(storeFiles(n, "state/0")[0], nil, nil, slog.Default())
	rig.Must(t, err)
	for i := range tables {
		for _, row := range []int{i, i + 1} {
			rig.Must(t, store.DB.Set(fmt.Appendf(nil, "z%03d", row), []byte("of no stage"), pebble.NoSync))
		}
		rig.Must(t, store.DB.Flush())
	}
	rig.Must(t, store.Close())
	before := len(storeFiles(n, "state/0/*.sst"))

	n.Start()
	wait.Until(t, "the tables to be merged", func() bool { return len(storeFiles(n, "state/0/*.sst")) < before-tables/2 })
}
