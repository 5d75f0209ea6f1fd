package files

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
)

// messageQuery asks for the last message on a subject, or for the next one from a sequence on.
type messageQuery struct {
	Last string `json:"last_by_subj,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
	From uint64 `json:"seq,omitempty"`
}

type storedMessage struct {
	Sequence uint64    `json:"seq"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// askLeader returns a message as the stream's leader has it, or [channel.ErrNoFile].
// The library would ask any replica, since the stream allows that, and a replica may be behind.
func (b *Bucket) askLeader(ctx context.Context, query messageQuery) (*storedMessage, error) {
	message, err := persist(ctx, func(ctx context.Context) (*storedMessage, error) {
		reply, err := b.js.Conn().RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+b.stream, codec.Marshal(&query))
		if err != nil {
			return nil, err
		}
		var answer struct {
			Message *storedMessage      `json:"message"`
			Error   *jetstream.APIError `json:"error"`
		}
		if err := json.Unmarshal(reply.Data, &answer); err != nil {
			return nil, err
		}
		if answer.Error != nil && answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
			return nil, answer.Error
		}
		return answer.Message, nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", b.name, err)
	case message == nil:
		return nil, channel.ErrNoFile
	}
	return message, nil
}

// askAnyReplica is the quick way to a chunk, with no base64. It returns nil if that replica doesn't have it, or none answers.
func (b *Bucket) askAnyReplica(ctx context.Context, query messageQuery) *storedMessage {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	reply, err := b.js.Conn().RequestWithContext(ctx, "$JS.API.DIRECT.GET."+b.stream, codec.Marshal(&query))
	if err != nil {
		return nil
	}
	sequence, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
	if err != nil {
		return nil
	}
	return &storedMessage{Sequence: sequence, Data: reply.Data}
}

// Read returns a file's bytes. It fetches a chunk when the one before has been read, and fails if the file is removed meanwhile.
func (b *Bucket) Read(ctx context.Context, object *Object) io.Reader {
	return &chunkReader{ctx: ctx, bucket: b, query: messageQuery{Next: b.chunkSubject(object.NUID), From: 1}, left: int64(object.Size)}
}

type chunkReader struct {
	ctx    context.Context
	bucket *Bucket
	query  messageQuery
	chunk  []byte // what is unread of the last one
	left   int64  // in the chunks after it
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.chunk) == 0 {
		if r.left <= 0 {
			return 0, io.EOF
		}
		if err := r.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}

func (r *chunkReader) fetch() error {
	done, err := r.bucket.takeTurn(r.ctx)
	if err != nil {
		return err
	}
	defer done()
	message := r.bucket.askAnyReplica(r.ctx, r.query)
	if message == nil {
		if message, err = r.bucket.askLeader(r.ctx, r.query); err != nil {
			return err
		}
	}
	r.chunk, r.query.From = message.Data, message.Sequence+1
	r.left -= int64(len(r.chunk))
	return nil
}

// longestRest bounds the pause after a chunk, which may have been slow only because the server was away.
const longestRest = 20 * time.Millisecond

// takeTurn waits until this node may move another chunk. A turn is followed by a rest as long
// as itself, so that files take at most half of the time, and text stays quick beside them.
func (b *Bucket) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case b.turns <- struct{}{}:
		began := time.Now()
		return func() { time.AfterFunc(min(time.Since(began), longestRest), func() { <-b.turns }) }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
