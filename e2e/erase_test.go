package e2e_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// filesHolding returns the files of the store that hold any piece of a text made by noise.
//
// Frames, snapshots and Pebble's tables are compressed, all by codecs that write
// bytes as they are unless those repeat earlier ones. So the first copy of such
// a text in each block is there to be read, in live and in dead data alike, and
// pieces are looked for because the end of a block or a chance match may cut it.
func filesHolding(n *rig.Node, text string) (paths []string) {
	n.T.Helper()
	root := filepath.Join(n.Dir, "data")
	rig.Must(n.T, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		for _, form := range []string{text, base64.StdEncoding.EncodeToString([]byte(text)), base64.StdEncoding.EncodeToString([]byte(text[1:])), base64.StdEncoding.EncodeToString([]byte(text[2:]))} {
			for piece := range slices.Chunk([]byte(form), 24) {
				if len(piece) == 24 && bytes.Contains(data, piece) {
					paths = append(paths, strings.TrimPrefix(path, root))
					return err
				}
			}
		}
		return err
	}))
	return paths
}

func TestEraseLeavesTheTextInNoFile(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{1, 3} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			slowStoreTest(t)
			n := rig.Start(t, fmt.Sprint(`
partitions: `, partitions, `
limits: {disk: `, 32*partitions, `MiB}
agents: {bot: {type: echo, transcript: 5}, away: {type: nats}}
default_agent: bot
bindings: [{agent: away, match: {peer: {kind: group, id: waiting}}}]
channels: {demo: {"*": {connector: nats, dm: {policy: open}, groups: {policy: open}}}}`))
			chat := n.Platform()
			secret, kept := noise(96), noise(96)
			// A transcript, a delivery, traces, pending history, a waiting run and a quarantined event, for each of two people.
			write := func(round string) {
				for who, text := range map[string]string{"ada": secret, "bob": kept} {
					id := who + round
					n.Publish("demo.main", groupMessage(id+"-run", who, "waiting", text, true), groupMessage(id+"-history", who, "room", text, false),
						groupMessage(id+"-invalid", who, "", text, false), rig.DM(id, who, text))
					n.Outcome(id)
				}
				for account := range 6 { // other partitions' messages and snapshots lie among them
					n.Publish(fmt.Sprint("demo.a", account), rig.DM(fmt.Sprint("other", round, account), "cy", "hello"))
				}
			}
			write("1")
			takeBackup(n)
			n.Stop()
			n.Start() // which moves Pebble's journal into a table
			write("2")
			wait.Until(t, "the replies", func() bool { return len(chat.Posts()) == 16 })
			n.Stop()
			n.Start()
			write("3")

			erase := []string{"erase", "--channel", "demo", "--account", "main", "--sender", "ada"}
			if code, _, stderr := n.Exec(erase...); code != 2 || !strings.Contains(stderr, "--yes") {
				t.Errorf("without --yes: exit code %d: %s", code, stderr)
			}
			planned := rig.Rows[schemas.Change](n, append(erase, "--dry-run")...)
			found := strings.Join(filesHolding(n, secret), " ")
			for _, kind := range []string{".sst", "_LOG_", "_SNAPSHOTS_"} {
				if !strings.Contains(found, kind) {
					t.Fatalf("before erase, the search finds the text in no file named like %s: %s", kind, found)
				}
			}

			var kinds []string
			for _, row := range rig.Rows[schemas.Change](n, append(erase, "--yes")...) {
				kinds = append(kinds, row.Reason)
			}
			if files := filesHolding(n, secret); len(files) > 0 {
				t.Errorf("the text is still in %v", files)
			}
			for _, kind := range []string{"transcript", "delivery", "trace", "pending_history", "waiting_run", "failed_event"} {
				if !slices.Contains(kinds, kind) || !slices.ContainsFunc(planned, func(row schemas.Change) bool { return row.Reason == kind }) {
					t.Errorf("erase or its dry run reported no %s: %v", kind, kinds)
				}
			}

			// What is left must be enough to rebuild the state.
			n.Stop()
			rig.Must(t, os.RemoveAll(storeFiles(n, "state")[0]))
			n.Start()
			n.Agent("away")
			n.Publish("demo.main", rig.DM("later", "ada", "hello again"))
			wait.Until(t, "later replies", func() bool {
				return slices.Contains(chat.Texts("ada"), "hello again") && len(chat.Texts("waiting")) >= 3
			})
			awaitQuiet(n)
			if got, want := chat.Texts("waiting"), slices.Repeat([]string{"re:" + kept}, 3); !slices.Equal(got, want) {
				t.Errorf("replies to the waiting runs = %q, want %q", got, want)
			}
			bobs := rig.Rows[schemas.Delivery](n, "outbox", "list", "--to", "bob")
			if len(bobs) != 3 || slices.ContainsFunc(bobs, func(d schemas.Delivery) bool { return d.Text != kept }) {
				t.Errorf("another person's deliveries = %+v", bobs)
			}
			if failed := rig.Rows[schemas.FailedEvent](n, "inbound", "list"); len(failed) != 3 {
				t.Errorf("quarantined = %+v, want only the other person's three", failed)
			}
			if n.Stop(); len(filesHolding(n, secret)) > 0 {
				t.Error("the text came back")
			}
		})
	}
}
