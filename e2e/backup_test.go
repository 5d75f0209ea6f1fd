package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/recovery"
	"github.com/chatweir/chatweir/schemas"
)

func TestBackupUnderLoadAndRestore(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{1, 3} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			slowStoreTest(t)
			yaml := fmt.Sprint(storeConfig, "partitions: ", partitions)
			n := rig.Start(t, yaml)
			chat := n.Platform()
			load := startWriters(n, chat)
			awaitPosts(t, chat, 100)
			// One message of many events, so that the backup is likely to find ingest in the middle of it.
			var burst []schemas.Event
			ids := slices.Concat(load.written()...)
			for i := range 1500 {
				burst = append(burst, rig.DM(fmt.Sprint("b", i), fmt.Sprint("b", i%100), strings.Repeat("x", 400)))
				ids = append(ids, burst[i].ID)
			}
			n.Publish("demo.burst", burst...)
			backup := takeBackup(n)
			load.stop()
			n.Kill()

			restored := rig.New(t, yaml)
			if code, _, stderr := restored.Exec("restore", backup); code != 0 || !strings.Contains(stderr, "outbox is paused") {
				t.Fatalf("restore: exit code %d: %s", code, stderr)
			}
			restored.Start()
			later := restored.Platform()
			restored.Publish("demo.u0", rig.DM("after", "u0", "after"), rig.DM(ids[0], "u0", "again"))
			wantOneRunEach(restored, append(ids, "after"))
			if posts := later.Posts(); len(posts) > 0 {
				t.Errorf("the restored outbox sent %d parts while paused", len(posts))
			}
			rig.Rows[schemas.Change](restored, "outbox", "resume")
			awaitQuiet(restored)
			replies := map[string]int{}
			for _, delivery := range rig.Rows[schemas.Delivery](restored, "outbox", "list", "--status", "sent") {
				replies[delivery.MessageID]++
			}
			for _, id := range append(ids, "after") {
				if replies[id] != 1 {
					t.Fatalf("%s has %d sent replies", id, replies[id])
				}
			}
		})
	}
}

func TestBackupIsPrivateAndReplacesNothing(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, storeConfig)
	backup := takeBackup(n)
	before, err := os.Stat(backup)
	if rig.Must(t, err); before.Mode().Perm() != 0o600 {
		t.Errorf("mode = %v", before.Mode())
	}
	wantRefusal(n, "exists", "backup", backup)
	wantRefusal(n, "no such file or directory", "backup", filepath.Join(backup+".absent", "backup"))
	files, err := os.ReadDir(filepath.Dir(backup))
	rig.Must(t, err)
	if after, err := os.Stat(backup); err != nil || !os.SameFile(before, after) || len(files) != 1 {
		t.Errorf("the folder holds %v, and the backup was replaced or not (%v)", files, err)
	}
}

func TestRestoreRefusals(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, storeConfig)
	n.Publish("demo.main", rig.DM("m1", "ada", "hello"))
	n.Outcome("m1")
	backup := takeBackup(n)
	whole, err := os.ReadFile(backup)
	rig.Must(t, err)

	for _, tc := range []struct {
		name, why string
		change    func([]byte) []byte
	}{
		{"flipped byte", "damaged or cut short", flipMiddle},
		{"cut", "damaged or cut short", func(data []byte) []byte { return data[:len(data)-1] }},
		{"only a header", "damaged or cut short", func(data []byte) []byte { return data[:20] }},
		{"empty", "not a chatweir backup", func([]byte) []byte { return nil }},
		{"newer", "the backup has format 200", func(data []byte) []byte { data[len("chatweir backup\n")] = 200; return data }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			target := rig.New(t, storeConfig)
			rig.Must(t, os.WriteFile(filepath.Join(target.Dir, "bad"), tc.change(slices.Clone(whole)), 0o600))
			wantRefusal(target, tc.why, "restore", "bad")
			if _, err := os.Stat(filepath.Join(target.Dir, "data")); err == nil {
				t.Error("the refused restore made a data folder")
			}
		})
	}
	wantRefusal(rig.New(t, storeConfig+"partitions: 2"), "partitions: 1", "restore", backup)
	wantRefusal(n, "another chatweir is using", "restore", backup)
	n.Stop()
	wantRefusal(n, "not empty", "restore", backup)
	n.Start()
	wantOneRunEach(n, []string{"m1"})
}

// failingFile fails its reads past an offset, once the file has been read to its end for the checksum.
type failingFile struct {
	*os.File
	from, size int64
	checked    bool
}

func (f *failingFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.checked && offset+int64(len(p)) > f.from {
		return 0, errors.New("interrupted")
	}
	f.checked = f.checked || (offset+int64(len(p)) == f.size-32 && len(p) > 32)
	return f.File.ReadAt(p, offset)
}

func TestInterruptedRestoreIsNotServedAndRunsAgain(t *testing.T) {
	slowStoreTest(t)
	yaml := storeConfig + "partitions: 2"
	n := rig.Start(t, yaml)
	var ids []string
	for i := range 24 { // more than one block of the backup's compression
		ids = append(ids, fmt.Sprint("m", i))
		n.Publish(fmt.Sprint("demo.a", i%4), rig.DM(ids[i], "ada", noise(100<<10)))
	}
	wantOneRunEach(n, ids)
	backup := takeBackup(n)
	n.Kill()

	target := rig.New(t, yaml)
	cfg, err := config.Load(filepath.Join(target.Dir, "chatweir.yaml"))
	rig.Must(t, err)
	cfg.DataDir = filepath.Join(target.Dir, "data")
	file, err := os.Open(backup)
	rig.Must(t, err)
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	rig.Must(t, err)
	if _, err := recovery.Restore(context.Background(), *cfg, &failingFile{File: file, from: size - 64, size: size}, size, slog.New(slog.DiscardHandler)); err == nil {
		t.Fatal("the restore was not interrupted")
	}
	wantRefusal(target, "did not finish", "serve")
	rig.Rows[struct{}](target, "restore", backup)
	target.Start()
	wantOneRunEach(target, ids)
}

func TestFilesAreBackedUpAndRestored(t *testing.T) {
	slowStoreTest(t)
	n := rig.Start(t, storeConfig)
	content := noise(700 << 10)
	file, err := upload(n, strings.NewReader(content))
	rig.Must(t, err)
	backup := takeBackup(n)
	n.Kill()

	restored := rig.New(t, storeConfig)
	if code, _, stderr := restored.Exec("restore", backup); code != 0 {
		t.Fatalf("restore: exit code %d: %s", code, stderr)
	}
	restored.Start()
	var got strings.Builder
	if rig.Must(t, download(restored, file.ID, &got)); got.String() != content {
		t.Errorf("%d bytes came back, which are not the file's %d", got.Len(), len(content))
	}
}
