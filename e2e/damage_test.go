package e2e_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// usedStore is the data folder of a stopped node that has answered ids: some before its snapshot, and some after.
type usedStore struct {
	folder string
	ids    []string
}

func newUsedStore(t *testing.T) usedStore {
	n := rig.Start(t, storeConfig)
	chat := n.Platform()
	var ids []string
	for i := range 20 {
		if i == 10 {
			takeBackup(n)
		}
		ids = append(ids, fmt.Sprint("m", i))
		n.Publish("demo.main", rig.DM(ids[i], "ada", ids[i]))
		wait.Until(t, "a reply", func() bool { return len(chat.Posts()) > i })
	}
	n.Stop()
	n.Start() // which moves Pebble's journal into a table
	n.Stop()
	return usedStore{filepath.Join(n.Dir, "data"), slices.Clip(ids)}
}

// copy returns a stopped node on a copy of the store, and its platform, which shows only what that node sends.
func (s usedStore) copy(t *testing.T) (*rig.Node, *rig.Platform) {
	n := rig.New(t, storeConfig)
	rig.Must(t, exec.Command("cp", "-pR", s.folder, n.Dir).Run())
	return n, n.Platform()
}

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 0xff
	return data
}

func TestStateComesBackFromSnapshotAndLog(t *testing.T) {
	slowStoreTest(t)
	store := newUsedStore(t)
	each := func(pattern string, change func([]byte) []byte) func(*testing.T, *rig.Node) {
		return func(t *testing.T, n *rig.Node) {
			for _, path := range storeFiles(n, pattern) {
				rewriteFile(t, path, change)
			}
		}
	}
	for name, damage := range map[string]func(*testing.T, *rig.Node){
		"deleted":                 func(t *testing.T, n *rig.Node) { rig.Must(t, os.RemoveAll(storeFiles(n, "state")[0])) },
		"garbage in the manifest": each("state/0/MANIFEST-*", func(data []byte) []byte { return bytes.Repeat([]byte("garbage"), len(data)) }),
		"flipped byte in a table": each("state/0/*.sst", flipMiddle),
		"table missing":           func(t *testing.T, n *rig.Node) { rig.Must(t, os.Remove(storeFiles(n, "state/0/*.sst")[0])) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, chat := store.copy(t)
			ids := store.ids
			damage(t, n)
			n.Start()
			// Damage in a table shows when it is read. The command that meets it may fail, but never answer wrongly.
			for _, command := range [][]string{{"trace"}, {"outbox", "list"}} {
				wait.Until(t, "an answer", func() bool {
					code, rows, _ := n.Exec(append(command, "--json")...)
					if got := strings.Count(rows, "\n"); code == 0 && got != len(ids) {
						t.Fatalf("%s has %d rows, want %d", command, got, len(ids))
					}
					return code == 0
				})
			}
			n.Publish("demo.main", rig.DM(ids[0], "ada", "again"), rig.DM(ids[19], "ada", "again"), rig.DM("new", "ada", "new"))
			ids = append(ids, "new")
			wait.Until(t, "the new reply", func() bool { return slices.Contains(chat.Texts("ada"), "new") })
			if got := chat.Texts("ada"); !slices.Equal(got, []string{"new"}) {
				t.Errorf("replies = %v, want only the new one", got)
			}
			wantOneRunEach(n, ids)
			if name != "deleted" && !strings.Contains(n.Log(), "working state") {
				t.Error("the log doesn't mention the damage")
			}
		})
	}
}

// streamFiles is the pattern of a stream's files.
func streamFiles(stream, pattern string) string {
	return filepath.Join("log", "jetstream", "*", "streams", stream, pattern)
}

