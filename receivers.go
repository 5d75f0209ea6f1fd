package chatweir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/admin"
	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/names"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/internal/record"
	"github.com/chatweir/chatweir/internal/roster"
	"github.com/chatweir/chatweir/internal/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

// receivers runs the pollers and sockets of one partition's accounts.
type receivers struct {
	partition *streams.Partition
	client    *Client
	log       *slog.Logger
	running   map[roster.Address]*receiver
}

type receiver struct {
	account *roster.Account
	cancel  context.CancelFunc
	done    chan struct{}
}

func (s *Service) newReceivers(partition *streams.Partition) *receivers {
	return &receivers{partition: partition, client: s.Client(), log: s.log, running: map[roster.Address]*receiver{}}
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
			r.receive(ctx, adapter, inbox{r, address})
		}()
	}
}

func (r *receivers) receive(ctx context.Context, adapter channel.Receiver, in inbox) {
	const firstPause, lastPause = 250 * time.Millisecond, time.Minute
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		began := time.Now()
		err := step.Guard(func() error { return adapter.Receive(ctx, in) })
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastPause {
			pause = firstPause
		}
		if caught, ok := errors.AsType[*step.PanicError](err); ok {
			err = fmt.Errorf("panic:\n%s", caught.Stack)
		}
		r.log.Warn("a connector stopped receiving, and starts again", "channel", in.Channel, "account", in.Account, "in", pause, "error", err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// inbox is one account's [channel.Inbox]. Its checkpoint is ingest's state, so it is fenced, and moves with the partition.
type inbox struct {
	*receivers
	roster.Address
}

func (in inbox) Accept(ctx context.Context, checkpoint []byte, events ...channel.Raw) error {
	for _, raw := range events {
		header := nats.Header{names.MetaHeader: {string(codec.Marshal(&raw.Meta))}}
		err := in.client.publish(ctx, in.Channel, in.Account, raw.Data, header)
		if errors.Is(err, nats.ErrMaxPayload) {
			// Refusing it would stop the receiver here for good. Its start is past the limit of an event too, so it is quarantined.
			err = in.client.publish(ctx, in.Channel, in.Account, raw.Data[:min(len(raw.Data), schemas.MaxEventBytes+1)], header)
		}
		if err != nil {
			return err
		}
	}
	if checkpoint == nil {
		return nil
	}
	_, err := in.call(ctx, ops.SetCheckpoint, codec.Marshal(&ops.Checkpoint{Data: checkpoint}))
	return err
}

func (in inbox) Checkpoint(ctx context.Context) ([]byte, error) {
	page, err := in.call(ctx, ops.GetCheckpoint, nil)
	if err != nil || len(page.Rows) == 0 {
		return nil, err
	}
	checkpoint, err := admin.OnlyRow[ops.Checkpoint](page, nil)
	if err != nil {
		return nil, err
	}
	return checkpoint.Data, nil
}

func (in inbox) call(ctx context.Context, op string, body []byte) (step.Page, error) {
	call := step.Call{Op: op, Body: body}
	call.Channel, call.Account = in.Channel, in.Account
	return in.partition.Call(ctx, record.Ingest, call)
}
