// Package files keeps the files of messages in JetStream's object store, one bucket for each partition.
//
// It writes the object store's own layout, so that NATS's tools can read a file, but not through the library's Put,
// which doesn't wait for its chunks and can leave a description with no bytes. Here each chunk is on disk before the
// next is read, and the description comes last. So a file that has an id is whole, a transfer holds one chunk in
// memory, and a crash leaves only chunks with no description, which [Bucket.List] shows.
//
// Any node stores and reads files. Only a partition's owner removes them: see package recovery.
package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Store is a node's [channel.FileStore]. Adapters are given it before NATS is up, so it works only after Bind.
type Store struct {
	bound atomic.Pointer[binding]
}

// Options is what a [Store] runs on.
type Options struct {
	// JS should have a connection of its own, so that chunks delay no other traffic.
	JS         jetstream.JetStream
	Space      names.Space
	Partitions int
	// Budget is for all partitions together, in equal shares.
	Budget int64
	// MaxSize returns limits.file, and BaseURL the address at which agents reach [Store.ServeHTTP].
	MaxSize func() int64
	BaseURL func() string
}

type binding struct {
	Options
	buckets []*Bucket
}

// transfersAtOnce is how many chunks a node moves at a time. More would only queue for the disk, ahead of the logs.
const transfersAtOnce = 1

var errNotBound = errors.New("the service has not started, so it has no files yet")

// Bind opens the buckets, which must exist.
func (s *Store) Bind(ctx context.Context, options Options) error {
	b := &binding{Options: options}
	turns := make(chan struct{}, transfersAtOnce)
	for partition := range options.Partitions {
		bucket, err := OpenBucket(ctx, options.JS, options.Space, partition)
		if err != nil {
			return err
		}
		bucket.Budget, bucket.turns = options.Budget/int64(options.Partitions), turns
		b.buckets = append(b.buckets, bucket)
	}
	s.bound.Store(b)
	return nil
}

// Bucket returns a partition's files. The store must be bound.
func (s *Store) Bucket(partition int) *Bucket { return s.bound.Load().buckets[partition] }

// For implements [channel.FileStore].
func (s *Store) For(channelName, account string) channel.Files {
	return accountFiles{store: s, channel: channelName, account: account}
}

// accountFiles implements [channel.Files].
type accountFiles struct {
	store            *Store
	channel, account string
	// owner is the tag of the person whose files it stores, or empty.
	owner string
}

func (a accountFiles) bucket() (*Bucket, error) {
	b := a.store.bound.Load()
	if b == nil {
		return nil, errNotBound
	}
	return b.buckets[names.Partition(a.channel, a.account, b.Partitions)], nil
}

// Of takes a conversation with no sender for a person: a direct chat often has that person's id.
func (a accountFiles) Of(conversation, sender string) channel.Files {
	a.owner = OwnerTag(a.channel, a.account, cmp.Or(sender, conversation))
	return a
}

func (a accountFiles) Limit() int64 {
	b := a.store.bound.Load()
	if b == nil {
		return 0
	}
	return min(b.MaxSize(), b.buckets[0].Budget)
}

func (a accountFiles) Put(ctx context.Context, file schemas.Media, content io.Reader) (schemas.Media, error) {
	bucket, err := a.bucket()
	if err != nil {
		return file, err
	}
	return bucket.put(ctx, a, file, content)
}

func (a accountFiles) describe(ctx context.Context, id string) (*Bucket, *Object, error) {
	bucket, err := a.bucket()
	if err != nil {
		return nil, nil, err
	}
	if _, ok := parseID(id); !ok {
		return nil, nil, channel.ErrNoFile
	}
	object, err := bucket.Describe(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	if object.Metadata[metaChannel] != a.channel || object.Metadata[metaAccount] != a.account {
		return nil, nil, channel.ErrNoFile
	}
	bucket.pins.hold(ctx, keyOf(id))
	return bucket, object, nil
}

func (a accountFiles) Stat(ctx context.Context, id string) (schemas.Media, error) {
	_, object, err := a.describe(ctx, id)
	if err != nil {
		return schemas.Media{}, err
	}
	return schemas.Media{
		ID: id, Size: int64(object.Size), Name: object.Metadata[metaName],
		ContentType: object.Metadata[metaContentType], Kind: object.Metadata[metaKind],
	}, nil
}

func (a accountFiles) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	bucket, object, err := a.describe(ctx, id)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bucket.Read(ctx, object)), nil
}
