package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/node/client"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/names"
)

// receivers runs the pollers and sockets of one partition's accounts.
type receivers struct {
	partition *streams.Partition
	client    *client.Client
	log       *slog.Logger
	running   map[roster.Address]*receiver

	mu     sync.Mutex
	faults map[roster.Address]receiveFault
}

// receiveFault is why a receiver last stopped, and until when that is reported.
type receiveFault struct {
	cause string
	until time.Time
}

const (
	// provenAfter is how long a receiver must run again before its fault counts as over.
	provenAfter   = 10 * time.Second
	maxFaultBytes = 300
)

type receiver struct {
	account *roster.Account
	cancel  context.CancelFunc
	done    chan struct{}
}

func (n *Node) newReceivers(partition *streams.Partition) *receivers {
	return &receivers{partition: partition, client: n.Client(), log: n.log, running: map[roster.Address]*receiver{}, faults: map[roster.Address]receiveFault{}}
}

// match stops the receivers that want doesn't have, all if it is nil, and starts those that it adds.
func (r *receivers) match(want *roster.Roster) {
	// Only named accounts receive. One that leaves the config stops, even if "*" still stands for it.
	wanted := map[roster.Address]*roster.Account{}
	if want != nil {
		for _, account := range want.Named() {
			if names.Partition(account.Channel, account.Name, want.Config.Partitions) == r.partition.Logs.Partition {
				wanted[roster.Address{Channel: account.Channel, Account: account.Name}] = account
			}
		}
	}
	var stopped []*receiver
	for address, running := range r.running {
		if !running.account.SameAdapter(wanted[address]) {
			running.cancel()
			stopped = append(stopped, running)
			delete(r.running, address)
		}
	}
	patience, cancel := context.WithTimeout(context.Background(), 5*time.Second) // an adapter may ignore its context
	defer cancel()
	for _, old := range stopped {
		select {
		case <-old.done:
		case <-patience.Done():
		}
	}
	for address, account := range wanted {
		adapter, ok := account.Adapter.(channel.Receiver)
		if !ok || r.running[address] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(r.partition.Context())
		running := &receiver{account, cancel, make(chan struct{})}
		r.running[address] = running
		go func() {
			defer close(running.done)
			defer r.setFault(address, receiveFault{})
			r.receive(ctx, adapter, inbox{r, address})
		}()
	}
}

func (r *receivers) receive(ctx context.Context, adapter channel.Receiver, in inbox) {
	const firstPause, lastPause = 250 * time.Millisecond, time.Minute
	pauses := web.NewBackoff(firstPause, lastPause)
	for {
		began := time.Now()
		err := guard.Call(func() error { return adapter.Receive(ctx, in) })
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastPause {
			pauses.Reset()
		}
		pause := pauses.NextBackOff().Round(time.Millisecond)
		fault := receiveFault{fit.Text(fmt.Sprint(cmp.Or(err, errStoppedReceiving)), maxFaultBytes), time.Now().Add(pause + provenAfter)}
		if caught, ok := errors.AsType[*guard.PanicError](err); ok {
			fault.cause, err = "it panicked", fmt.Errorf("panic:\n%s", caught.Stack)
		}
		r.setFault(in.Address, fault)
		r.log.Warn("a connector stopped receiving, and starts again", "channel", in.Channel, "account", in.Account, "in", pause, "error", err)
		// The outbox tests the platform before it sends there again. If this call fails, the first sends find out.
		_, _ = in.call(ctx, record.Outbox, ops.Suspect, nil)
		if web.Sleep(ctx, pause) != nil {
			return
		}
	}
}

var errStoppedReceiving = errors.New("it stopped with no error")

func (r *receivers) setFault(address roster.Address, fault receiveFault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[address] = fault
}

// report adds the receivers' faults to a status.
func (r *receivers) report(status *schemas.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for address, fault := range r.faults {
		if time.Now().After(fault.until) {
			delete(r.faults, address)
			continue
		}
		i := slices.IndexFunc(status.Accounts, func(a schemas.AccountStatus) bool {
			return a.Channel == address.Channel && a.Account == address.Account
		})
		if i < 0 {
			i = len(status.Accounts)
			status.Accounts = append(status.Accounts, schemas.AccountStatus{Channel: address.Channel, Account: address.Account, Deliveries: map[schemas.DeliveryStatus]int{}})
		}
		status.Accounts[i].ReceiveError = fault.cause
	}
}

// inbox is one account's [channel.Inbox]. Its checkpoint is ingest's state, so it is fenced, and moves with the partition.
type inbox struct {
	*receivers
	roster.Address
}

func (in inbox) Accept(ctx context.Context, checkpoint []byte, events ...channel.Raw) error {
	if err := in.client.Accept(ctx, in.Channel, in.Account, events...); err != nil {
		return err
	}
	if checkpoint == nil {
		return nil
	}
	_, err := in.call(ctx, record.Ingest, ops.SetCheckpoint, codec.Marshal(&ops.Checkpoint{Data: checkpoint}))
	return err
}

func (in inbox) Checkpoint(ctx context.Context) ([]byte, error) {
	page, err := in.call(ctx, record.Ingest, ops.GetCheckpoint, nil)
	if err != nil || len(page.Rows) == 0 {
		return nil, err
	}
	checkpoint, err := step.Parse[ops.Checkpoint](page.Rows[0].Value)
	if err != nil {
		return nil, err
	}
	return checkpoint.Data, nil
}

func (in inbox) call(ctx context.Context, stage record.Stage, op string, body []byte) (step.Page, error) {
	call := step.Call{Op: op, Body: body}
	call.Channel, call.Account = in.Channel, in.Account
	return in.partition.Call(ctx, stage, call)
}
