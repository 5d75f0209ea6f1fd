package chatweir_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// withFiles registers an adapter as `connector: mine`, and keeps the files that its account is given.
func withFiles(adapter channel.Adapter, files *channel.Files) chatweir.Option {
	return chatweir.WithConnectors(channel.Connector{Name: "mine", Open: func(account channel.Account) (channel.Adapter, error) {
		if account.Name == "main" {
			*files = account.Files
		}
		return adapter, nil
	}})
}

func randomBytes(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// put stores a file in a call that then ends, so that only a machine can keep it from giving way.
func put(t *testing.T, files channel.Files, content []byte) (schemas.Media, error) {
	ctx, cancel := context.WithCancel(within(t))
	defer cancel()
	return files.Put(ctx, schemas.Media{Name: "a.bin"}, bytes.NewReader(content))
}

func mustPut(t *testing.T, files channel.Files, content []byte) schemas.Media {
	t.Helper()
	file, err := put(t, files, content)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func isStored(t *testing.T, files channel.Files, file schemas.Media) bool {
	t.Helper()
	_, err := files.Stat(context.Background(), file.ID)
	if err != nil && !errors.Is(err, channel.ErrNoFile) {
		t.Fatal(err)
	}
	return err == nil
}

func diskStatus(t *testing.T, service *chatweir.Service) schemas.DiskStatus {
	t.Helper()
	return rows[schemas.Status](t, service.Client(), "status", schemas.OpRequest{})[0].Disk
}

func TestSignedAddresses(t *testing.T) {
	t.Parallel()
	var files channel.Files
	dir, yaml := t.TempDir(), shopConfig+"\nlimits: {file: 1MiB}"
	service := serve(t, dir, yaml, withFiles(make(screen), &files))
	content := string(randomBytes(600 << 10))
	status, body := request(t, http.MethodPost, files.UploadURL()+"?name=../a%0D%0Ab.bin", strings.NewReader(content))
	var file schemas.Media
	if err := json.Unmarshal([]byte(body), &file); err != nil || status != http.StatusOK || file.Name != "ab.bin" || file.Size != 600<<10 {
		t.Fatalf("an upload is answered with %d %s", status, body)
	}
	if status, body := request(t, http.MethodPost, files.UploadURL(), io.MultiReader(strings.NewReader(content), strings.NewReader(content))); status != http.StatusRequestEntityTooLarge {
		t.Errorf("a file over the limit is answered with %d %s", status, body)
	}
	other := mustPut(t, files, nil)
	if disk := diskStatus(t, service); disk.Files != 2 || disk.Media < file.Size || disk.Media > file.Size+8<<10 {
		t.Errorf("status shows %d files of %d bytes", disk.Files, disk.Media)
	}

	path := strings.TrimPrefix(files.DownloadURL(file.ID), "http://"+service.HTTPAddr())
	stop(t, service)
	origin := "http://" + serve(t, dir, yaml, withFiles(make(screen), &files)).HTTPAddr()
	if status, body := request(t, http.MethodGet, origin+path, nil); status != http.StatusOK || body != content {
		t.Errorf("after a restart the download is %d, with %d bytes", status, len(body))
	}
	for _, changed := range []string{
		strings.Replace(path, file.ID, other.ID, 1), strings.Replace(path, file.ID, "upload", 1),
		strings.Replace(path, "shop.main", "shop.more", 1), path[:len(path)-1], "/files/" + file.ID,
	} {
		if status, _ := request(t, http.MethodGet, origin+changed, nil); status != http.StatusForbidden {
			t.Errorf("%s is answered with %d", changed, status)
		}
	}
}

func TestOldFilesGiveWayUnlessADeliveryNeedsThem(t *testing.T) {
	t.Parallel()
	var files channel.Files
	service := serve(t, t.TempDir(), shopConfig+"\nlimits: {media: 3300KiB, file: 1MiB}", withFiles(make(screen), &files))
	rows[schemas.Change](t, service.Client(), "outbox.pause", schemas.OpRequest{Filter: schemas.Filter{Channel: "shop", Account: "main"}})
	queue := func(file schemas.Media) {
		send(t, service.Client(), schemas.SendRequest{To: "ada", Payloads: []schemas.Payload{{Text: "here", Media: []schemas.Media{{ID: file.ID}}}}})
	}
	content := randomBytes(1 << 20)
	needed, old, newer := mustPut(t, files, content), mustPut(t, files, content), mustPut(t, files, content)
	queue(needed)

	newest := mustPut(t, files, content)
	if !isStored(t, files, needed) || isStored(t, files, old) || !isStored(t, files, newer) {
		t.Fatal("what gave way was not just the oldest file that nothing needs")
	}
	queue(newer)
	queue(newest)
	if _, err := put(t, files, content); !errors.Is(err, channel.ErrNoRoom) {
		t.Errorf("with the budget full of needed files, Put returns %v", err)
	}
	if disk := diskStatus(t, service); disk.Files != 3 || disk.Media > disk.MediaBudget || disk.MediaKeptSince.IsZero() {
		t.Errorf("status shows %+v", disk)
	}
}

func TestFilesExpire(t *testing.T) {
	t.Parallel()
	var files channel.Files
	service := serve(t, t.TempDir(), shopConfig+"\nretention: {media: 1s}", withFiles(make(screen), &files))
	mustPut(t, files, []byte("soon gone"))
	wait.Until(t, "the file to expire", func() bool { return diskStatus(t, service).Media == 0 })
}

func TestEraseOverwritesAPersonsFiles(t *testing.T) {
	t.Parallel()
	var files channel.Files
	dir := t.TempDir()
	service := serve(t, dir, shopConfig, withFiles(make(screen), &files))
	secret := []byte(rand.Text())
	before := mustPut(t, files.Of("group", "bob"), randomBytes(1000))
	erased := mustPut(t, files.Of("group", "ada"), bytes.Repeat(secret, 20_000))
	after := mustPut(t, files.Of("group", "bob"), randomBytes(1000))

	rows[schemas.Change](t, service.Client(), "erase", schemas.OpRequest{Filter: schemas.Filter{Channel: "shop", Account: "main", Sender: "ada"}})
	if isStored(t, files, erased) || !isStored(t, files, before) || !isStored(t, files, after) {
		t.Error("erase did not remove just the person's file")
	}
	stop(t, service)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, secret) {
			t.Errorf("%s still holds the file", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
