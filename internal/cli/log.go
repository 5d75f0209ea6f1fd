package cli

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/streams/names"
)

type logCmd struct {
	Stage     word   `arg:"" of:"raw,ingest,classify,preflight,resolve,authorize,assemble,record,dispatch,finalize,outbox" help:"raw, ingest, classify, preflight, resolve, authorize, assemble, record, dispatch, finalize or outbox."`
	Partition uint16 `placeholder:"N" help:"The partition; by default 0."`
	From      uint64 `placeholder:"SEQUENCE" help:"Start here, and not at the oldest that is kept."`
	Follow    bool   `short:"f" help:"Go on with what is written later, until Ctrl-C."`
	Limit     uint32 `placeholder:"N" help:"Stop after this many lines."`
	Changes   bool   `help:"Also print each frame's changes to the state."`
}

func (logCmd) Help() string {
	return "A line is one frame with its records, or one raw message. Both hold message text. The service trims what every reader has passed. The fields are for debugging, and may change between releases."
}

func (c *logCmd) Run(ctx context.Context, a *app) error {
	a.JSON = true
	api, err := a.connect()
	if err != nil {
		return err
	}
	partitions, err := api.Partitions(ctx)
	if err != nil {
		return err
	}
	if int(c.Partition) >= partitions {
		return usagef("the store has %s, counted from 0", count(partitions, "partition"))
	}
	stream, subjects, decode := api.Space.RawStream(), []string{api.Space.Partitioned(int(c.Partition))}, rawLine
	if stage, ok := record.ParseStage(string(c.Stage)); ok {
		stream, subjects, decode = api.Space.LogStream(int(c.Partition), stage), nil, (&frameReader{app: a, changes: c.Changes}).line
	}
	reader, _, err := a.reader(ctx, stream)
	if err != nil {
		return err
	}
	reader.Subjects, reader.From, reader.Follow = subjects, c.From, c.Follow
	var shown uint32
	return a.read(ctx, reader, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
		line := &logLine{Sequence: meta.Sequence.Stream, Time: meta.Timestamp.UTC()}
		if whole, err := decode(message, line); !whole {
			return err
		}
		if err := a.Object(line); err != nil {
			return err
		}
		shown++
		if shown == c.Limit {
			return errEnough
		}
		return nil
	})
}

// logLine is a raw message or a frame.
type logLine struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`

	Channel string      `json:"channel,omitempty"`
	Account string      `json:"account,omitempty"`
	Headers nats.Header `json:"headers,omitempty"`
	Data    string      `json:"data,omitempty"`

	Writer  string        `json:"writer,omitempty"`
	Fence   bool          `json:"fence,omitempty"`
	Cursor  commit.Cursor `json:"cursor,omitzero"`
	Records []logRecord   `json:"records,omitempty"`
	Changes []logChange   `json:"changes,omitempty"`
}

// logRecord shows a record's body as text, and not in base64.
type logRecord struct {
	*record.Record
	Body string `json:"body,omitempty"`
}

type logChange struct {
	Op    string `json:"op"`
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

// legible returns bytes as text, or if they are not UTF-8, as a quoted Go string.
func legible(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return strconv.Quote(string(data))
}

func rawLine(message jetstream.Msg, line *logLine) (whole bool, _ error) {
	line.Channel, line.Account = names.Address(message.Subject())
	line.Headers, line.Data = message.Headers(), legible(message.Data())
	return true, nil
}

type frameReader struct {
	*app
	changes   bool
	assembler commit.Assembler
	// aligned is false until a frame's first piece has come: reading may start, or resume after a trim, inside one.
	aligned bool
	last    uint64
}

func (r *frameReader) line(message jetstream.Msg, line *logLine) (whole bool, _ error) {
	if r.last > 0 && line.Sequence != r.last+1 {
		r.aligned = false
		r.Notef("The sequences %d to %d are gone: the service may have trimmed them meanwhile.", r.last+1, line.Sequence-1)
	}
	r.last = line.Sequence
	if !r.aligned {
		r.assembler = commit.Assembler{Next: line.Sequence}
	}
	frame, err := r.assembler.Add(line.Sequence, message.Data())
	if !r.aligned && errors.Is(err, commit.ErrDamaged) {
		r.Notef("The message %d starts no frame, and is left out.", line.Sequence)
		return false, nil
	}
	r.aligned = true
	if frame == nil {
		return false, err
	}
	line.Sequence, line.Writer, line.Fence, line.Cursor = frame.First, hex.EncodeToString(frame.Writer[:]), frame.Fence, frame.Cursor
	for _, data := range frame.Records {
		decoded, err := record.Decode(data)
		if err != nil {
			return false, fmt.Errorf("the frame at %d: %w\n--from %d goes on after it", frame.First, err, frame.Last+1)
		}
		line.Records = append(line.Records, logRecord{decoded, legible(decoded.Body)})
	}
	if r.changes {
		err = frame.EachChange(func(op commit.ChangeOp, key, value []byte) error {
			line.Changes = append(line.Changes, logChange{[...]string{"set", "delete", "delete_range"}[op], legible(key), legible(value)})
			return nil
		})
	}
	return err == nil, err
}
