// Package standin is the far side of a throw-away service: a platform that only
// records what it is sent, and secrets that only look right.
package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/node/sandbox"
	"github.com/chatweir/chatweir/schemas"
)

// Platform records what a service sends. Its zero value is ready, and it is safe for concurrent use.
type Platform struct {
	// Live names a connector that is left as it is, because its platform is chatweir's own.
	Live string

	mu    sync.Mutex
	parts map[string][]schemas.Part
	// sent lists the deliveries that parts has, oldest first.
	sent []string
	// askers holds the requests that were answered with a question, oldest first.
	askers []Asker
	extra  atomic.Int64
	// ingested is true once a connector has read an event, so that the account in use has a format of its own.
	ingested atomic.Bool
}

// Replace is a service's last option. It cuts the service off from the world, and sends it to p.
func (p *Platform) Replace(registry *roster.Registry) {
	live, hasLive := registry.Connectors[p.Live]
	for name, connector := range registry.Connectors {
		open := connector.Open
		connector.Open = func(account channel.Account) (channel.Adapter, error) {
			account.Options = withSecrets{account.Options, connector.Starter.Samples}
			return open(account)
		}
		registry.Connectors[name] = connector
	}
	counting := func(reads channel.Ingester) channel.Ingester { return counter{reads, p} }
	sandbox.World{Agent: echoAgent{p}, Sent: p.record, Read: counting}.Replace(registry)
	if hasLive {
		registry.Connectors[p.Live] = live
	}
}

// Parts returns the parts that were sent of a delivery.
func (p *Platform) Parts(deliveryID string) []schemas.Part {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.parts[deliveryID]
}

// Sent returns the deliveries that have parts, oldest first.
func (p *Platform) Sent() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.sent)
}

// ExtraEvents is how many more events than payloads there are, since a platform's payload can hold several.
// Each is counted before it can have an outcome.
func (p *Platform) ExtraEvents() int { return int(p.extra.Load()) }

func (p *Platform) record(part schemas.Part) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.parts == nil {
		p.parts = map[string][]schemas.Part{}
	}
	if p.parts[part.DeliveryID] == nil {
		p.sent = append(p.sent, part.DeliveryID)
	}
	p.parts[part.DeliveryID] = append(p.parts[part.DeliveryID], part)
}

// counter reads raw events as a connector does, and counts them.
type counter struct {
	reads    channel.Ingester
	platform *Platform
}

func (c counter) Ingest(ctx context.Context, raw channel.Raw) ([]schemas.Event, error) {
	c.platform.ingested.Store(true)
	if native, isClick := bytes.CutPrefix(raw.Data, []byte(clickPrefix)); isClick {
		events := make([]schemas.Event, 1)
		return events, json.Unmarshal(bytes.TrimSuffix(native, []byte("}")), &events[0])
	}
	const maxPayloadEvents = 1000 // ingest quarantines a payload with more, as one
	events, err := c.reads.Ingest(ctx, raw)
	if err == nil && len(events) > 1 && len(events) <= maxPayloadEvents {
		c.platform.extra.Add(int64(len(events) - 1))
	}
	return events, err
}
