package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

// stuck queues events behind an agent that takes its runs and never answers.
func (b *bench) stuck(ctx context.Context) error {
	if b.Stuck == 0 {
		return nil
	}
	err := b.fill(ctx, stuckChannel, b.Stuck)
	b.resident("stuck_peak_memory", "VmHWM")
	return err
}

// backlog queues deliveries behind a connector that is away, then kills the service and times its start.
func (b *bench) backlog(ctx context.Context) error {
	if b.Backlog == 0 {
		return nil
	}
	began := time.Now()
	if err := b.fill(ctx, absentChannel, b.Backlog); err != nil {
		return err
	}
	b.report(Figure{"backlog_fill", float64(b.Backlog) / time.Since(began).Seconds(), "events/s"})
	b.resident("backlog_peak_memory", "VmHWM")
	b.service.kill()
	began = time.Now()
	if err := b.service.start(ctx); err != nil {
		return err
	}
	b.report(Figure{"backlog_restart", time.Since(began).Seconds(), "s"})
	return b.until(ctx, func() bool { return b.driver.conn.IsConnected() && b.driver.conn.Flush() == nil })
}

// failures makes deliveries fail, then times listing and replaying them.
func (b *bench) failures(ctx context.Context) error {
	if b.Failures == 0 {
		return nil
	}
	if err := b.fill(ctx, failingChannel, b.Failures); err != nil {
		return err
	}
	if err := b.until(ctx, func() bool { return b.count(ctx, failingChannel)[schemas.Failed] == b.Failures }); err != nil {
		return err
	}
	request := schemas.OpRequest{Filter: schemas.Filter{Status: []string{string(schemas.Failed)}}}
	for _, op := range []string{ops.OutboxList, ops.OutboxReplay} {
		began, rows := time.Now(), 0
		if op == ops.OutboxReplay {
			b.driver.recovered.Store(true)
			request.Job, request.Rate = uuid.Must(uuid.NewV7()).String(), 1e9
		}
		for _, err := range admin.Rows[struct{}](ctx, b.api(), op, request) {
			if rows++; err != nil {
				return err
			}
		}
		if rows != b.Failures {
			return fmt.Errorf("%s gave %d rows for %d failures", op, rows, b.Failures)
		}
		if err := b.until(ctx, func() bool { return request.Job == "" || b.driver.resent.Load() >= int64(b.Failures) }); err != nil {
			return err
		}
		b.report(Figure{"failures_" + op[len("outbox."):], time.Since(began).Seconds(), "s"})
	}
	return nil
}

func (b *bench) api() admin.Client { return admin.Client{Conn: b.driver.conn, Space: b.driver.space} }

// count returns a channel's deliveries by status, or none if the service doesn't say. The stuck channel's runs count as queued.
func (b *bench) count(ctx context.Context, channel string) map[schemas.DeliveryStatus]int {
	counts := map[schemas.DeliveryStatus]int{}
	partitions, _ := admin.All[schemas.Status](ctx, b.api(), ops.Status, schemas.OpRequest{})
	for _, partition := range partitions {
		for _, agent := range partition.Agents {
			if agent.Agent == channel {
				counts[schemas.Queued] += agent.Running + agent.Waiting
			}
		}
		for _, account := range partition.Accounts {
			for status, n := range account.Deliveries {
				if account.Channel == channel {
					counts[status] += n
				}
			}
		}
	}
	return counts
}

// fill publishes events on a channel whose replies don't come back, and waits until all are queued.
func (b *bench) fill(ctx context.Context, channel string, events int) error {
	const ahead = 20_000
	arrived := 0
	catchUp := func(to int) error {
		return b.until(ctx, func() bool {
			if arrived < to {
				arrived = 0
				for _, n := range b.count(ctx, channel) {
					arrived += n
				}
			}
			return arrived >= to
		})
	}
	for sent := 0; sent < events; {
		account, data, held := b.driver.message(sent, min(1000, events-sent))
		if _, err := b.driver.js.Publish(ctx, b.driver.space.Raw(channel, account), data); err != nil {
			return err
		}
		sent += held
		if err := catchUp(sent - ahead); err != nil {
			return err
		}
	}
	return catchUp(events)
}

func (b *bench) until(ctx context.Context, cond func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*patience)
	defer cancel()
	for !cond() {
		if err := web.Sleep(ctx, 50*time.Millisecond); err != nil {
			return fmt.Errorf("wait for the service: %w", err)
		}
	}
	return nil
}
