package streams

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/streams/chats"
	"github.com/chatweir/chatweir/streams/names"
)

// requestTimeout bounds one request to JetStream. A leader that died answers none, so waiting longer only delays the retry.
const requestTimeout = 3 * time.Second

func (b *Bus) ensureStreams(ctx context.Context) error {
	if err := b.patiently(ctx, b.ensureRaw); err != nil {
		return fmt.Errorf("stream %s: %w", b.Space.RawStream(), err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	ensure := func(name string, fn func(context.Context) error) {
		group.Go(func() error {
			if err := b.patiently(ctx, fn); err != nil {
				return fmt.Errorf("stream %s: %w", name, err)
			}
			return nil
		})
	}
	replicas := b.config.NATS.Replicas
	stream := func(config jetstream.StreamConfig) {
		config.Replicas = replicas
		ensure(config.Name, func(ctx context.Context) error { return b.ensureStream(ctx, config) })
	}
	stream(jetstream.StreamConfig{Name: b.Space.EventStream(), Subjects: []string{b.Space.Subject("events", ">")}, MaxBytes: b.Budgets.Events})
	for partition := range b.config.Partitions {
		for stage := range record.Stages {
			stream(b.logConfig(partition, stage))
		}
		stream(b.fileConfig(partition))
	}
	// A bucket that is in place is left alone: an update needs more of the cluster to be up than its use does.
	bucket := func(name string, create func(context.Context) error) {
		ensure(name, func(ctx context.Context) error {
			stream, err := b.JS.Stream(ctx, name)
			if errors.Is(err, jetstream.ErrStreamNotFound) {
				if err = create(ctx); err == nil || errors.Is(err, jetstream.ErrBucketExists) {
					stream, err = b.JS.Stream(ctx, name)
				}
			}
			if err != nil {
				return err
			}
			// A direct read goes to any replica, which may not have what was just written.
			if have := stream.CachedInfo().Config; have.AllowDirect || have.Replicas != replicas {
				have.AllowDirect, have.Replicas = false, replicas
				_, err = b.JS.UpdateStream(ctx, have)
			}
			return err
		})
	}
	for partition := range b.config.Partitions {
		name := b.Space.SnapshotBucket(partition)
		bucket(names.ObjectStream(name), func(ctx context.Context) error {
			_, err := b.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: name, Replicas: replicas})
			return err
		})
	}
	if !b.Embedded() {
		bucket(b.leaseStream(), func(ctx context.Context) error {
			_, err := b.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: b.Space.LeaseBucket(), TTL: leaseTime, Replicas: replicas})
			return err
		})
	}
	return group.Wait()
}

// The server keeps a log in files of LogBlockBytes, and any stream in files of at most BlockBytes.
const LogBlockBytes, BlockBytes = 4 << 20, 8 << 20

func (b *Bus) logConfig(partition int, stage record.Stage) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: b.Space.LogStream(partition, stage), Subjects: []string{b.Space.Log(partition, stage, b.StoreID)}, Replicas: b.config.NATS.Replicas,
		// No limit that can be reached: only chatweir knows what is safe to trim. Naming
		// one per subject makes the server halve its block size, and so its buffers.
		MaxBytes: -1, MaxMsgsPerSubject: 1 << 62,
	}
}

// fileConfig is that of an object store. Package files keeps its budget, and asks the leader when a replica lacks a chunk.
//
// The server reads a whole block to serve any message in it. With its usual blocks, each download would hold
// megabytes of other files' chunks in memory. It has no setting for their size, but derives it from the most that a
// stream could hold, in 64 bits. These two limits make that product 0, for which it takes its smallest blocks: a chunk
// then has one to itself, which also goes from the disk with its file. Neither limit can be reached.
func (b *Bus) fileConfig(partition int) jetstream.StreamConfig {
	bucket := b.Space.FileBucket(partition)
	return jetstream.StreamConfig{
		Name: names.ObjectStream(bucket), Subjects: []string{"$O." + bucket + ".C.>", "$O." + bucket + ".M.>"},
		MaxBytes: -1, MaxMsgs: 1 << 62, MaxMsgSize: 512<<10 + 2, Discard: jetstream.DiscardNew, AllowRollup: true, AllowDirect: true,
		Metadata: map[string]string{names.MetaFileSecret: rand.Text()},
	}
}

// Chats returns the store of chat logs, whose stream is made when it is first needed.
func (b *Bus) Chats(retention func() time.Duration) *chats.Store {
	return &chats.Store{
		JS: b.JS, Space: b.Space, StoreID: b.StoreID, Replicas: b.config.NATS.Replicas, MaxBytes: b.Budgets.Disk / chats.DiskShare, MaxAge: retention,
	}
}

