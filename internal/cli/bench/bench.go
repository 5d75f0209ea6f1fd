// Package bench measures a throw-away chatweir with every guarantee on. The
// service is a child process; the publisher, the agent and the connector are here.
package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/streams"
)

// Options is the workload.
type Options struct {
	// Binary is the chatweir to run. Its store goes in a new folder under Dir.
	Binary, Dir string
	// Config is more top-level YAML for the service, such as nats, partitions or retention.
	Config string

	// Events, unless 0, is how many to send in place of sending for Time.
	Time   time.Duration
	Events int
	// Batch is how many events one publish holds, and Window the most that await a reply.
	Batch, Window           int
	Conversations, Accounts int
	TextBytes               int
	// Stuck is how many events first queue up behind an agent that hangs.
	Stuck int
	// Backlog is how many deliveries first queue up behind a connector that is away.
	Backlog int
	// Failures is how many deliveries first fail, to be listed and replayed.
	Failures int
}

// Figure is one measurement.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

// Check returns what is wrong with the options.
func (o Options) Check() error {
	switch {
	case o.Batch < 1 || o.Window < o.Batch || o.Window > 1_000_000:
		return errors.New("want a batch of at least 1, and a window from the batch up to 1,000,000")
	case o.Accounts < 1 || o.Conversations < o.Accounts || o.Conversations > 10_000_000:
		return errors.New("want at least 1 account, and from as many conversations up to 10,000,000")
	case o.TextBytes < numberDigits || o.TextBytes > 200<<10:
		return fmt.Errorf("want a text of %d to %d bytes", numberDigits, 200<<10)
	case o.Events < 0 || o.Stuck < 0 || o.Backlog < 0 || o.Failures < 0 || (o.Events == 0 && o.Time <= 0):
		return errors.New("want a time or a number of events, and no negative count")
	}
	return nil
}

// Run measures, and reports each figure as it has it. It fails if a reply is missing, doubled or out of order.
func Run(ctx context.Context, options Options, report func(Figure)) (err error) {
	if err := options.Check(); err != nil {
		return err
	}
	service, err := newService(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.close(err != nil)) }()
	if err := service.start(ctx); err != nil {
		return err
	}
	d, err := newDriver(service.url, service.space, options)
	if err != nil {
		return err
	}
	defer d.conn.Close()

	b := &bench{Options: options, service: service, driver: d, report: report}
	for _, phase := range []func(context.Context) error{b.stuck, b.backlog, b.failures, b.throughput, b.idle} {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	b.resident("peak_memory", "VmHWM")
	return nil
}

type bench struct {
	Options
	service *service
	driver  *driver
	report  func(Figure)
}

// resident reports a line of the service's memory status, where the system has one.
func (b *bench) resident(name, field string) {
	if bytes, ok := b.service.memory(field); ok {
		b.report(Figure{name, float64(bytes) / (1 << 20), "MiB"})
	}
}

// throughput times the pipeline from empty to empty, so that no half-done work goes uncounted.
func (b *bench) throughput(ctx context.Context) error {
	if _, err := b.driver.feed(ctx, min(b.Window, b.Conversations), 0); err != nil { // warms up
		return err
	}
	cpu := b.service.cpu()
	first, began := b.driver.sent, time.Now()
	if b.Events == 0 {
		if _, err := b.driver.feed(ctx, 0, b.Time); err != nil {
			return err
		}
	}
	// A counted run reports each tenth, to show whether rate, disk and memory stay level.
	for tenth := 1; tenth <= 10 && b.Events > 0; tenth++ {
		rate, err := b.driver.feed(ctx, max(1, b.Events/10), 0)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("tenth_%d_", tenth)
		b.report(Figure{name + "rate", rate, "events/s"})
		b.report(Figure{name + "disk", float64(streams.FolderBytes(b.service.dir)) / (1 << 20), "MiB"})
		b.resident(name+"memory", "VmRSS")
	}
	events := float64(b.driver.sent - first)
	b.report(Figure{"rate", events / time.Since(began).Seconds(), "events/s"})
	if used := b.service.cpu() - cpu; used > 0 {
		b.report(Figure{"cpu_per_event", float64(used.Microseconds()) / events, "µs"})
	}
	return nil
}

// idle times lone events, from publish to send.
func (b *bench) idle(ctx context.Context) error {
	waits := make([]float64, 200)
	time.Sleep(500 * time.Millisecond)
	for i := range waits {
		time.Sleep(10 * time.Millisecond)
		rate, err := b.driver.feed(ctx, 1, 0)
		if err != nil {
			return err
		}
		waits[i] = 1000 / rate
	}
	slices.Sort(waits)
	b.report(Figure{"idle_p50", waits[len(waits)/2], "ms"})
	b.report(Figure{"idle_p99", waits[len(waits)*99/100-1], "ms"})
	return nil
}
