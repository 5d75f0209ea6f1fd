package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/recovery"
)

type backupCmd struct {
	File string `arg:"" help:"The file to write. It must not exist."`
}

func (backupCmd) Help() string {
	return "The service goes on running. The file holds every event that was accepted before the command began, with people's text and files unencrypted. Stage events and the config are not in it."
}

// backupFile is the row that backup and restore print.
type backupFile struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	recovery.Summary
}

func (b backupFile) contents() string {
	contents := count(b.Partitions, "partition")
	if b.Files > 0 {
		contents += " with " + count(b.Files, "file") + " (" + size(b.FileBytes) + ")"
	}
	return contents
}

func (c *backupCmd) Run(ctx context.Context, a *app) error {
	if c.File == "-" {
		return usagef("backup writes a file, not stdout")
	}
	if _, err := os.Lstat(c.File); err == nil {
		return existsError(c.File)
	}
	api, err := a.connect()
	if err != nil {
		return err
	}
	backup, err := newBackup(ctx, api)
	if err != nil {
		return err
	}
	made := backupFile{File: c.File}
	made.Bytes, err = writeWhole(c.File, func(file io.Writer) (err error) {
		made.Summary, err = backup.Write(ctx, file)
		return err
	})
	if ctx.Err() != nil && err != nil {
		return errors.New("interrupted; no backup was written")
	} else if err != nil {
		return err
	}
	a.Printf("Wrote %s: %s, %s.\n", screen.Safe(c.File), made.contents(), size(made.Bytes))
	return a.Object(made)
}

func newBackup(ctx context.Context, api admin.Client) (backup recovery.Backup, err error) {
	job := rand.Text()
	ask := func(ctx context.Context, partition int, call step.Call) error {
		call.Job = job
		_, err := api.Ask(ctx, partition, admin.Whole, call)
		return err
	}
	backup.Space = api.Space
	backup.Hold = func(ctx context.Context, partition int, renew bool) error {
		if renew {
			return ask(ctx, partition, step.Call{Op: ops.Hold, After: job})
		}
		return ask(ctx, partition, step.Call{Op: ops.Hold})
	}
	backup.Release = func(ctx context.Context, partition int) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = ask(ctx, partition, step.Call{Op: ops.Release}) // or the hold runs out
	}
	if backup.JS, err = jetstream.New(api.Conn); err == nil {
		backup.Partitions, err = api.Partitions(ctx)
	}
	return backup, err
}

func existsError(path string) error {
	return fmt.Errorf("%s exists, and a backup replaces nothing\nChoose another name", path)
}

// writeWhole makes a file that only its owner can read. It gets its name once all of it is on disk.
func writeWhole(path string, write func(io.Writer) error) (size int64, err error) {
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, filepath.Base(path)+".*.partial")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return 0, fmt.Errorf("write %s: %w\nName a file in a folder that exists and that you can write to", path, cause.Err)
	} else if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return 0, err
	}
	size, err = file.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}

	// A rename replaces what it finds, so the name is claimed first.
	claim, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return 0, existsError(path)
	} else if err != nil {
		return 0, err
	}
	if err := errors.Join(claim.Close(), os.Rename(file.Name(), path)); err != nil {
		return 0, errors.Join(err, os.Remove(path))
	}
	folder, err := vfs.Default.OpenDir(dir)
	if err != nil {
		return 0, err
	}
	return size, errors.Join(folder.Sync(), folder.Close())
}
