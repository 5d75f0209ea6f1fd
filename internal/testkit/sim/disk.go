package sim

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// diskFate is what the end of a node does to its working state.
type diskFate string

const (
	closed    diskFate = "the state is closed"
	killed    diskFate = "all writes survive"
	powerLost diskFate = "unsynced writes are lost"
	torn      diskFate = "unsynced writes are cut short"
	holed     diskFate = "unsynced writes have a hole"
	replaced  diskFate = "the disk is gone"
)

// survivor returns the disk that the next node starts on, or nil for an empty one.
//
// Pebble's own way to keep a share of the unsynced writes follows the order of
// a map and the timing of its writer. So here all is written out first, and
// then the seed says what of the write-ahead log, which chatweir never syncs, is taken back.
func (n *node) survivor(fate diskFate) *vfs.MemFS {
	at, err := n.random.Float64(), error(nil)
	switch {
	case fate == replaced:
		return nil
	case fate == closed:
		return n.disk
	case fate != powerLost && n.state != nil:
		err = n.state.DB.LogData(nil, pebble.Sync)
	}
	disk := n.disk.CrashClone(vfs.CrashCloneCfg{})
	if (fate == torn || fate == holed) && n.state != nil {
		err = cmp.Or(err, damageWAL(disk, at, fate == holed))
	}
	if err != nil {
		n.fail(sound, "crash the disk of %s: %v", n, err)
	}
	return disk
}

// damageWAL cuts the newest write-ahead log at a share of its length, or blanks a sector there.
func damageWAL(disk *vfs.MemFS, at float64, hole bool) error {
	names, err := disk.List(stateDir)
	if err != nil {
		return err
	}
	path := disk.PathJoin(stateDir, slices.Max(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })))
	file, err := disk.Open(path)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	if cut := int(at * float64(len(data))); hole {
		clear(data[cut:min(cut+512, len(data))])
	} else {
		data = data[:cut]
	}
	if file, err = disk.Create(path, vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Sync(), file.Close())
}
