package whatif

import (
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// OpChangedGlobalKeys is [journal.OpChangedKeys] for the keys that belong to no account and no agent:
// one [journal.Settings] in, one list of keys out.
const OpChangedGlobalKeys = "whatif.changed_global_keys"

// playedGlobalKeys, with all under them, need no caveat. Their effect is played, or is only on the recording.
var playedGlobalKeys = []string{"default_agent", "bindings", "session.scope", "session.identity_links", "retention.dedupe", "retention.raw"}

func unplayedGlobalValues(cfg *config.Config) map[string]string {
	values := cfg.WrittenGlobally()
	maps.DeleteFunc(values, func(key, _ string) bool {
		return slices.ContainsFunc(playedGlobalKeys, func(played string) bool { return strings.HasPrefix(key+".", played+".") })
	})
	return values
}

// ChangedGlobalKeys answers [OpChangedGlobalKeys] for a service with this config.
func ChangedGlobalKeys(cfg *config.Config, call step.Call) (step.Page, error) {
	other, err := step.Body[journal.Settings](call)
	if err != nil {
		return step.Page{}, err
	}
	own, changed := unplayedGlobalValues(cfg), []string{}
	for key, digest := range other.Digests {
		if value, has := own[key]; !has || (digest != "" && digest != journal.Digest(value)) {
			changed = append(changed, key)
		}
		delete(own, key)
	}
	if !other.Partial {
		changed = slices.AppendSeq(changed, maps.Keys(own))
	}
	slices.Sort(changed)
	return step.One(&changed), nil
}
