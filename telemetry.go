package chatweir

import (
	"context"
	"maps"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/operator/telemetry"
	"github.com/chatweir/chatweir/schemas"
)

// startTelemetry sets up the metrics and, if configured, the traces.
func (s *Service) startTelemetry(ctx context.Context) (stop func(), err error) {
	s.metrics = telemetry.NewMetrics(&s.roster, s.localStatus)
	settings := s.config().Tracing
	if settings.Endpoint == "" {
		return func() {}, nil
	}
	if s.tracing, err = telemetry.NewTracing(ctx, settings, s.node, s.log); err != nil {
		return nil, err
	}
	return s.tracing.Close, nil
}

func (s *Service) observe(stage record.Stage, r *record.Record) {
	if s.metrics.Observe(stage, r); s.tracing != nil {
		s.tracing.Observe(stage, r)
	}
}

// localStatus returns the status of the partitions that this node runs.
func (s *Service) localStatus(ctx context.Context) (all []*schemas.Status) {
	s.mu.Lock()
	owned := slices.Collect(maps.Values(s.owned))
	s.mu.Unlock()
	for _, p := range owned {
		if status, err := p.status(ctx); err == nil { // one that has just stopped is no longer this node's
			all = append(all, status)
		}
	}
	return all
}
