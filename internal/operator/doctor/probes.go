package doctor

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

// probeTime bounds all the calls of one probe together.
const probeTime = 6 * time.Second

// Sync finds out whether NATS syncs each write, without which an acknowledgement doesn't survive a power loss.
func Sync(ctx context.Context, settings config.NATS) []schemas.Finding {
	const fix = "Set `jetstream { sync_interval: always }` on every NATS server."
	var f findings
	if settings.URL == "" {
		f.add("sync", OK, "", "The embedded server syncs every write.")
		return f
	}
	if len(settings.Monitor) == 0 {
		f.add("sync", Unverified, fix+" To have it checked, list their monitoring URLs in nats.monitor.", "nats.sync is assumed: NATS doesn't tell its clients whether it syncs every write.")
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	for i, server := range streams.AskMonitors(ctx, settings.Monitor) {
		switch {
		case server.Err != nil:
			f.add("sync", Unverified, "Check nats.monitor.", "Monitoring URL %d gave no answer: %v", i+1, server.Err)
		case server.Unsafe:
			f.add("sync", Error, fix, "The server %s acknowledges writes that are not on disk.", server.Name)
		default:
			f.add("sync", OK, "", "The server %s syncs every write.", server.Name)
		}
	}
	if listed := len(settings.Monitor); listed > 0 && listed < settings.Replicas {
		f.add("sync", Unverified, "List every server in nats.monitor.", "nats.monitor lists %d of at least %d servers.", listed, settings.Replicas)
	}
	return f
}

// Credentials tries those of every account and agent that can be checked.
func Credentials(ctx context.Context, r *roster.Roster) []schemas.Finding {
	checkers := map[string]channel.Checker{}
	for _, account := range r.Named() {
		if checker, ok := account.Adapter.(channel.Checker); ok {
			checkers["channels."+account.Channel+"."+account.Name] = checker
		}
	}
	for name := range r.Config.Agents {
		if checker, ok := r.Agent(name).Runner.(channel.Checker); ok {
			checkers["agents."+name] = checker
		}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(16)
	results := make([]findings, len(checkers))
	for i, key := range slices.Sorted(maps.Keys(checkers)) {
		group.Go(func() error {
			switch err := guard.Call(func() error { return checkers[key].Check(ctx) }); {
			case err == nil:
				results[i].add("credentials", OK, "", "Those of %s work.", key)
			case ctx.Err() != nil:
				results[i].add("credentials", Unverified, "Check its address and the network.", "%s gave no answer in time.", key)
			default:
				results[i].add("credentials", Error, "Check the address and the credentials of "+key+". After a change, a running service needs `chatweir reload`.", "%s: %v", key, err)
			}
			return nil
		})
	}
	_ = group.Wait() // the findings hold the errors
	return slices.Concat(results...)
}
