package streams

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/channel/web"
)

const (
	// leaseTime is how long a lease outlives its last renewal: the core of the time that a takeover needs.
	leaseTime    = 4 * time.Second
	renewEvery   = time.Second
	balanceEvery = 400 * time.Millisecond
	// orphanTime is how long a partition may stay free before any node takes it, whatever its share.
	orphanTime = 1500 * time.Millisecond
	// silentTime is how long after its last word a node loses its share. That is before
	// its leases expire, so that the others take all of them as soon as they do.
	silentTime = leaseTime - renewEvery - 2*balanceEvery
	// blindTime is how long a node that could not read the leases waits before it takes a free one.
	// If that was the cluster's fault, they have all expired, and their holders are about to renew them.
	blindTime = 3 * time.Second
	// leaseRequestTime bounds one renewal, and one look at the leases.
	leaseRequestTime = 2 * time.Second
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

	err := b.patiently(ctx, func(ctx context.Context) (err error) {
		s.leases, err = b.JS.KeyValue(ctx, b.Space.LeaseBucket())
		return err
	})
	if err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("open %s: %w", b.Space.LeaseBucket(), err)
	}
	for ctx.Err() == nil {
		if err := s.balance(ctx); err == nil {
			settled()
		} else {
			b.log.Debug("the leases can't be read", "error", err)
		}
		_ = web.Sleep(ctx, balanceEvery) // the loop's condition sees its end
	}
	leave, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.leases.Delete(leave, b.nodeKey(node)) // or it expires
	return nil
}

func (b *Bus) leaseStream() string { return "KV_" + b.Space.LeaseBucket() }

// The two kinds of key in the lease bucket. Both hold a node's name, and expire.
// They start with the store's id for the same reason as a log's subject ends with it.
func (b *Bus) nodeKey(node string) string { return b.StoreID + ".node." + node }

func (b *Bus) partitionKey(partition int) string {
	return b.StoreID + ".partition." + strconv.Itoa(partition)
}

type sharing struct {
	bus          *Bus
	node         string
	claimed, own func(*Lease)
	leases       jetstream.KeyValue
	held         map[int]*Lease
	freeSince    map[int]time.Time
	// seen is when the leases were last read, and wary until when no free one is taken.
	seen, wary time.Time
	owners     sync.WaitGroup
}

func (s *sharing) start(lease *Lease) {
	s.held[lease.Partition] = lease
	s.claimed(lease)
	s.owners.Go(func() {
		defer close(lease.done)
		s.own(lease)
	})
}

// leaseView is what the lease bucket holds.
type leaseView struct {
	// heard is when each node last wrote its key, by the server's clock.
	heard   map[string]time.Time
	holders map[int]string
}

// Nodes returns the names of the live nodes.
func (b *Bus) Nodes(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	view, err := b.readLeases(ctx)
	return slices.Sorted(maps.Keys(view.heard)), err
}

func (b *Bus) readLeases(ctx context.Context) (leaseView, error) {
	stream, err := b.JS.Stream(ctx, b.leaseStream())
	if err != nil {
		return leaseView{}, err
	}
	prefix := "$KV." + b.Space.LeaseBucket() + "." + b.StoreID + "."
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(prefix+">"))
	if err != nil {
		return leaseView{}, err
	}
	view := leaseView{heard: map[string]time.Time{}, holders: map[int]string{}}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for subject := range info.State.Subjects {
		group.Go(func() error {
			message, err := stream.GetLastMsgForSubject(ctx, subject)
			if errors.Is(err, jetstream.ErrMsgNotFound) || (err == nil && len(message.Data) == 0) { // expired or deleted
				return nil
			} else if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if number, ok := strings.CutPrefix(subject, prefix+"partition."); !ok {
				view.heard[string(message.Data)] = message.Time
			} else if partition, err := strconv.Atoi(number); err == nil {
				view.holders[partition] = string(message.Data)
			}
			return nil
		})
	}
	return view, group.Wait()
}

// share returns how many partitions a node should hold: an even share rounded
// up, or rounded down while another node has less than that.
func (v leaseView) share(self string, partitions int) int {
	counts := map[string]int{self: 0}
	for node, at := range v.heard {
		if v.heard[self].Sub(at) < silentTime {
			counts[node] = 0
		}
	}
	for _, holder := range v.holders {
		if _, live := counts[holder]; live {
			counts[holder]++
		}
	}
	least := partitions / len(counts)
	for node, count := range counts {
		if node != self && count < least {
			return least
		}
	}
	return (partitions + len(counts) - 1) / len(counts)
}

// balance takes free partitions up to this node's share, and yields those beyond it.
func (s *sharing) balance(ctx context.Context) error {
	look, cancel := context.WithTimeout(ctx, leaseRequestTime)
	defer cancel()
	if _, err := s.leases.Put(look, s.bus.nodeKey(s.node), []byte(s.node)); err != nil {
		return err
	}
	view, err := s.bus.readLeases(look)
	if err != nil {
		return err
	}
	if !s.seen.IsZero() && time.Since(s.seen) > leaseTime-renewEvery {
		s.wary = time.Now().Add(blindTime)
		clear(s.freeSince)
	}
	s.seen = time.Now()
	partitions, holders := s.bus.config.Partitions, view.holders
	share := view.share(s.node, partitions)

	keeping, wanted := 0, []int{}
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
		// A lease in this node's name that it doesn't hold is a claim whose acknowledgement was lost.
		if lease != nil || (holders[partition] != "" && holders[partition] != s.node) || time.Now().Before(s.wary) {
			delete(s.freeSince, partition)
			continue
		}
		if s.freeSince[partition].IsZero() {
			s.freeSince[partition] = time.Now()
		}
		if keeping+len(wanted) < share || time.Since(s.freeSince[partition]) > orphanTime {
			wanted = append(wanted, partition)
		}
	}
	return s.acquire(ctx, wanted)
}

// acquire claims partitions side by side, and starts those that it gets.
func (s *sharing) acquire(ctx context.Context, partitions []int) error {
	ctx, cancel := context.WithTimeout(ctx, leaseRequestTime)
	defer cancel()
	began, revisions := time.Now(), make([]uint64, len(partitions))
	var group errgroup.Group
	for i, partition := range partitions {
		group.Go(func() (err error) {
			if revisions[i], err = s.claim(ctx, s.bus.partitionKey(partition)); errors.Is(err, errLeaseLost) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	for i, partition := range partitions {
		if revisions[i] > 0 {
			lease := newLease(partition)
			lease.renewed.Store(&began)
			s.start(lease)
			s.owners.Go(func() { s.renew(lease, revisions[i]) })
		}
	}
	return err
}

// claim writes this node's name under a key that is free or has it already, and returns the key's revision.
func (s *sharing) claim(ctx context.Context, key string) (uint64, error) {
	switch entry, err := s.leases.Get(ctx, key); {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		return s.leases.Create(ctx, key, []byte(s.node))
	case err != nil:
		return 0, err
	case string(entry.Value()) != s.node:
		return 0, errLeaseLost
	default:
		return s.leases.Update(ctx, key, []byte(s.node), entry.Revision())
	}
}

// renew keeps a lease until its owner is done, then frees it. While NATS is away it just goes stale.
func (s *sharing) renew(lease *Lease, revision uint64) {
	key := s.bus.partitionKey(lease.Partition)
	try := func(fn func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.Background(), leaseRequestTime)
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
				renewed, err = s.claim(ctx, key)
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
		if pause = renewEvery - time.Since(began); err != nil {
			pause = renewEvery / 10
		}
	}
}

var errLeaseLost = errors.New("another node holds the lease")
