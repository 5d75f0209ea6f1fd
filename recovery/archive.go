package recovery

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
)

// A backup file is a magic line and a format byte, an S2 stream of entries, and
// the SHA-256 of all that. An entry is a kind, a number and a length-prefixed
// body. After the summary, each partition has its snapshot, its logs, its unread raw messages and its files.
// The chat logs come last.
const backupMagic = "chatweir backup\n"

type entryKind uint64

const (
	entrySummary   entryKind = iota // the body is a Summary
	entryPartition                  // the number is the partition's
	entrySnapshot                   // the number is the snapshot's, the body its next bytes
	entryLog                        // the number is the stage's
	entryMessage                    // the number is a sequence of that log
	entryRaw                        // the body is a streams.RawMessage
	entryEnd
	entryFile     // the body is a files.Object
	entryFileData // the body is that file's next bytes
	entryChat     // the body is a conversation's tag, a space, and an entry of its chat log
)

type entry struct {
	kind   entryKind
	number uint64
	body   []byte
}

// Summary describes a backup.
type Summary struct {
	Time       time.Time `json:"time"`
	Version    string    `json:"version"`
	Partitions int       `json:"partitions"`
	// Files and FileBytes are counted as they are copied. The summary at the start of the backup lacks them.
	Files     int   `json:"files"`
	FileBytes int64 `json:"file_bytes"`
}

func (s *Summary) countFile(size uint64) {
	s.Files++
	s.FileBytes += int64(size)
}

type archiveWriter struct {
	file    io.Writer
	sum     hash.Hash
	entries *s2.Writer
}

func newArchiveWriter(file io.Writer) (*archiveWriter, error) {
	w := &archiveWriter{file: file, sum: sha256.New()}
	summed := io.MultiWriter(file, w.sum)
	w.entries = s2.NewWriter(summed, s2.WriterConcurrency(1))
	_, err := summed.Write(append([]byte(backupMagic), commit.Format))
	return w, err
}

func (w *archiveWriter) add(kind entryKind, number uint64, body []byte) error {
	_, err := w.entries.Write(codec.AppendBytes(binary.AppendUvarint([]byte{byte(kind)}, number), body))
	return err
}

func (w *archiveWriter) close() error {
	if err := errors.Join(w.add(entryEnd, 0, nil), w.entries.Close()); err != nil {
		return err
	}
	_, err := w.file.Write(w.sum.Sum(nil))
	return err
}

var errBadBackup = errors.New("the backup is damaged or cut short")

type archiveReader struct {
	in *bufio.Reader
	// entry is the one that next read last.
	entry
}

// openArchive checks the whole file before it returns any of it.
func openArchive(file io.ReaderAt, size int64) (*archiveReader, error) {
	header := make([]byte, len(backupMagic)+1)
	if _, err := file.ReadAt(header, 0); err != nil || string(header[:len(backupMagic)]) != backupMagic {
		return nil, errors.New("this is not a chatweir backup")
	}
	if format := int(header[len(backupMagic)]); format > commit.Format {
		return nil, &commit.FormatError{What: "the backup", Found: format}
	}
	end, sum, want := size-sha256.Size, sha256.New(), make([]byte, sha256.Size)
	if end < int64(len(header)) {
		return nil, errBadBackup
	}
	_, readErr := file.ReadAt(want, end)
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, end)); err != nil || readErr != nil {
		return nil, errors.Join(err, readErr)
	}
	if !bytes.Equal(sum.Sum(nil), want) {
		return nil, fmt.Errorf("%w: its checksum is wrong", errBadBackup)
	}
	r := &archiveReader{in: bufio.NewReader(s2.NewReader(io.NewSectionReader(file, int64(len(header)), end-int64(len(header)))))}
	return r, r.next()
}

func (r *archiveReader) next() error {
	kind, kindErr := binary.ReadUvarint(r.in)
	number, numberErr := binary.ReadUvarint(r.in)
	body, bodyErr := readBytes(r.in, nil)
	if errors.Join(kindErr, numberErr, bodyErr) != nil {
		return errBadBackup
	}
	r.entry = entry{entryKind(kind), number, body}
	return nil
}

// run reads the bodies of the entries of one kind that come next.
type run struct {
	archive *archiveReader
	kind    entryKind
}

func (r run) Read(p []byte) (int, error) {
	in := r.archive
	for in.kind == r.kind && len(in.body) == 0 {
		if err := in.next(); err != nil {
			return 0, err
		}
	}
	if in.kind != r.kind {
		return 0, io.EOF
	}
	n := copy(p, in.body)
	in.body = in.body[n:]
	return n, nil
}

// runWriter adds all that is written to it as entries of one kind.
type runWriter struct {
	archive *archiveWriter
	kind    entryKind
	number  uint64
}

func (w runWriter) Write(p []byte) (int, error) { return len(p), w.archive.add(w.kind, w.number, p) }
