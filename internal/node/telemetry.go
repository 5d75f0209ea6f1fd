package node

import (
	"context"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/operator/telemetry"
	"github.com/chatweir/chatweir/schemas"
)

// startTelemetry sets up the metrics and, if configured, the traces.
func (n *Node) startTelemetry(ctx context.Context) (stop func(), err error) {
	n.metrics = telemetry.NewMetrics(&n.roster, n.localStatus)
	settings := n.config().Tracing
	if settings.Endpoint == "" {
		return func() {}, nil
	}
	if n.tracing, err = telemetry.NewTracing(ctx, settings, n.name, n.log); err != nil {
		return nil, err
	}
	return n.tracing.Close, nil
}

func (n *Node) observe(stage record.Stage, r *record.Record) {
	n.metrics.Observe(stage, r)
	if n.tracing != nil {
		n.tracing.Observe(stage, r)
	}
}

// localStatus returns the status of the partitions that this node runs.
func (n *Node) localStatus(ctx context.Context) (all []*schemas.Status) {
	for _, p := range n.ownedPartitions() {
		if status, err := p.status(ctx); err == nil { // one that has just stopped is no longer this node's
			all = append(all, status)
		}
	}
	return all
}
