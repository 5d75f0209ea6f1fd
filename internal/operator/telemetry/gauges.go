package telemetry

import (
	"context"
	"regexp"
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
	away, needsHuman, humanWait                    *prometheus.GaugeVec
	files, fileBudget, retention                   *prometheus.GaugeVec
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
	g.retention = gauge("shortened_retention_seconds", "How far back settled rows or files go, if lack of room makes that less than configured; otherwise 0.", "partition", "of")
	g.files = gauge("files", "Stored files.", "partition")
	g.fileBudget = gauge("files_budget_bytes", "A partition's share of limits.media.", "partition")
	g.away = gauge("away_seconds", "How long an agent, or the longest-absent account or hook of a channel, has been away.", "kind", "name", "cause")
	g.needsHuman = gauge("sessions_needing_human", "Sessions that wait for a person.")
	g.humanWait = gauge("human_wait_seconds", "How long the longest-waiting session has waited for a person.")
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
	g.needsHuman.WithLabelValues()
	g.humanWait.WithLabelValues()
	for channel := range cfg.Channels {
		g.oldest.WithLabelValues(channel)
	}
	ages := longestAges{}
	for _, status := range partitions {
		g.addStages(status, ages)
		g.addAccounts(status.Accounts, ages)
		g.addDisk(strconv.Itoa(status.Partition), status.Disk, ages)
	}
	for gauge, age := range ages {
		gauge.Set(age.Seconds())
	}
	for _, gauge := range g.all {
		gauge.Collect(metrics)
	}
}

// longestAges holds, for each series that several rows share, the greatest of their ages.
type longestAges map[prometheus.Gauge]time.Duration

// add counts the time since a moment, unless that is zero.
func (l longestAges) add(since time.Time, gauges *prometheus.GaugeVec, labels ...string) {
	if !since.IsZero() {
		gauge := gauges.WithLabelValues(labels...)
		l[gauge] = max(l[gauge], time.Since(since))
	}
}

// plainCode matches the codes that are fit to be a label. A connector may give any text as its code.
var plainCode = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

func (g *gauges) addAway(ages longestAges, kind, name string, away *schemas.Away) {
	if away == nil {
		return
	}
	cause := away.Code
	if !plainCode.MatchString(cause) {
		cause = other
	}
	ages.add(away.Since, g.away, kind, name, cause)
}

func (g *gauges) addStages(status *schemas.Status, ages longestAges) {
	g.failedEvents.WithLabelValues().Add(float64(status.FailedEvents))
	g.pairings.WithLabelValues().Add(float64(status.PendingPairings))
	g.needsHuman.WithLabelValues().Add(float64(status.NeedsHuman))
	ages.add(status.WaitingSince, g.humanWait)
	for _, stage := range status.Stages {
		g.lag.WithLabelValues(strconv.Itoa(status.Partition), stage.Stage).Set(float64(stage.Lag))
	}
	for _, agent := range status.Agents {
		g.runs.WithLabelValues(agent.Agent, "running").Add(float64(agent.Running))
		g.runs.WithLabelValues(agent.Agent, "waiting").Add(float64(agent.Waiting))
		if absent := g.agentAbsent.WithLabelValues(agent.Agent); agent.Absent {
			absent.Set(1)
		}
		g.addAway(ages, "agent", agent.Agent, agent.Away)
	}
}

func (g *gauges) addAccounts(accounts []schemas.AccountStatus, ages longestAges) {
	for _, account := range accounts {
		channel := channelLabel(g.roster, account.Channel)
		for state, count := range account.Deliveries {
			g.deliveries.WithLabelValues(channel, string(state)).Add(float64(count))
		}
		ages.add(account.Oldest, g.oldest, channel)
		for cause, is := range map[string]bool{"absent": account.Absent, "paused": account.Paused, "waiting": account.WaitingCode != "", "failing": account.ReceiveError != ""} {
			if stalled := g.accounts.WithLabelValues(channel, cause); is {
				stalled.Inc()
			}
		}
		g.addAway(ages, "account", channel, account.Away)
		for _, away := range account.HooksAway {
			g.addAway(ages, "hook", channel, away)
		}
	}
}

func (g *gauges) addDisk(partition string, disk schemas.DiskStatus, ages longestAges) {
	for part, bytes := range map[string]int64{"raw": disk.Raw, "logs": disk.Logs, "snapshots": disk.Snapshots, "state": disk.State, "files": disk.Media} {
		g.disk.WithLabelValues(partition, part).Set(float64(bytes))
	}
	g.budget.WithLabelValues(partition).Set(float64(disk.Budget))
	g.files.WithLabelValues(partition).Set(float64(disk.Files))
	g.fileBudget.WithLabelValues(partition).Set(float64(disk.MediaBudget))
	if paused := g.intakePaused.WithLabelValues(partition); disk.IntakePaused {
		paused.Set(1)
	}
	// Zero stands for as long as configured.
	for of, keptSince := range map[string]time.Time{"rows": disk.KeptSince, "files": disk.MediaKeptSince} {
		g.retention.WithLabelValues(partition, of)
		ages.add(keptSince, g.retention, partition, of)
	}
}
