package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Settings describes an account or an agent of another config, for the service to compare with its own.
// Values may be secrets, so only digests go to the service, and only the names of keys come back.
type Settings struct {
	// Name is that of an account of Channel, or with no Channel that of an agent. With neither, these are the global keys.
	Channel string `json:"channel,omitempty"`
	Name    string `json:"name"`
	// Digests are by key. An empty one stands for a value that is not known, and is not compared.
	Digests map[string]string `json:"digests"`
	// Partial is true if a key that Digests lacks is meant to stay as it is.
	Partial bool `json:"partial,omitempty"`
}

// ChangedKey is a key that differs from the service's.
type ChangedKey struct {
	Channel string `json:"channel,omitempty"`
	Name    string `json:"name"`
	Key     string `json:"key"`
}

// Path returns the key's full name in a config.
func (c *ChangedKey) Path() string {
	switch {
	case c.Name == "":
		return c.Key
	case c.Channel == "":
		return "agents." + c.Name + "." + c.Key
	}
	return "channels." + c.Channel + "." + c.Name + "." + c.Key
}

// playedKeys are the keys of an account, with all under them, whose effect shows in the outcomes that are played.
var playedKeys = []string{
	"dm", "groups.policy", "groups.allow", "groups.allow_from", "groups.require_mention", "groups.overrides", "commands.allow_from",
	"allow_bots", "sender_rate", "observe_only", "trust_routes", "debounce", "max_age", "edits", "run_on",
}

// playedGlobalKeys, with all under them, have an effect that is played, or that is only on the recording.
var playedGlobalKeys = []string{"default_agent", "bindings", "session.scope", "session.identity_links", "retention.dedupe", "retention.raw"}

// without removes the values at and under some keys.
func without(values map[string]string, parents ...string) map[string]string {
	maps.DeleteFunc(values, func(key, _ string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasPrefix(key+".", parent+".") })
	})
	return values
}

// UnplayedValues returns, by their keys, the values whose effect playing does not show. channel and name
// are those of [Settings]. It returns nil if the config has no such account or agent.
func UnplayedValues(cfg *config.Config, channel, name string) map[string]string {
	if name == "" {
		return without(cfg.WrittenGlobally(), playedGlobalKeys...)
	}
	// The keys that are set below count by their effect, since the console's policy spells out their defaults.
	if agent := cfg.Agents[name]; channel == "" && agent != nil {
		values := config.Written(agent.Options)
		values["busy"] = string(agent.Busy)
		return values
	}
	account := cfg.Account(channel, name)
	if account == nil {
		return nil
	}
	values := without(without(config.Written(account.Options), playedKeys...), "sender_budget")
	values["connector"], values["format"], values["sender_budget"] = account.Connector, account.Format, "none"
	if budget := account.SenderBudget; budget.Tokens > 0 {
		values["sender_budget"] = fmt.Sprint(budget.Tokens, " per ", budget.Per)
	}
	return values
}

// Digest returns what stands for a value in [Settings].
func Digest(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:8])
}

// ChangedKeys answers [OpChangedKeys] for a service with this config. An account or an agent that it lacks has nothing to differ from.
func ChangedKeys(cfg *config.Config, call step.Call) (step.Page, error) {
	others, err := step.Body[[]Settings](call)
	if err != nil {
		return step.Page{}, err
	}
	changed := []ChangedKey{}
	for _, other := range *others {
		own := UnplayedValues(cfg, other.Channel, other.Name)
		if own == nil {
			continue
		}
		for _, key := range other.keysThatDiffer(own) {
			changed = append(changed, ChangedKey{other.Channel, other.Name, key})
		}
	}
	return step.One(&changed), nil
}

func (s *Settings) keysThatDiffer(values map[string]string) (keys []string) {
	for key, digest := range s.Digests {
		if value, has := values[key]; !has || (digest != "" && digest != Digest(value)) {
			keys = append(keys, key)
		}
	}
	for key := range values {
		if _, kept := s.Digests[key]; !kept && !s.Partial {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
