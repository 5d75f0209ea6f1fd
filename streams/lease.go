package streams

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// leaseTime is how long a lease outlives its last renewal: the core of the time that a takeover needs.
	leaseTime    = 4 * time.Second
	renewEvery   = time.Second
	balanceEvery = 400 * time.Millisecond
	// orphanTime is how long a partition may stay free before any node takes it, whatever its share.
	orphanTime = 1500 * time.Millisecond
)

// Lease is a node's claim to a partition. It only keeps nodes from contending: safety comes from the fence.
type Lease struct {
	Partition int
	// Lost is closed when another node holds the lease. Stop at once.
	Lost chan struct{}
	// Yield is closed when the partition should be handed over. Drain, then stop.
	Yield chan struct{}

	renewed  atomic.Pointer[time.Time] // nil if it needs no renewal
	yielding bool
	done     chan struct{}
}

// Fresh reports whether no other node can have taken the lease yet.
func (l *Lease) Fresh() bool {
	renewed := l.renewed.Load()
	return renewed == nil || time.Since(*renewed) < leaseTime-renewEvery
}

func newLease(partition int) *Lease {
	return &Lease{Partition: partition, Lost: make(chan struct{}), Yield: make(chan struct{}), done: make(chan struct{})}
}

func (l *Lease) yield() {
	if !l.yielding {
		l.yielding = true
		close(l.Yield)
	}
}

// Share holds this node's share of the partitions until ctx ends, then hands them over.
// own runs on its own goroutine for as long as it keeps a partition. Before it
// does, claimed is called; and settled is, once the node has taken what it can for now.
func (b *Bus) Share(ctx context.Context, node string, claimed func(*Lease), own func(*Lease), settled func()) error {
	s := &sharing{bus: b, node: node, claimed: claimed, own: own, held: map[int]*Lease{}, freeSince: map[int]time.Time{}}
	defer s.owners.Wait()
	defer func() {
		for _, lease := range s.held {
			lease.yield()
		}
	}()
	if b.Embedded() { // the data folder's lock is the lease
		for partition := range b.config.Partitions {
			s.start(newLease(partition))
		}
		settled()
		<-ctx.Done()
		return nil
	}

	var err error
	if s.leases, err = b.JS.KeyValue(ctx, b.Space.LeaseBucket()); err != nil {
		return fmt.Errorf("open %s: %w", b.Space.LeaseBucket(), err)
	}
	for ctx.Err() == nil {
		if err := s.balance(ctx); err == nil {
			settled()
		} else {
			b.log.Debug("the leases can't be read", "error", err)
		}
		_ = sleep(ctx, balanceEvery) // the loop's condition sees its end
	}
	leave, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.leases.Delete(leave, nodeKey+node) // or it expires
	return nil
}

// Keys in the lease bucket. Both kinds hold a node's name, and expire.
const (
	nodeKey      = "node."
	partitionKey = "partition."
)

type sharing struct {
	bus          *Bus
	node         string
	claimed, own func(*Lease)
	leases       jetstream.KeyValue
	held         map[int]*Lease
	freeSince    map[int]time.Time
	owners       sync.WaitGroup
}

func (s *sharing) start(lease *Lease) {
	s.held[lease.Partition] = lease
	s.claimed(lease)
	s.owners.Go(func() {
		defer close(lease.done)
		s.own(lease)
	})
}

// Nodes returns the names of the live nodes, and each partition's holder.
func (b *Bus) Nodes(ctx context.Context) (nodes []string, holders map[int]string, err error) {
	stream, err := b.JS.Stream(ctx, "KV_"+b.Space.LeaseBucket())
	if err != nil {
		return nil, nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return nil, nil, err
	}
	holders = map[int]string{}
	for subject := range info.State.Subjects {
		message, err := stream.GetLastMsgForSubject(ctx, subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) || (err == nil && len(message.Data) == 0) { // expired or deleted
			continue
		} else if err != nil {
			return nil, nil, err
		}
		var partition int
		if _, key, ok := strings.Cut(subject, "."+partitionKey); !ok {
			nodes = append(nodes, string(message.Data))
		} else if _, err := fmt.Sscan(key, &partition); err == nil {
			holders[partition] = string(message.Data)
		}
	}
	return nodes, holders, nil
}

// balance takes free partitions up to this node's share, and yields those beyond it.
func (s *sharing) balance(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := s.leases.Put(ctx, nodeKey+s.node, []byte(s.node)); err != nil {
		return err
	}
	nodes, holders, err := s.bus.Nodes(ctx)
	if err != nil {
		return err
	}
	counts := map[string]int{s.node: 0}
	for _, node := range nodes {
		counts[node] = 0
	}
	for _, holder := range holders {
		if _, live := counts[holder]; live {
			counts[holder]++
		}
	}
	partitions := s.bus.config.Partitions
	least := partitions / len(counts)
	share := (partitions + len(counts) - 1) / len(counts)
	for node, count := range counts {
		if node != s.node && count < least {
			share = least
		}
	}

	keeping := 0
	for partition, lease := range s.held {
		select {
		case <-lease.done:
			delete(s.held, partition)
		default:
			if !lease.yielding {
				keeping++
			}
		}
	}
	for partition := range partitions {
		lease := s.held[partition]
		if lease != nil && !lease.yielding && keeping > share && len(holders) == partitions {
			lease.yield()
			keeping--
		}
		if lease != nil || holders[partition] != "" {
			delete(s.freeSince, partition)
			continue
		}
		if s.freeSince[partition].IsZero() {
			s.freeSince[partition] = time.Now()
		}
		if (keeping < share || time.Since(s.freeSince[partition]) > orphanTime) && s.acquire(ctx, partition) {
			keeping++
		}
	}
	return nil
}

func (s *sharing) acquire(ctx context.Context, partition int) bool {
	key, lease := fmt.Sprint(partitionKey, partition), newLease(partition)
	lease.renewed.Store(new(time.Now()))
	revision, err := s.leases.Create(ctx, key, []byte(s.node))
	if err != nil {
		return false
	}
	s.start(lease)
	s.owners.Go(func() { s.renew(lease, key, revision) })
	return true
}

// renew keeps a lease until its owner is done, then frees it. While NATS is away it just goes stale.
func (s *sharing) renew(lease *Lease, key string, revision uint64) {
	try := func(fn func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
		defer cancel()
		return fn(ctx)
	}
	for pause := renewEvery; ; {
		select {
		case <-lease.done:
			_ = try(func(ctx context.Context) error { return s.leases.Delete(ctx, key, jetstream.LastRevision(revision)) }) // or it expires
			return
		case <-time.After(pause):
		}
		began := time.Now()
		err := try(func(ctx context.Context) error {
			renewed, err := s.leases.Update(ctx, key, []byte(s.node), revision)
			if err != nil { // it expired, or a renewal landed unacknowledged, or it is another's
				var entry jetstream.KeyValueEntry
				if entry, err = s.leases.Get(ctx, key); errors.Is(err, jetstream.ErrKeyNotFound) {
					renewed, err = s.leases.Create(ctx, key, []byte(s.node))
				} else if err == nil && string(entry.Value()) != s.node {
					return errLeaseLost
				} else if err == nil {
					renewed, err = s.leases.Update(ctx, key, []byte(s.node), entry.Revision())
				}
			}
			if err == nil {
				revision = renewed
				lease.renewed.Store(&began)
			}
			return err
		})
		if errors.Is(err, errLeaseLost) {
			close(lease.Lost)
			return
		}
		if pause = renewEvery; err != nil {
			pause = renewEvery / 10
		}
	}
}

var errLeaseLost = errors.New("another node holds the lease")
