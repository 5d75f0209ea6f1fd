package telemetry

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/schemas"
)

// StatusFunc returns the status of each partition that this node runs.
type StatusFunc func(context.Context) []*schemas.Status

// gauges reads the partitions' status on each scrape.
type gauges struct {
	roster *roster.Live
	status StatusFunc

	mu  sync.Mutex
	all []*prometheus.GaugeVec

	partitions, owned, lag, failedEvents, pairings *prometheus.GaugeVec
	runs, agentAbsent                              *prometheus.GaugeVec
	deliveries, oldest, accounts                   *prometheus.GaugeVec
	disk, budget, intakePaused                     *prometheus.GaugeVec
}

func newGauges(live *roster.Live, status StatusFunc) *gauges {
	g := &gauges{roster: live, status: status}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		g.all = append(g.all, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "chatweir_" + name, Help: help}, labels))
		return g.all[len(g.all)-1]
	}
	g.partitions = gauge("partitions", "Partitions in the store.")
	g.owned = gauge("partitions_owned", "Partitions that this node runs.")
	g.lag = gauge("stage_lag", "Messages of the log before a stage that it has not read.", "partition", "stage")
	g.failedEvents = gauge("failed_events", "Quarantined events and failed runs that wait for an operator.")
	g.pairings = gauge("pending_pairings", "Pairing requests that wait for an operator.")
	g.runs = gauge("agent_runs", "Runs that are running or waiting.", "agent", "state")
	g.agentAbsent = gauge("agent_absent", "1 while work waits because an agent doesn't answer.", "agent")
	g.deliveries = gauge("outbox_deliveries", "Deliveries that are under way or need a person.", "channel", "status")
	g.oldest = gauge("outbox_oldest_seconds", "How long the longest-waiting delivery has been due.", "channel")
	g.accounts = gauge("outbox_stalled_accounts", "Accounts that don't send: absent, paused, or waiting as with a revoked token.", "channel", "cause")
	g.disk = gauge("disk_bytes", "What a partition stores.", "partition", "part")
	g.budget = gauge("disk_budget_bytes", "A partition's share of limits.disk. Intake pauses at half of it.", "partition")
	g.intakePaused = gauge("intake_paused", "1 while ingest waits for disk.", "partition")
	return g
}

func (g *gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, gauge := range g.all {
		gauge.Describe(descriptions)
	}
}

func (g *gauges) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	partitions, cfg := g.status(ctx), g.roster.Load().Config

	g.mu.Lock()
	defer g.mu.Unlock()
	for _, gauge := range g.all {
		gauge.Reset()
	}
	g.partitions.WithLabelValues().Set(float64(cfg.Partitions))
	g.owned.WithLabelValues().Set(float64(len(partitions)))
	oldest := map[string]time.Duration{}
	for channel := range cfg.Channels {
		oldest[channel] = 0
	}
	for _, status := range partitions {
		g.add(status, oldest)
	}
	for channel, age := range oldest {
		g.oldest.WithLabelValues(channel).Set(age.Seconds())
	}
	for _, gauge := range g.all {
		gauge.Collect(metrics)
	}
}

func (g *gauges) add(status *schemas.Status, oldest map[string]time.Duration) {
	partition := strconv.Itoa(status.Partition)
	g.failedEvents.WithLabelValues().Add(float64(status.FailedEvents))
	g.pairings.WithLabelValues().Add(float64(status.PendingPairings))
	for _, stage := range status.Stages {
		g.lag.WithLabelValues(partition, stage.Stage).Set(float64(stage.Lag))
	}
	for _, agent := range status.Agents {
		g.runs.WithLabelValues(agent.Agent, "running").Add(float64(agent.Running))
		g.runs.WithLabelValues(agent.Agent, "waiting").Add(float64(agent.Waiting))
		if absent := g.agentAbsent.WithLabelValues(agent.Agent); agent.Absent {
			absent.Set(1)
		}
	}
	for _, account := range status.Accounts {
		channel := channelLabel(g.roster, account.Channel)
		for state, count := range account.Deliveries {
			g.deliveries.WithLabelValues(channel, string(state)).Add(float64(count))
		}
		if !account.Oldest.IsZero() {
			oldest[channel] = max(oldest[channel], time.Since(account.Oldest))
		}
		for cause, is := range map[string]bool{"absent": account.Absent, "paused": account.Paused, "waiting": account.WaitingCode != "", "failing": account.ReceiveError != ""} {
			if stalled := g.accounts.WithLabelValues(channel, cause); is {
				stalled.Inc()
			}
		}
	}
	disk := status.Disk
	for part, bytes := range map[string]int64{"raw": disk.Raw, "logs": disk.Logs, "snapshots": disk.Snapshots, "state": disk.State} {
		g.disk.WithLabelValues(partition, part).Set(float64(bytes))
	}
	g.budget.WithLabelValues(partition).Set(float64(disk.Budget))
	if paused := g.intakePaused.WithLabelValues(partition); disk.IntakePaused {
		paused.Set(1)
	}
}
