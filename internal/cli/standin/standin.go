// Package standin is the far side of a throw-away service: a platform that only
// records what it is sent, and secrets that only look right.
package standin

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/node/sandbox"
	"github.com/chatweir/chatweir/schemas"
)

// Platform records what a service sends. Its zero value is ready, and it is safe for concurrent use.
type Platform struct {
	mu    sync.Mutex
	parts map[string][]schemas.Part
	extra atomic.Int64
}

// Replace is a service's last option. It cuts the service off from the world, and sends it to p.
func (p *Platform) Replace(registry *roster.Registry) {
	sandbox.Disarm(sandbox.AsConfigured)(registry)
	for name, disarmed := range registry.Connectors {
		connector := disarmed
		connector.Open = func(account channel.Account) (channel.Adapter, error) {
			account.Options = withSecrets{account.Options, name}
			opened, err := disarmed.Open(account)
			if err != nil {
				return nil, err
			}
			sender := recorder{opened.(mute), p}
			if reads, ok := opened.(channel.Ingester); ok {
				return struct {
					recorder
					counter
				}{sender, counter{reads, p}}, nil
			}
			return sender, nil
		}
		if disarmed.Format != nil {
			connector.Format = func(account channel.Account) (channel.Ingester, error) {
				reads, err := disarmed.Format(account)
				return counter{reads, p}, err
			}
		}
		registry.Connectors[name] = connector
	}
}

// Take returns the parts that were sent of a delivery, and forgets them.
func (p *Platform) Take(deliveryID string) []schemas.Part {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.parts, deliveryID)
	return p.parts[deliveryID]
}

// ExtraEvents is how many more events than payloads there are, since a platform's payload can hold several.
// Each is counted before it can have an outcome.
func (p *Platform) ExtraEvents() int { return int(p.extra.Load()) }

// mute is an adapter of package sandbox.
type mute interface {
	channel.Adapter
	channel.Profiler
	channel.Editor
	channel.Deleter
	channel.Typer
	channel.Reconciler
}

type recorder struct {
	mute
	platform *Platform
}

func (r recorder) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	r.platform.mu.Lock()
	defer r.platform.mu.Unlock()
	if r.platform.parts == nil {
		r.platform.parts = map[string][]schemas.Part{}
	}
	r.platform.parts[part.DeliveryID] = append(r.platform.parts[part.DeliveryID], part)
	return r.mute.Send(ctx, part)
}

type counter struct {
	reads    channel.Ingester
	platform *Platform
}

func (c counter) Ingest(ctx context.Context, raw channel.Raw) ([]schemas.Event, error) {
	const maxPayloadEvents = 1000 // ingest quarantines a payload with more, as one
	events, err := c.reads.Ingest(ctx, raw)
	if err == nil && len(events) > 1 && len(events) <= maxPayloadEvents {
		c.platform.extra.Add(int64(len(events) - 1))
	}
	return events, err
}