func (b *Bus) ensureRaw(ctx context.Context) error {
	partitions := strconv.Itoa(b.config.Partitions)
	config := jetstream.StreamConfig{
		Name: b.Space.RawStream(), Replicas: b.config.NATS.Replicas,
		// When it is full, publishers are refused: nothing accepted is ever dropped to make room.
		MaxBytes: b.Budgets.Disk / 4, Discard: jetstream.DiscardNew,
		SubjectTransform: &jetstream.SubjectTransformConfig{
			Source:      b.Space.Raw("*", "*"),
			Destination: b.Space.Subject("in", "{{partition("+partitions+",1,2)}}", "{{wildcard(1)}}", "{{wildcard(2)}}"),
		},
		Metadata: map[string]string{names.MetaFormat: strconv.Itoa(commit.Format), names.MetaPartitions: partitions, names.MetaStoreID: rand.Text()},
	}
	b.markRestoring(&config, b.restoring)
	// The raw stream is made before any log, so it is looked for after one.
	_, noLog := b.JS.Stream(ctx, b.Space.LogStream(0, record.Ingest))
	stream, err := b.JS.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if noLog == nil {
			return fmt.Errorf("%w: this stream is gone, while the logs are there; restore a backup", commit.ErrDamaged)
		}
		stream, err = b.JS.CreateStream(ctx, config)
	}
	if err != nil {
		return err
	}
	stored := stream.CachedInfo()
	meta := maps.Clone(stored.Config.Metadata)
	switch format, _ := strconv.Atoi(meta[names.MetaFormat]); {
	case format == 0:
		return errors.New("it exists and is not chatweir's; choose another namespace")
	case format > commit.Format:
		return &commit.FormatError{What: "the store", Found: format}
	case meta[names.MetaPartitions] != partitions:
		return fmt.Errorf("the log was made with partitions: %s, and that can't change", meta[names.MetaPartitions])
	}
	b.HalfRestored = meta[names.MetaRestoring] != ""
	b.StoreID = meta[names.MetaStoreID]
	// From now on the store may hold what an earlier release would misread, so that must refuse it.
	config.Metadata, meta[names.MetaFormat] = meta, strconv.Itoa(commit.Format)
	// A limit below what is stored would make the server delete accepted events.
	config.MaxBytes = max(config.MaxBytes, int64(stored.State.Bytes))
	return b.ensureStream(ctx, config)
}

func (b *Bus) ensureStream(ctx context.Context, want jetstream.StreamConfig) error {
	stream, err := b.JS.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = b.JS.CreateStream(ctx, want)
		return err
	} else if err != nil {
		return err
	}
	have, format := stream.CachedInfo().Config, want.Metadata[names.MetaFormat]
	if have.MaxBytes != want.MaxBytes || have.Replicas != want.Replicas || have.Metadata[names.MetaFormat] != format {
		have.MaxBytes, have.Replicas = want.MaxBytes, want.Replicas
		if format != "" {
			have.Metadata[names.MetaFormat] = format
		}
		_, err = b.JS.UpdateStream(ctx, have)
	}
	return err
}

// patience is how long servers that answer may take to form a cluster and elect its leaders.
const patience = time.Minute

// patiently repeats fn while its errors are those of a cluster that is forming, or that can't be reached.
func (b *Bus) patiently(ctx context.Context, fn func(context.Context) error) error {
	for began, warned := time.Now(), false; ; {
		try, cancel := context.WithTimeout(ctx, 2*requestTimeout)
		err := fn(try)
		cancel()
		if !b.Conn.IsConnected() {
			began = time.Now()
		}
		api, _ := errors.AsType[*jetstream.APIError](err)
		passing := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrReconnectBufExceeded) ||
			errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) || errors.Is(err, jetstream.ErrStreamNotFound) || // another node is making it
			(api != nil && (api.Code == 503 || api.ErrorCode == errNoPeers))
		switch {
		case api != nil && api.ErrorCode == errNoStorage:
			return fmt.Errorf("%w; lower limits.disk and limits.events, or give NATS more", err)
		case !passing || b.Embedded():
			return err
		case time.Since(began) > patience:
			return fmt.Errorf("%w; check that JetStream is on, that this user may reach it, and that nats.replicas servers are up", errors.Join(err, b.Conn.LastError()))
		case time.Since(began) > 5*time.Second && !warned:
			warned = true
			b.log.Warn("JetStream is not ready; waiting for it", "error", err)
		}
		if err := web.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

// JetStream's error codes.
const (
	errNoPeers   = 10005
	errNoStorage = 10047
)
