package streams

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/streams/names"
)

// Logs is one partition's streams, on a connection of its own, so that its frames delay no other traffic.
type Logs struct {
	Partition int
	Raw       *Log
	Stages    [record.Stages]*Log
	Snapshots *Snapshots

	space names.Space
	conn  *nats.Conn
}

// Logs opens a partition's streams for its owner.
func (b *Bus) Logs(ctx context.Context, partition int) (*Logs, error) {
	conn, js, err := b.connect(fmt.Sprint("partition ", partition))
	if err != nil {
		return nil, err
	}
	l, err := ReadLogs(ctx, js, b.Space, partition, b.config.Partitions)
	if err != nil {
		conn.Close()
		return nil, err
	}
	for stage := range record.Stages {
		l.Stages[stage].subject = b.Space.Log(partition, stage, b.StoreID)
	}
	return l, nil
}

// ReadLogs opens a partition's streams for reading, on the caller's connection.
func ReadLogs(ctx context.Context, js jetstream.JetStream, space names.Space, partition, partitions int) (*Logs, error) {
	l := &Logs{Partition: partition, space: space, conn: js.Conn(), Raw: &Log{js: js, stream: space.RawStream(), raw: true}}
	if partitions > 1 {
		l.Raw.filter = space.Partitioned(partition)
	}
	for stage := range record.Stages {
		l.Stages[stage] = &Log{js: js, stream: space.LogStream(partition, stage)}
	}
	bucket, err := js.ObjectStore(ctx, space.SnapshotBucket(partition))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", space.SnapshotBucket(partition), err)
	}
	raw, err := js.Stream(ctx, space.RawStream())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", space.RawStream(), err)
	}
	// The store's id is in the names for the same reason as in a log's subject.
	prefix := raw.CachedInfo().Config.Metadata[names.MetaStoreID] + "-"
	l.Snapshots = &Snapshots{js: js, bucket: bucket, name: space.SnapshotBucket(partition), prefix: prefix}
	return l, nil
}

// Close ends the connection.
func (l *Logs) Close() { l.conn.Close() }

// source returns the log that a stage reads.
func (l *Logs) source(stage record.Stage) *Log {
	if source, ok := stage.Source(); ok {
		return l.Stages[source]
	}
	return l.Raw
}

// PieceLimit is the most that one message may hold, with room for its headers.
func (l *Logs) PieceLimit() int { return min(int(l.conn.MaxPayload()), 1<<20) - 512 }
