// Package telemetry turns committed records and partition status into
// Prometheus metrics and OpenTelemetry spans. Neither holds message text.
package telemetry

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// Metrics counts what one node's partitions commit.
//
// Every label has a bounded set of values: channels and agents come from the
// config, reasons from a fixed list. Accounts are no label, since "*" admits any number.
type Metrics struct {
	registry *prometheus.Registry
	roster   *roster.Live

	stages          [record.Stages]prometheus.Counter
	events          *prometheus.CounterVec
	tokens          *prometheus.CounterVec
	reach           *prometheus.CounterVec
	sessions        *prometheus.CounterVec
	deliveries      *prometheus.CounterVec
	eventSeconds    prometheus.Histogram
	deliverySeconds prometheus.Histogram

	mu       sync.Mutex
	counters map[labels]prometheus.Counter // spares the hot path the vectors' hashing
}

type labels struct{ channel, event, admission, reason string }

// other stands for any label value outside the known ones.
const other = "other"

// knownReasons are all that package schemas names. A connector may make up others.
var knownReasons = slices.Concat([]string{""}, schemas.EventReasons, schemas.DeliveryReasons)

// NewMetrics returns the metrics of a node. status gives that of the partitions which it runs.
func NewMetrics(live *roster.Live, status StatusFunc) *Metrics {
	seconds := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0025, 2, 18)})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		registry: prometheus.NewRegistry(), roster: live, counters: map[labels]prometheus.Counter{},
		events:          counter("chatweir_events_total", "Events that reached their outcome.", "channel", "event", "admission", "reason"),
		deliveries:      counter("chatweir_deliveries_total", "Deliveries that reached a status.", "channel", "status", "reason"),
		tokens:          counter("chatweir_tokens_total", "Tokens that agents reported to have read and written.", "agent", "direction"),
		reach:           counter("chatweir_reach_total", "What platforms reported of deliveries that they had taken.", "channel", "state"),
		sessions:        counter("chatweir_session_events_total", "Changes of a session's state, and of its questions.", "channel", "event"),
		eventSeconds:    seconds("chatweir_event_duration_seconds", "Time from an event's acceptance to its outcome, the agent's run included."),
		deliverySeconds: seconds("chatweir_delivery_duration_seconds", "Time from an event's acceptance, or a send request, to its reply's receipt."),
	}
	stages := counter("chatweir_stage_events_total", "Stage events.", "stage")
	for stage := range record.Stages {
		m.stages[stage] = stages.WithLabelValues(stage.String())
	}
	// A series that appears with its first count hides that count from rate().
	for channel := range live.Load().Config.Channels {
		m.events.WithLabelValues(channel, schemas.EventDone, string(schemas.Dispatch), "")
		m.events.WithLabelValues(channel, schemas.EventError, string(schemas.Dispatch), schemas.ReasonAgentError)
		m.deliveries.WithLabelValues(channel, string(schemas.Sent), "")
		m.reach.WithLabelValues(channel, string(schemas.ReachFailed))
		m.sessions.WithLabelValues(channel, schemas.EventNeedsHuman)
	}
	for agent := range live.Load().Config.Agents {
		m.countTokens(agent, schemas.Usage{})
	}
	m.registry.MustRegister(stages, m.events, m.deliveries, m.tokens, m.reach, m.sessions, m.eventSeconds, m.deliverySeconds, newGauges(live, status),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// Observe counts a record that makes a stage event.
func (m *Metrics) Observe(stage record.Stage, r *record.Record) {
	m.stages[stage].Inc()
	switch {
	case r.Kind == record.Update:
		m.sessions.WithLabelValues(strings.Clone(channelLabel(m.roster, r.Channel)), strings.Clone(r.Outcome)).Inc()
	case stage == record.Dispatch && !r.Run.IsZero():
		if run, err := r.Run.Get(); err == nil {
			m.countTokens(r.Agent, run.Usage)
		}
	case stage == record.Outbox && r.Outcome == schemas.EventReach: // its reason is the state
		m.reach.WithLabelValues(strings.Clone(channelLabel(m.roster, r.Channel)), strings.Clone(r.Reason)).Inc()
	case stage >= record.Finalize:
		m.countOutcome(stage, r)
	}
}

func (m *Metrics) countTokens(agent string, usage schemas.Usage) {
	if m.roster.Load().Config.Agents[agent] == nil {
		agent = other
	}
	agent = strings.Clone(agent)
	m.tokens.WithLabelValues(agent, "input").Add(float64(max(0, usage.InputTokens)))
	m.tokens.WithLabelValues(agent, "output").Add(float64(max(0, usage.OutputTokens)))
}

// countOutcome counts an event's outcome, or a delivery's new status.
func (m *Metrics) countOutcome(stage record.Stage, r *record.Record) {
	key := labels{channel: channelLabel(m.roster, r.Channel), event: r.Outcome, reason: r.Reason}
	if !slices.Contains(knownReasons, key.reason) {
		key.reason = other
	}
	took := float64(max(0, r.Passed[stage]-r.Accepted)) / 1e6
	if stage == record.Finalize {
		key.admission = string(r.Admission)
		m.eventSeconds.Observe(took)
	} else if r.Outcome == string(schemas.Sent) && r.Accepted > 0 {
		m.deliverySeconds.Observe(took)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	counter := m.counters[key]
	if counter == nil {
		key = labels{strings.Clone(key.channel), strings.Clone(key.event), strings.Clone(key.admission), strings.Clone(key.reason)}
		if stage == record.Finalize {
			counter = m.events.WithLabelValues(key.channel, key.event, key.admission, key.reason)
		} else {
			counter = m.deliveries.WithLabelValues(key.channel, key.event, key.reason)
		}
		m.counters[key] = counter
	}
	counter.Inc()
}

func channelLabel(live *roster.Live, channel string) string {
	if live.Load().Config.Channels[channel] == nil {
		return other
	}
	return channel
}
