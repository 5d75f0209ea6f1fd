package queue

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Feed carries records against the flow of the logs, from a later machine to an
// earlier one. It is a list in the writer's state. The reader follows it in the
// writer's committed state and keeps its cursor in its own, so each record takes
// effect exactly once: in the commit that moves the cursor past it.
//
// It uses the keys that start with "^", in both states, and holds nothing in memory.
type Feed struct {
	Writer, Reader record.Stage
}

// The feeds that exist. The stage record reads both.
var (
	OutboxFeed   = Feed{Writer: record.Outbox, Reader: record.Recording}
	DispatchFeed = Feed{Writer: record.Dispatch, Reader: record.Recording}
)

const (
	// One call of Take reads at most this much.
	feedBatch      = 256
	feedBatchBytes = 1 << 20
	// feedTrimEvery is how often the writer looks for records that have been read.
	feedTrimEvery = time.Second
)

func (f Feed) key(kind string) string { return "^" + f.Writer.String() + kind }

// lastKey holds the position of the newest record and trimmedKey that of the newest
// one removed, both in the writer's state. cursorKey is in the reader's state.
func (f Feed) lastKey() string    { return f.key(" last") }
func (f Feed) trimmedKey() string { return f.key(" trimmed") }
func (f Feed) cursorKey() string  { return f.key(" cursor") }

func (f Feed) itemKey(position uint64) string { return f.key(" item") + step.Number(position) }

// topicKey holds the topic of the record at a position, and lastTopicKey the position of the newest record that has one.
func (f Feed) topicKey(position uint64) string { return f.key(" topic") + step.Number(position) }
func (f Feed) lastTopicKey() string            { return f.key(" last topic") }

func readPosition(r step.Reader, key string) uint64 {
	position, _ := binary.Uvarint(r.Get(key))
	return position
}

// Append adds a record in the writer's transaction.
func (f Feed) Append(tx step.Tx, r *record.Record) {
	// Positions follow the clock. A restored backup may hold a reader that is
	// ahead of its writer, and a plain counter would then reuse what it has passed.
	position := max(readPosition(tx, f.lastKey())+1, uint64(tx.Now().UnixMicro()))
	tx.Set(f.itemKey(position), r.Append(nil))
	tx.Set(f.lastKey(), binary.AppendUvarint(nil, position))
	tx.Nudge(f.Reader)
}

// AppendAbout is Append for a record that a third machine must be able to find by a topic until the reader has it.
func (f Feed) AppendAbout(tx step.Tx, topic string, r *record.Record) {
	f.Append(tx, r)
	position := readPosition(tx, f.lastKey())
	tx.Set(f.topicKey(position), []byte(topic))
	tx.Set(f.lastTopicKey(), binary.AppendUvarint(nil, position))
}

// UnreadAbout returns the stored records on any of the topics that the reader has yet to commit, oldest first.
// A caller that looks at the reader's state afterwards finds each record either here or applied there.
func (f Feed) UnreadAbout(writer, reader step.Reader, topics []string) (items [][]byte) {
	cursor, last := readPosition(reader, f.cursorKey()), readPosition(writer, f.lastTopicKey())
	if cursor >= last {
		return nil
	}
	for key, topic := range writer.Scan(f.topicKey(cursor+1), f.topicKey(last+1), step.Ascending) {
		if !slices.Contains(topics, string(topic)) {
			continue
		}
		if item := writer.Get(f.itemKey(step.ParseNumber(key[len(key)-8:]))); item != nil { // else it was read and trimmed just now
			items = append(items, item)
		}
	}
	return items
}

// Take gives the next few stored records to visit, in the reader's transaction, and
// moves the cursor past them. It reports whether more are waiting.
func (f Feed) Take(tx step.Tx, writer step.Reader, visit func(item []byte) error) (more bool, err error) {
	cursor, last := readPosition(tx, f.cursorKey()), readPosition(writer, f.lastKey())
	if cursor >= last {
		return false, nil
	}
	var items [][]byte
	size := 0
	for key, value := range writer.Scan(f.itemKey(cursor+1), f.itemKey(last+1), step.Ascending) {
		more = len(items) >= feedBatch || size >= feedBatchBytes
		if more {
			last = cursor
			break
		}
		items = append(items, append([]byte(nil), value...))
		size += len(value)
		cursor = step.ParseNumber(key[len(key)-8:])
	}
	for _, item := range items {
		if err := visit(item); err != nil {
			return false, err
		}
	}
	tx.Set(f.cursorKey(), binary.AppendUvarint(nil, last))
	return more, nil
}

// Unread reports whether the reader has yet to commit some record of the feed.
func (f Feed) Unread(writer, reader step.Reader) bool {
	return readPosition(reader, f.cursorKey()) < readPosition(writer, f.lastKey())
}

// Start makes the writer remove, every so often, the records that the reader has committed.
func (f Feed) Start(tx step.Tx, reader step.Reader) {
	tx.Wake(f.key(""), tx.Now().Add(feedTrimEvery), func(tx step.Tx) error {
		f.Trim(tx, reader)
		f.Start(tx, reader)
		return nil
	})
}

// Trim removes the records that the reader has committed. The writer also calls it in the op erase.
func (f Feed) Trim(tx step.Tx, reader step.Reader) {
	trimmed, cursor := readPosition(tx, f.trimmedKey()), readPosition(reader, f.cursorKey())
	if cursor > trimmed {
		tx.DeleteRange(f.itemKey(trimmed), f.itemKey(cursor+1))
		if readPosition(tx, f.lastTopicKey()) > trimmed {
			tx.DeleteRange(f.topicKey(trimmed), f.topicKey(cursor+1))
		}
		tx.Set(f.trimmedKey(), binary.AppendUvarint(nil, cursor))
	}
}
