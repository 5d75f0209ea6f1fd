package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/node/wiring"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/version"
	"github.com/chatweir/chatweir/recovery"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

// partition is one that this node runs.
type partition struct {
	*streams.Partition
	keeper    *recovery.Keeper
	receivers *receivers
	node      string
	since     time.Time
}

func (n *Node) units(store *commit.Store) []step.Unit {
	units := wiring.Units(&n.roster, store)
	if n.tracing != nil {
		n.tracing.Sample(&units[record.Ingest])
	}
	return units
}

// damageReports is how often in a row an outside server must show a damaged log before
// the service stops. A cluster's deposed leader can show an old end of it for some seconds.
const damageReports = 10

// stateFaults is how often in a row the working state may prove unusable before the service
// stops. Each try rebuilds it, so the disk is at fault, and another node should get the lease.
const stateFaults = 3

// own runs a partition for as long as this node holds its lease, starting it again after a fault.
func (n *Node) own(lease *streams.Lease) {
	defer n.starting.Add(-1)
	n.stateLocks[lease.Partition].Lock()
	defer n.stateLocks[lease.Partition].Unlock()
	log := n.log.With("partition", lease.Partition)
	defer func() { // the loss can also come during a start or a drain, or just after the fence has stopped the partition
		select {
		case <-lease.Lost:
			log.Warn("another node has taken the partition")
		default:
		}
	}()
	held, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-lease.Lost:
		case <-lease.Yield:
		case <-held.Done():
		}
		cancel()
	}()

	var faults faultCount
	pauses := web.NewBackoff(100*time.Millisecond, 2*time.Second)
	for rebuild := false; ; {
		began := time.Now()
		err := n.runPartition(held, lease, rebuild)
		rebuild = errors.Is(err, commit.ErrStateDamaged)
		if time.Since(began) > time.Minute {
			faults = faultCount{}
			pauses.Reset()
		}
		if fatal := faults.add(err, n.bus.Embedded()); fatal != nil {
			n.stop(fmt.Errorf("partition %d: %w", lease.Partition, fatal))
			n.stopping.Store(true)
			return
		}
		if held.Err() != nil {
			return
		}
		log.Warn("the partition stopped, and starts again from its logs", "error", err)
		pause := pauses.NextBackOff()
		for wait := true; wait; wait = !lease.Fresh() { // fencing on a stale lease would disturb the node that holds it
			if web.Sleep(held, pause) != nil {
				return
			}
		}
	}
}

// faultCount is how often a partition has lately stopped for a damaged log, and how often in a row for an unusable state.
type faultCount struct{ damagedLog, unusableState int }

// add counts why a partition stopped. It returns an error if starting it again can't help, so that the node must stop.
func (c *faultCount) add(err error, embedded bool) (fatal error) {
	if errors.Is(err, commit.ErrDamaged) {
		c.damagedLog++
	}
	if errors.Is(err, commit.ErrStateDamaged) {
		c.unusableState++
	} else {
		c.unusableState = 0
	}
	switch {
	case c.unusableState == stateFaults:
		return fmt.Errorf("%w; nothing accepted is lost: repair data_dir or its disk, then start chatweir again", err)
	case errors.Is(err, step.ErrLaterFormat), errors.Is(err, commit.ErrDiskFull):
		return err
	case c.damagedLog >= damageReports, c.damagedLog > 0 && embedded:
		return err
	}
	return nil
}

