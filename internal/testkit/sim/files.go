package sim

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/recovery"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/files"
)

// storedFile is a file in the simulated object store. Its name is a word of a reply, or the id of the message that brought it.
type storedFile struct {
	schemas.Media
	// writer is the node that stored it, or nil for a sender's upload.
	writer *node
	// named is true once a committed frame holds its id.
	named   bool
	removed bool
}

// fileStore is the [channel.FileStore] and the [channel.Files] of every account.
type fileStore struct {
	*world
	all []*storedFile
}

func inlineFile(name string) schemas.Media {
	return schemas.Media{Kind: "image", Name: name, Data: base64.StdEncoding.EncodeToString([]byte(name))}
}

func (s *fileStore) For(_, _ string) channel.Files { return s }
func (s *fileStore) Of(_, _ string) channel.Files  { return s }
func (s *fileStore) DownloadURL(id string) string  { return "download/" + id }
func (s *fileStore) UploadURL() string             { return "upload" }
func (s *fileStore) Limit() int64                  { return 1 << 20 }

func (s *fileStore) add(file schemas.Media, writer *node) schemas.Media {
	file.ID, file.Data = "file-"+strconv.Itoa(len(s.all)+1)+"-id", ""
	s.all = append(s.all, &storedFile{Media: file, writer: writer})
	s.say("the file %s is stored as %s", file.Name, file.ID)
	return file
}

func (s *fileStore) Put(_ context.Context, file schemas.Media, _ io.Reader) (schemas.Media, error) {
	stored := s.add(file, s.current.node)
	if err := s.sleep(s.hop()); err != nil {
		return file, err
	}
	if s.faulty(0.15) {
		s.inject("a file is stored, and the answer is lost", name(file.Name))
		return file, errTimedOut
	}
	return stored, nil
}

func (s *fileStore) find(id string) *storedFile {
	return s.all[slices.IndexFunc(s.all, func(f *storedFile) bool { return f.ID == id })]
}

func (s *fileStore) Stat(_ context.Context, id string) (schemas.Media, error) {
	if file := s.find(id); !file.removed {
		return file.Media, nil
	}
	return schemas.Media{}, channel.ErrNoFile
}

func (s *fileStore) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	file, err := s.Stat(ctx, id)
	return io.NopCloser(strings.NewReader(file.Name)), err
}

// Fetch downloads a message's file from the platform.
func (c *connector) Fetch(_ context.Context, file schemas.Media) (io.ReadCloser, error) {
	if err := c.sleep(c.between(0, pick(c.world, 10*time.Millisecond, 2*time.Second))); err != nil {
		return nil, err
	}
	if c.faulty(0.3) {
		c.inject("a download fails", name(file.Name))
		return nil, pick[error](c.world, errTimedOut, channel.Rejected(schemas.MediaGone, nil))
	}
	return io.NopCloser(strings.NewReader(file.Name)), nil
}

// noteNamed marks the files that a committed frame refers to.
func (s *fileStore) noteNamed(frame *commit.Frame) {
	for _, file := range s.all {
		holdsID := func(data []byte) bool { return bytes.Contains(data, []byte(file.ID)) }
		file.named = file.named || holdsID(frame.Changes) || slices.ContainsFunc(frame.Records, holdsID)
	}
}

// checkStillStored checks the files that an agent or a connector is given.
func (s *fileStore) checkStillStored(to string, media []schemas.Media) {
	for _, item := range media {
		if item.Data != "" {
			s.violate(filesKept, "%s is given the bytes of %s in place of an id", to, item.Name)
		}
		if item.ID != "" && s.find(item.ID).removed && !s.current.node.fenced() {
			s.violate(filesKept, "%s is given the file %s, which was swept", to, item.ID)
		}
	}
}

// sweepFiles does what the keeper does when every file is past its retention, and no upload is under way that
// it could take for old: it asks each stage, once that has finished its commit and read what the one before had written, and removes the rest.
func (n *node) sweepFiles() {
	if !n.up() || len(n.files.all) == 0 {
		return
	}
	old := slices.DeleteFunc(slices.Clone(n.files.all), func(f *storedFile) bool { return !f.named && (f.writer == nil || !f.writer.dead) })
	n.spawn(context.Background(), 0, func() {
		needed := map[string]bool{}
		for _, r := range n.runners {
			own, input := n.logs[r.unit.Stage].newest().Last, uint64(0)
			if source, fromLog := r.unit.Stage.Source(); fromLog {
				input = n.logs[source].newest().Last
			}
			for r.Stage.Position().Seq < own || r.Stage.Position().Cursor.Next <= input {
				if n.sleep(20*time.Millisecond) != nil || n.fenced() {
					return
				}
			}
			n.askNeeded(r.unit.Stage, needed)
		}
		if !n.fenced() {
			n.files.removeUnneeded(old, needed)
		}
	})
}

func (n *node) askNeeded(stage record.Stage, needed map[string]bool) {
	ask := n.runners[stage].unit.NeededFiles
	if ask == nil {
		return
	}
	err := ask(n.state.Reader(stage), func(media []schemas.Media) {
		for _, item := range media {
			needed[item.ID] = true
		}
	})
	if err != nil {
		n.violate(sound, "%s can't name its files: %v", stage, err)
	}
}

func (s *fileStore) removeUnneeded(old []*storedFile, needed map[string]bool) {
	var entries []files.Entry
	for _, file := range old {
		if !file.removed {
			entries = append(entries, files.Entry{ID: file.ID})
		}
	}
	sweep := recovery.FileSweep{Now: s.clock(), Retention: time.Hour, Needed: func(e files.Entry) bool { return needed[e.ID] }}
	remove, _ := sweep.Pick(entries)
	if len(remove) < len(entries) {
		s.injected["a needed file outlives a sweep"]++
	}
	for _, entry := range remove {
		s.find(entry.ID).removed = true
		s.inject("a file is swept", name(entry.ID))
	}
}

// checkNoOrphans sweeps once more, at rest. A file may then be left only for something that an operator can see and try again.
func (s *fileStore) checkNoOrphans() {
	needed := map[string]bool{}
	for stage := range record.Stages {
		s.holder.askNeeded(stage, needed)
	}
	s.removeUnneeded(s.all, needed)

	var listed []schemas.Media
	for _, row := range query[schemas.Delivery](s.world, ops.OutboxList, schemas.OpRequest{}) {
		if row.Status != schemas.Sent && row.Status != schemas.Suppressed {
			listed = append(listed, row.Media...)
		}
	}
	anyFailedEvent := len(query[schemas.FailedEvent](s.world, ops.InboundList, schemas.OpRequest{})) > 0
	for _, file := range s.all {
		inDelivery := slices.ContainsFunc(listed, func(m schemas.Media) bool { return m.ID == file.ID })
		mayBeInFailedEvent := anyFailedEvent && strings.HasPrefix(file.Name, messageMark)
		if !file.removed && !inDelivery && !mayBeInFailedEvent {
			s.violate(filesKept, "the file %s (%s) is kept, and nothing that is listed has it", file.ID, file.Name)
		}
	}
}
