package streams

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/record"
)

// Logs is one partition's streams, on a connection of its own, so that its frames delay no other traffic.
type Logs struct {
	Partition int
	Raw       *Log
	Stages    [record.Stages]*Log
	Snapshots *Snapshots

	bus  *Bus
	conn *nats.Conn
}

// Logs opens a partition's streams.
func (b *Bus) Logs(ctx context.Context, partition int) (*Logs, error) {
	conn, js, err := b.connect(fmt.Sprint("partition ", partition))
	if err != nil {
		return nil, err
	}
	l := &Logs{Partition: partition, bus: b, conn: conn, Raw: &Log{js: js, stream: b.Space.RawStream(), logger: b.log}}
	if b.config.Partitions > 1 {
		l.Raw.filter = b.Space.Partitioned(partition)
	}
	for stage := range record.Stages {
		l.Stages[stage] = &Log{js: js, stream: b.Space.LogStream(partition, stage), subject: b.Space.Log(partition, stage, b.StoreID), logger: b.log}
	}
	var bucket jetstream.ObjectStore
	if bucket, err = js.ObjectStore(ctx, b.Space.SnapshotBucket()); err != nil {
		conn.Close()
		return nil, fmt.Errorf("open %s: %w", b.Space.SnapshotBucket(), err)
	}
	l.Snapshots = &Snapshots{js: js, bucket: bucket, name: b.Space.SnapshotBucket(), prefix: fmt.Sprint(partition, "-")}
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

// pieceLimit is the most that one message may hold, with room for its headers.
func (l *Logs) pieceLimit() int { return min(int(l.conn.MaxPayload()), 1<<20) - 512 }
