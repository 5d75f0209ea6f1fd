package files_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/files"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T) (*files.Store, *streams.Bus) { return openStoreIn(t, t.TempDir()) }

func openStoreIn(t *testing.T, dir string) (*files.Store, *streams.Bus) {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte(config.Demo+"nats: {listen: '127.0.0.1:0'}"))
	must(t, err)
	cfg.DataDir = dir
	bus, err := streams.Open(t.Context(), cfg, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(bus.Close)
	store := new(files.Store)
	must(t, store.Bind(t.Context(), files.Options{
		JS: bus.JS, Space: bus.Space, Partitions: 1, Budget: 64 << 20,
		MaxSize: func() int64 { return 1 << 20 }, BaseURL: func() string { return "" },
	}))
	return store, bus
}

func TestAFileComesBackWholeAndOnlyOnItsAccount(t *testing.T) {
	store, bus := openStore(t)
	objects, err := bus.JS.ObjectStore(t.Context(), bus.Space.FileBucket(0))
	must(t, err)
	main := store.For("demo", "main")
	for _, size := range []int{0, 1, 255 << 10, 255<<10 + 1, 1 << 20} {
		content := make([]byte, size)
		rand.Read(content)
		file, err := main.Of("c", "ada").Put(t.Context(), schemas.Media{Name: "a.bin"}, iotest.HalfReader(bytes.NewReader(content)))
		must(t, err)
		if stored, err := main.Stat(t.Context(), file.ID); err != nil || stored != file || file.Size != int64(size) {
			t.Errorf("Put returned %+v, and Stat %+v, %v", file, stored, err)
		}
		opened, err := main.Open(t.Context(), file.ID)
		must(t, err)
		if got, err := io.ReadAll(opened); err != nil || !bytes.Equal(got, content) {
			t.Errorf("of %d bytes, %d came back: %v", size, len(got), err)
		}
		if got, err := objects.GetBytes(t.Context(), file.ID); err != nil || !bytes.Equal(got, content) {
			t.Errorf("of %d bytes, NATS's own client reads %d: %v", size, len(got), err)
		}
		if _, err := store.For("demo", "other").Open(t.Context(), file.ID); !errors.Is(err, channel.ErrNoFile) {
			t.Errorf("another account's Open returns %v", err)
		}
	}
	for _, id := range []string{"", "x", "*", "a b.>"} {
		if _, err := main.Stat(t.Context(), id); !errors.Is(err, channel.ErrNoFile) {
			t.Errorf("Stat(%q) returns %v", id, err)
		}
	}
}

func TestAFailedUploadLeavesNothing(t *testing.T) {
	store, _ := openStore(t)
	start := func(size int) io.Reader { return bytes.NewReader(make([]byte, size)) }
	for _, tc := range []struct {
		content io.Reader
		want    error
	}{
		{start(1<<20 + 1), channel.ErrTooLarge},
		{io.MultiReader(start(600<<10), iotest.ErrReader(io.ErrUnexpectedEOF)), io.ErrUnexpectedEOF},
	} {
		if _, err := store.For("demo", "main").Put(t.Context(), schemas.Media{}, tc.content); !errors.Is(err, tc.want) {
			t.Errorf("got %v, want %v", err, tc.want)
		}
		if usage, err := store.Bucket(0).Usage(t.Context()); err != nil || usage.Bytes != 0 {
			t.Errorf("%d bytes are left, %v", usage.Bytes, err)
		}
	}
}

func TestAnUploadThatLostChunksGetsNoID(t *testing.T) {
	store, _ := openStore(t)
	source, feed := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		_, err := store.For("demo", "main").Put(t.Context(), schemas.Media{}, source)
		ended <- err
	}()
	_, err := feed.Write(make([]byte, 300<<10)) // returns once the first chunk is stored and the next is being read
	must(t, err)
	unfinished, err := store.Bucket(0).List(t.Context())
	if must(t, err); len(unfinished) != 1 || unfinished[0].ID != "" {
		t.Fatalf("the list is %+v, want one unfinished upload", unfinished)
	}
	must(t, store.Bucket(0).Remove(t.Context(), unfinished[0]))
	must(t, feed.Close())
	if err := <-ended; err == nil {
		t.Error("a file that lacks its start was stored")
	}
}

// The bound on the memory of downloads rests on how the server chooses the size of its blocks.
func TestEachChunkHasABlockOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	store, _ := openStoreIn(t, dir)
	_, err := store.For("demo", "main").Put(t.Context(), schemas.Media{}, bytes.NewReader(make([]byte, 1<<20)))
	must(t, err)
	blocks, err := filepath.Glob(filepath.Join(dir, "log/jetstream/*/streams/OBJ_CHATWEIR_FILES_0/msgs/*.blk"))
	if must(t, err); len(blocks) < 4 {
		t.Fatalf("four chunks lie in %d blocks", len(blocks))
	}
	for _, block := range blocks {
		info, err := os.Stat(block)
		if must(t, err); info.Size() > 256<<10 {
			t.Errorf("a block has %d bytes", info.Size())
		}
	}
}