// runPartition is one ownership: fence, restore, run, and drain if it is handed over.
func (n *Node) runPartition(held context.Context, lease *streams.Lease, rebuild bool) error {
	cfg, log := n.config(), n.log.With("partition", lease.Partition)
	began := time.Now()
	logs, err := n.bus.Logs(held, lease.Partition)
	if err != nil {
		return err
	}
	defer logs.Close()
	stored := recovery.Stored(n.bus, logs, cfg.DataDir, log)
	stored.Cache = n.cache
	var writer commit.Writer
	rand.Read(writer[:])
	store, err := stored.Takeover(held, writer, rebuild)
	if err != nil {
		return err
	}
	defer store.Close()
	running, err := streams.Run(streams.Options{
		Logs: logs, Store: store, Writer: writer, Units: n.units(store), Leased: lease.Fresh, Observe: n.observe, Logger: log,
	})
	if err != nil {
		return err
	}
	defer running.Stop()

	p := &partition{Partition: running, node: n.name, since: time.Now().UTC(), receivers: n.newReceivers(running)}
	p.keeper = &recovery.Keeper{
		Stored: stored, Running: running, Budget: n.bus.Budgets.Disk / int64(cfg.Partitions),
		Files: n.files.Bucket(lease.Partition), Chats: n.chats, Retention: func() config.Retention { return n.config().Retention },
	}
	if n.bus.Embedded() {
		p.keeper.SoleWriterSince = n.started
	}
	running.Go(p.keeper.Run)
	disown, err := n.admin.Own(lease.Partition, p.call, lease.Fresh)
	if err != nil {
		return err
	}
	defer disown()
	defer n.adopt(p)()
	if !n.bus.Embedded() {
		log.Info("this node runs the partition", "took", time.Since(began).Round(time.Millisecond).String())
	}

	select {
	case <-running.Context().Done():
		return context.Cause(running.Context())
	case <-lease.Lost:
	case <-lease.Yield:
		log.Debug("draining the partition")
		limit := n.config().DrainTimeout
		if n.bus.Failed.Err() != nil { // only the sends under way may still get their outcomes stored
			limit = min(limit, 2*time.Second)
		}
		running.Drain(limit, n.longestSend())
	}
	<-held.Done()
	return nil
}

// longestSend returns the longest time-out that any account gives a send.
func (n *Node) longestSend() (longest time.Duration) {
	for _, account := range n.config().Entries("", "") {
		longest = max(longest, account.Delivery.Timeout)
	}
	return longest
}

// adopt counts a partition as running and starts its receivers, until the returned function is called.
func (n *Node) adopt(p *partition) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ownedMu.Lock()
	n.owned[p.Logs.Partition] = p
	n.ownedMu.Unlock()
	p.receivers.match(n.roster.Load())
	n.starting.Add(-1)
	n.checkUp()
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.starting.Add(1)
		n.ownedMu.Lock()
		delete(n.owned, p.Logs.Partition)
		n.ownedMu.Unlock()
		p.receivers.match(nil)
	}
}

// call answers the operator API for this partition.
func (p *partition) call(ctx context.Context, stage record.Stage, call step.Call) (page step.Page, err error) {
	switch {
	case (call.Op == ops.Send || call.Op == ops.Prepare) && p.keeper.IntakePaused(): // these don't come through the raw stream
		err = admin.ErrFull
	case stage != admin.Whole:
		page, err = p.Call(ctx, stage, call)
	case call.Op == ops.Status:
		var status *schemas.Status
		if status, err = p.status(ctx); err == nil {
			step.Add(&page, step.Number(uint64(status.Partition)), status)
		}
	default:
		ctx, done := p.While(ctx)
		defer done()
		err = p.Read(func() error { return p.maintain(ctx, call) })
	}
	if errors.Is(err, streams.ErrStopped) {
		err = admin.ErrNoAnswer
	}
	return page, err
}

func (p *partition) maintain(ctx context.Context, call step.Call) error {
	switch call.Op {
	case ops.Hold:
		return p.keeper.Hold(ctx, call.Job, call.After != "")
	case ops.Release:
		p.keeper.Release(call.Job)
		return nil
	case ops.Settle:
		return p.keeper.Settle(ctx)
	case ops.Scrub:
		return p.keeper.Scrub(ctx, call.Filter)
	}
	return step.UsageError(fmt.Sprintf("there is no op %q", call.Op))
}

func (p *partition) status(ctx context.Context) (*schemas.Status, error) {
	status, err := p.Status(ctx)
	if err != nil {
		return nil, err
	}
	p.receivers.report(status)
	status.Owner, status.Version, status.Since = p.node, version.String(), p.since
	return status, p.Read(func() error { status.Disk = p.keeper.Disk(ctx); return nil })
}

// forgetState removes what this node still has of a partition that another runs now. It may hold erased text.
func (n *Node) forgetState(partition int) error {
	if !n.stateLocks[partition].TryLock() {
		return nil
	}
	defer n.stateLocks[partition].Unlock()
	return os.RemoveAll(recovery.StateDir(n.config().DataDir, partition))
}
