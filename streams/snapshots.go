package streams

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/streams/names"
)

// Snapshots is one partition's object store. It shares no file with another's, so that erase can free them all.
//
// A snapshot is a run of small objects, "<store>-<number>-<index>". The
// store's Put doesn't wait for its chunks, so small objects are what paces a
// large snapshot; and nothing is ever replaced, since a failed replace loses the old object.
type Snapshots struct {
	js           jetstream.JetStream
	bucket       jetstream.ObjectStore
	name, prefix string
}

const objectBytes = 4 << 20

func (s *Snapshots) object(number uint64, index int) string {
	return fmt.Sprintf("%s%d-%d", s.prefix, number, index)
}

// objects returns the number of each object's snapshot, by the object's name, and what the store holds in all.
// It reads no message: the server would load a block for each.
func (s *Snapshots) objects(ctx context.Context) (numbers map[string]uint64, size int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	stream, err := s.js.Stream(ctx, names.ObjectStream(s.name))
	if err != nil {
		return nil, 0, err
	}
	// The store's own List reads through a consumer, which is slow to make and may sit on a replica that is behind.
	described := "$O." + s.name + ".M."
	all, err := stream.Info(ctx, jetstream.WithSubjectFilter(described+">"))
	if err != nil {
		return nil, 0, fmt.Errorf("list snapshots: %w", err)
	}
	numbers = map[string]uint64{}
	for subject := range all.State.Subjects {
		name, _ := base64.URLEncoding.DecodeString(strings.TrimPrefix(subject, described)) // a stray subject is not ours
		rest, ours := strings.CutPrefix(string(name), s.prefix)
		digits, _, _ := strings.Cut(rest, "-")
		if number, err := strconv.ParseUint(digits, 10, 64); ours && err == nil {
			numbers[string(name)] = number
		}
	}
	return numbers, int64(all.State.Bytes), nil
}

// List returns the numbers of the snapshots, whole or not, newest first, and their total size.
func (s *Snapshots) List(ctx context.Context) (numbers []uint64, size int64, err error) {
	objects, size, err := s.objects(ctx)
	numbers = slices.Compact(slices.Sorted(maps.Values(objects)))
	slices.Reverse(numbers)
	return numbers, size, err
}

// Put stores a snapshot under a new number.
func (s *Snapshots) Put(ctx context.Context, number uint64, data io.Reader) error {
	for index := 0; ; index++ {
		try, cancel := context.WithTimeout(ctx, time.Minute)
		info, err := s.bucket.Put(try, jetstream.ObjectMeta{
			Name: s.object(number, index),
			Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(512<<10, s.js.Conn().MaxPayload()/2))},
		}, io.LimitReader(data, objectBytes))
		if cancel(); err != nil {
			return fmt.Errorf("store snapshot %d: %w", number, err)
		}
		if info.Size < objectBytes {
			return nil
		}
	}
}

// Open reads a snapshot. One that was never finished just ends early.
func (s *Snapshots) Open(ctx context.Context, number uint64) io.Reader {
	return &snapshotReader{ctx: ctx, store: s, number: number}
}

type snapshotReader struct {
	ctx    context.Context
	store  *Snapshots
	number uint64
	index  int
	object bytes.Buffer // what is left of the one before index
}

func (r *snapshotReader) Read(p []byte) (n int, err error) {
	for ; r.object.Len() == 0; r.index++ {
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Second)
		for try := range 5 { // a replica that is behind gives only the start of an object
			if err = r.fetch(ctx); !errors.Is(err, jetstream.ErrDigestMismatch) || web.Sleep(ctx, time.Duration(try+1)*100*time.Millisecond) != nil {
				break
			}
		}
		if cancel(); errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrDigestMismatch) {
			return 0, io.EOF
		} else if err != nil {
			return 0, fmt.Errorf("read snapshot %d: %w", r.number, err)
		}
	}
	return r.object.Read(p)
}

// fetch reads the object at index, whole or not at all.
func (r *snapshotReader) fetch(ctx context.Context) error {
	object, err := r.store.bucket.Get(ctx, r.store.object(r.number, r.index))
	if err != nil {
		return err
	}
	defer object.Close()
	r.object.Grow(objectBytes + bytes.MinRead)
	if _, err = r.object.ReadFrom(object); err != nil {
		r.object.Reset()
	}
	return err
}

// Delete removes a snapshot, leaving no marker behind.
func (s *Snapshots) Delete(ctx context.Context, number uint64) error {
	stream, err := s.js.Stream(ctx, names.ObjectStream(s.name))
	if err != nil {
		return err
	}
	objects, _, err := s.objects(ctx)
	for name, of := range objects {
		if of == number {
			marker := "$O." + s.name + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
			err = errors.Join(err, s.bucket.Delete(ctx, name), stream.Purge(ctx, jetstream.WithPurgeSubject(marker)))
		}
	}
	return err
}

// Mark returns a function that removes all that is stored by now. That includes
// the chunks of a put that was cut short, which no name leads to.
func (s *Snapshots) Mark(ctx context.Context) (removeOlder func(context.Context) error, _ error) {
	stream, err := s.js.Stream(ctx, names.ObjectStream(s.name))
	if err != nil {
		return nil, err
	}
	last := stream.CachedInfo().State.LastSeq
	return func(ctx context.Context) error { return stream.Purge(ctx, jetstream.WithPurgeSequence(last+1)) }, nil
}

// Pad makes the next snapshot begin in a new file. It stores the snapshot 0, which is none.
func (s *Snapshots) Pad(ctx context.Context) error {
	return s.Put(ctx, 0, bytes.NewReader(make([]byte, BlockBytes+1)))
}
