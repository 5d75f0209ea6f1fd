package e2e_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// storeConfig has an echo agent, and any account of the channel demo, whose connector can reconcile.
const storeConfig = `
agents: {bot: {type: echo}}
channels:
  demo:
    "*":
      connector: nats
      dm: {policy: open}
      delivery: {capabilities: [reconcile], timeout: 2s, backoff: [100ms, 100ms, 200ms, 500ms, 1s, 1s, 1s, 1s, 1s, 1s, 1s, 1s]}
`

func slowStoreTest(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
}

// writers is people who write without a break, each in a conversation and on an account of their own.
// A message's text is its id.
type writers struct {
	node *rig.Node
	// accepted counts each person's acknowledged messages.
	accepted [6]atomic.Int64
	stopping atomic.Bool
	running  sync.WaitGroup
}

func writerName(person int) string { return fmt.Sprint("u", person) }

func writtenID(person int, n int64) string { return fmt.Sprintf("u%d-%d", person, n) }

// startWriters sets them going. They hold back while chat lacks many replies, so that a slow service gets less load and not a longer test.
func startWriters(n *rig.Node, chat *rig.Platform) *writers {
	mostUnanswered := int64(rig.Volume(5000, 48))
	var written atomic.Int64
	w := &writers{node: n}
	n.T.Cleanup(w.stop)
	for person := range w.accepted {
		w.running.Go(func() {
			for pace := time.Tick(time.Second / time.Duration(rig.Volume(50, 6))); !w.stopping.Load(); <-pace {
				if written.Load()-int64(len(chat.Posts())) >= mostUnanswered {
					continue
				}
				written.Add(1)
				id := writtenID(person, w.accepted[person].Load())
				n.Publish("demo."+writerName(person), rig.DM(id, writerName(person), id))
				w.accepted[person].Add(1)
			}
		})
	}
	return w
}

func (w *writers) stop() {
	w.stopping.Store(true)
	w.running.Wait()
}

// written returns the ids that are acknowledged by now, by person.
func (w *writers) written() (ids [][]string) {
	for person := range w.accepted {
		ids = append(ids, nil)
		for n := range w.accepted[person].Load() {
			ids[person] = append(ids[person], writtenID(person, n))
		}
	}
	return ids
}

// awaitPosts waits until the platform shows more posts than it does now.
func awaitPosts(t *testing.T, chat *rig.Platform, more int) {
	t.Helper()
	want := len(chat.Posts()) + more
	wait.Until(t, "replies", func() bool { return len(chat.Posts()) >= want })
}

// opRows returns all the rows of an op. Unlike a command it starts no process, so a wait can repeat it cheaply.
func opRows[Row any](n *rig.Node, op string) []Row {
	n.T.Helper()
	rows, err := admin.All[Row](n.T.Context(), admin.Client{Conn: n.Conn, Space: "chatweir"}, op, schemas.OpRequest{})
	rig.Must(n.T, err)
	return rows
}

// awaitQuiet waits until no message is unread, no run waits and no delivery is under way.
func awaitQuiet(n *rig.Node) {
	n.T.Helper()
	wait.Until(n.T, "all work to end", func() bool {
		for _, p := range opRows[schemas.Status](n, ops.Status) {
			busy := slices.ContainsFunc(p.Stages, func(s schemas.StageStatus) bool { return s.Lag > 0 }) ||
				slices.ContainsFunc(p.Agents, func(a schemas.AgentStatus) bool { return a.Running+a.Waiting > 0 }) ||
				slices.ContainsFunc(p.Accounts, func(a schemas.AccountStatus) bool {
					return a.Deliveries[schemas.Queued]+a.Deliveries[schemas.Sending]+a.Deliveries[schemas.Retrying] > 0
				})
			if busy {
				return false
			}
		}
		return true
	})
}

// wantOneRunEach requires exactly one outcome for each id. A publish whose
// acknowledgement was lost is repeated, and that copy must end as a duplicate.
func wantOneRunEach(n *rig.Node, ids []string) {
	n.T.Helper()
	var runs map[string]int
	wait.Until(n.T, "an outcome of every accepted event", func() bool {
		runs = map[string]int{}
		for _, trace := range opRows[schemas.Trace](n, ops.Trace) {
			if trace.Event == schemas.EventDone {
				runs[trace.MessageID]++
			} else if (trace.Event == schemas.EventDrop || trace.Event == schemas.EventError) && trace.Reason != schemas.ReasonDuplicate {
				n.T.Fatalf("%q ended as %s: %s", trace.MessageID, trace.Event, trace.Reason)
			}
		}
		return !slices.ContainsFunc(ids, func(id string) bool { return runs[id] == 0 })
	})
	for id, count := range runs {
		if count != 1 {
			n.T.Errorf("%s has %d outcomes", id, count)
		}
	}
}

// finish stops the writers, and requires one outcome and one reply, in order, for all that they wrote.
func (w *writers) finish(t *testing.T, chat *rig.Platform) {
	t.Helper()
	w.stop()
	written := w.written()
	all := slices.Concat(written...)
	wait.Until(t, "every reply", func() bool { return len(chat.Posts()) >= len(all) })
	awaitQuiet(w.node)
	wantOneRunEach(w.node, all)
	for person, want := range written {
		got := chat.Texts(writerName(person))
		for i := range max(len(got), len(want)) {
			if i >= len(got) || i >= len(want) || got[i] != want[i] {
				t.Errorf("%s sees %d replies to %d messages; from the first wrong one on: %v", writerName(person), len(got), len(want), got[i:min(len(got), i+5)])
				break
			}
		}
	}
}

// storeFiles returns the paths that match a pattern under a node's data folder, in order of name.
func storeFiles(n *rig.Node, pattern string) []string {
	n.T.Helper()
	paths, err := filepath.Glob(filepath.Join(n.Dir, "data", pattern))
	if err != nil || len(paths) == 0 {
		n.T.Fatalf("no file matches %s (%v)", pattern, err)
	}
	return paths
}

func rewriteFile(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(path, change(data), 0o600))
}

// folderBytes adds up the sizes of a folder's files, less those that go while it looks.
func folderBytes(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

// wantRefusal runs a command that must exit with 1 and say why.
func wantRefusal(n *rig.Node, why string, args ...string) {
	n.T.Helper()
	if code, _, stderr := n.Exec(args...); code != 1 || !strings.Contains(stderr, why) {
		n.T.Fatalf("chatweir %s: exit code %d, want 1 and %q:\n%s", strings.Join(args, " "), code, why, stderr)
	}
}

// takeBackup returns the path of a new backup. Taking one also makes a snapshot and trims the logs.
func takeBackup(n *rig.Node) string {
	n.T.Helper()
	path := filepath.Join(n.T.TempDir(), "backup")
	rig.Rows[struct{}](n, "backup", path)
	return path
}
