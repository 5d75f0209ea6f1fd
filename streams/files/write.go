package files

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxChunk is small enough that its sync holds a log's up only briefly, and that it fits a message
	// in base64. With its subject and headers it also fits the smallest of the server's buffers.
	maxChunk = 255 << 10
	// headBytes is how much of a file tells its type.
	headBytes = 4 << 10
	// longestChunkWait is how long the source of an upload may take over one chunk.
	longestChunkWait = 5 * time.Minute
)

var errStalled = errors.New("the upload stalled, and what was stored of it has been removed")

// put stores a new file for an account.
func (b *Bucket) put(ctx context.Context, account accountFiles, file schemas.Media, content io.Reader) (schemas.Media, error) {
	limit := account.Limit()
	if file.Size > limit {
		return file, channel.ErrTooLarge
	}
	buffered := bufio.NewReaderSize(content, headBytes)
	head, err := buffered.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return file, fmt.Errorf("read the file: %w", err)
	}
	described := channel.DescribeFile(file, head)

	key := newKey(time.Now())
	b.pins.hold(ctx, key)
	object := &Object{NUID: key + "." + cmp.Or(account.owner, nobody), ObjectMeta: jetstream.ObjectMeta{Metadata: map[string]string{
		metaChannel: account.channel, metaAccount: account.account,
		metaName: described.Name, metaContentType: described.ContentType, metaKind: described.Kind,
	}}}
	err = b.writeChunks(ctx, object, buffered, limit)
	if err == nil {
		object.Name = newID(key, int64(object.Size), time.Now())
		err = b.finish(ctx, object)
	}
	if err != nil {
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTime)
		defer cancel()
		_ = b.Remove(tidy, Entry{Key: key, ID: object.Name, Owner: cmp.Or(account.owner, nobody)}) // or the sweep does
		return file, err
	}
	described.ID, described.Size = object.Name, int64(object.Size)
	return described, nil
}

// Restore stores a file from a backup, under the id that it had.
func (b *Bucket) Restore(ctx context.Context, object *Object, content io.Reader) error {
	size := object.Size
	if err := b.writeChunks(ctx, object, content, int64(size)); err != nil {
		return err
	}
	if object.Size != size {
		return io.ErrUnexpectedEOF
	}
	return b.finish(ctx, object)
}

// writeChunks stores content, and sets the object's size, count of chunks and digest. An empty file has one empty chunk.
func (b *Bucket) writeChunks(ctx context.Context, object *Object, content io.Reader, limit int64) error {
	chunk, digest := make([]byte, min(maxChunk, b.js.Conn().MaxPayload()/2)), sha256.New()
	object.Size, object.Chunks = 0, 0
	for ended := false; !ended; {
		began := time.Now()
		n, err := fill(content, chunk)
		ended = errors.Is(err, io.EOF)
		switch {
		case err != nil && !ended:
			return fmt.Errorf("read the file: %w", err)
		case int64(object.Size)+int64(n) > limit:
			return channel.ErrTooLarge
		case time.Since(began) > longestChunkWait:
			return errStalled
		case n == 0 && object.Chunks > 0:
			continue
		}
		if err := b.reserve(ctx, int64(n)); err != nil {
			return err
		}
		message := &nats.Msg{Subject: b.chunkSubject(object.NUID), Data: chunk[:n]}
		if err := b.publish(ctx, message); err != nil {
			return err
		}
		digest.Write(chunk[:n])
		object.Size += uint64(n)
		object.Chunks++
	}
	object.Digest = jetstream.GetObjectDigestValue(digest)
	return nil
}

// fill is [io.ReadFull], except that it tells the end of the content from a download that was cut short.
func fill(content io.Reader, chunk []byte) (filled int, err error) {
	for filled < len(chunk) && err == nil {
		var n int
		n, err = content.Read(chunk[filled:])
		filled += n
	}
	return filled, err
}

// finish makes sure that the bucket holds each chunk exactly once, and then stores the description.
func (b *Bucket) finish(ctx context.Context, object *Object) error {
	chunks := b.chunkSubject(object.NUID)
	counts, err := b.subjects(ctx, chunks)
	if err != nil {
		return err
	}
	if counts[chunks] != uint64(object.Chunks) {
		return fmt.Errorf("%s holds %d of the file's %d chunks", b.name, counts[chunks], object.Chunks)
	}
	object.Bucket = b.name
	description, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return b.publish(ctx, &nats.Msg{Subject: b.descriptionSubject(object.Name), Data: description})
}

// publish stores a message once: a try that timed out may still land, and the server drops its repeat by the id.
func (b *Bucket) publish(ctx context.Context, message *nats.Msg) error {
	done, err := b.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	id := rand.Text()
	_, err = persist(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return b.js.PublishMsg(ctx, message, jetstream.WithMsgID(id), jetstream.WithRetryAttempts(0))
	})
	if err != nil {
		return fmt.Errorf("store a file in %s: %w", b.name, err)
	}
	return nil
}