func TestDamagedLogStopsTheService(t *testing.T) {
	slowStoreTest(t)
	store := newUsedStore(t)
	lastBlock := func(stream string, change func([]byte) []byte) func(*testing.T, *rig.Node) {
		return func(t *testing.T, n *rig.Node) {
			blocks := storeFiles(n, streamFiles(stream, "msgs/*.blk"))
			rewriteFile(t, blocks[len(blocks)-1], change)
		}
	}
	cut := func(data []byte) []byte { return data[:len(data)*3/4] }
	zero := func(data []byte) []byte { clear(data[len(data)*3/4:][:300]); return data }
	// In the server's files each message begins with its length, whose top bit is a flag.
	dropMessage := func(data []byte) []byte {
		length := func(at int) int { return int(binary.LittleEndian.Uint32(data[at:]) &^ (1 << 31)) }
		at := 0
		for at < len(data)*3/4 {
			at += length(at)
		}
		return slices.Delete(data, at, at+length(at))
	}
	// Without its index, as after a crash, the server reads the file and sees the hole itself.
	unindexedHole := func(t *testing.T, n *rig.Node) {
		lastBlock("CHATWEIR_LOG_0_OUTBOX", dropMessage)(t, n)
		rig.Must(t, os.Remove(storeFiles(n, streamFiles("CHATWEIR_LOG_0_OUTBOX", "msgs/index.db"))[0]))
	}
	remove := func(stream string) func(*testing.T, *rig.Node) {
		return func(t *testing.T, n *rig.Node) { rig.Must(t, os.RemoveAll(storeFiles(n, streamFiles(stream, ""))[0])) }
	}
	for _, tc := range []struct {
		name      string
		damage    func(*testing.T, *rig.Node)
		stateLost bool
	}{
		{"outbox truncated", lastBlock("CHATWEIR_LOG_0_OUTBOX", cut), false},
		{"outbox emptied", lastBlock("CHATWEIR_LOG_0_OUTBOX", func([]byte) []byte { return nil }), false},
		{"outbox holed", unindexedHole, false},
		{"outbox zeroed in part, state lost", lastBlock("CHATWEIR_LOG_0_OUTBOX", zero), true},
		{"dispatch truncated, state lost", lastBlock("CHATWEIR_LOG_0_DISPATCH", cut), true},
		{"outbox holed, state lost", lastBlock("CHATWEIR_LOG_0_OUTBOX", dropMessage), true},
		{"log missing", remove("CHATWEIR_LOG_0_FINALIZE"), false},
		{"raw stream missing", remove("CHATWEIR_RAW"), false},
		{"snapshot missing, state lost", remove("OBJ_CHATWEIR_SNAPSHOTS_0"), true},
		{"snapshot truncated, state lost", lastBlock("OBJ_CHATWEIR_SNAPSHOTS_0", func(data []byte) []byte { return data[:len(data)/2] }), true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			n, chat := store.copy(t)
			if tc.damage(t, n); tc.stateLost {
				rig.Must(t, os.RemoveAll(storeFiles(n, "state")[0]))
			}
			for range 2 {
				wantRefusal(n, "the store is damaged", "serve")
			}
			if got := chat.Texts("ada"); len(got) > 0 {
				t.Errorf("these replies were sent again: %v", got)
			}
		})
	}
}

// A crash in the middle of a trim leaves a hole among the raw messages that were read. Only one among the others is a loss.
func TestAHoleInTheRawStream(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]bool{"among read messages": true, "among unread messages": false} {
		t.Run(name, func(t *testing.T) {
			slowStoreTest(t)
			servers := rig.StartServers(t, 1)
			n := rig.Start(t, storeConfig+fmt.Sprintf("nats: {url: %q, sync: assumed}", servers.URL()), servers.URL())
			hold := func() { // a backup's hold keeps what is read from being trimmed
				client := admin.Client{Conn: n.Conn, Space: "chatweir"}
				_, err := client.Ask(t.Context(), 0, admin.Whole, step.Call{Op: ops.Hold, OpRequest: schemas.OpRequest{Job: "test"}})
				rig.Must(t, err)
			}
			if read {
				hold()
			} else {
				n.Stop()
			}
			for _, id := range []string{"1", "2", "3"} {
				n.Publish("demo.main", rig.DM(id, "ada", id))
			}
			if read {
				n.Outcome("3")
				n.Stop()
			}
			raw, err := n.JS.Stream(t.Context(), "CHATWEIR_RAW")
			rig.Must(t, err)
			rig.Must(t, raw.DeleteMsg(t.Context(), 2))

			if !read {
				wantRefusal(n, "the store is damaged", "serve")
				return
			}
			n.Start()
			n.Publish("demo.main", rig.DM("4", "ada", "4"))
			n.Outcome("4")
		})
	}
}

func TestCleanStoreHasNothingToReport(t *testing.T) {
	t.Parallel()
	store := newUsedStore(t)
	n, _ := store.copy(t)
	ids := store.ids
	n.Start()
	if sent := rig.Rows[schemas.Delivery](n, "outbox", "list", "--status", "sent"); len(sent) != len(ids) {
		t.Errorf("%d deliveries are sent, want %d", len(sent), len(ids))
	}
	if log := n.Log(); strings.Contains(log, `"WARN"`) || strings.Contains(log, `"ERROR"`) {
		t.Error("the log has a warning or an error")
	}
}
