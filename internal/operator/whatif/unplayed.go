package whatif

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Each of these ends a sentence on why a change is not played.
const (
	dependsOnRuns = "the effect depends on what agents answer, and when"
	needsAgents   = "no agent was called; `chatweir whatif --agents` does that"
	needsPlatform = "events are played as the connector read them then, no hook is called, and nothing is sent"
	notPolicy     = "of the keys outside accounts and agents, only routing and retention.dedupe are"
)

const (
	// settingsPerCall keeps a call far below the size of a NATS message.
	settingsPerCall = 100
	// mostNames is how many keys or tools one caveat names.
	mostNames = 8
)

// noteUnplayedChanges adds caveats for the keys that differ from the service's, and whose effect the outcomes can't show.
func (r *report) noteUnplayedChanges(ctx context.Context, from reader) error {
	paths := map[string][]string{}
	for some := range slices.Chunk(r.settings(), settingsPerCall) {
		changed, err := one[[]journal.ChangedKey](ctx, from, record.Ingest, step.Call{Op: journal.OpChangedKeys, Body: codec.Marshal(&some)})
		if err != nil {
			return err
		}
		for _, key := range *changed {
			if why := whyNotPlayed(&key); why != needsAgents || r.Sampler == nil || r.Sampler.Size == 0 {
				paths[why] = append(paths[why], key.Path())
			}
		}
	}
	for _, why := range []string{needsPlatform, needsAgents, dependsOnRuns, notPolicy} {
		if len(paths[why]) > 0 {
			r.caveat("The change to %s is not played: %s.", nameSome(paths[why]), why)
		}
	}
	return nil
}

// describe puts digests in the place of values, and none for a value with a stand-in.
func (r *report) describe(channel, name string) journal.Settings {
	digests := map[string]string{}
	for key, value := range journal.UnplayedValues(r.Config, channel, name) {
		digests[key] = ""
		if !slices.ContainsFunc(r.StandIns, func(standIn string) bool { return strings.Contains(value, standIn) }) {
			digests[key] = journal.Digest(value)
		}
	}
	return journal.Settings{Channel: channel, Name: name, Digests: digests, Partial: r.OnlyPolicy}
}

// settings describes the config's global keys, its agents, and those of its accounts that the filter selects.
func (r *report) settings() []journal.Settings {
	all := []journal.Settings{r.describe("", "")}
	for _, name := range slices.Sorted(maps.Keys(r.Config.Agents)) {
		all = append(all, r.describe("", name))
	}
	for _, e := range r.Config.Entries(r.Filter.Channel, "") {
		if r.Filter.Account == "" || e.Name == r.Filter.Account || e.Name == config.AnyAccount {
			all = append(all, r.describe(e.Channel, e.Name))
		}
	}
	return all
}

func whyNotPlayed(changed *journal.ChangedKey) string {
	top, _, _ := strings.Cut(changed.Key, ".")
	switch {
	case changed.Name == "":
		return notPolicy
	case changed.Channel == "" && slices.Contains([]string{"busy", "retry_for", "attempts", "concurrency", "fallback", "heartbeat"}, top):
		return dependsOnRuns
	case changed.Channel == "", top == "context_visibility", changed.Key == "groups.history":
		return needsAgents
	case slices.Contains([]string{"sender_budget", "error_reply", "delay_reply", "limit_reply"}, top):
		return dependsOnRuns
	}
	return needsPlatform
}

// nameSome lists the first names, and counts the rest.
func nameSome(names []string) string {
	if len(names) > mostNames+1 {
		names = append(names[:mostNames], fmt.Sprint(len(names)-mostNames, " more"))
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
