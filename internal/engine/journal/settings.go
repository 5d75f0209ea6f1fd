package journal

import (
	"fmt"

	"github.com/chatweir/chatweir/internal/config"
)

// RunSettings returns, by their keys, the settings of a config whose effect depends on what agents answer and how
// long they take. Playing stops short of the agents, so it can't tell what a change to one would do. Defaults are left out.
func RunSettings(cfg *config.Config) map[string]string {
	settings := map[string]string{}
	for name, agent := range cfg.Agents {
		if agent.Busy != config.BusyQueue {
			settings["agents."+name+".busy"] = string(agent.Busy)
		}
	}
	for channel, accounts := range cfg.Channels {
		for name, account := range accounts {
			if budget := account.SenderBudget; budget.Tokens > 0 {
				settings["channels."+channel+"."+name+".sender_budget"] = fmt.Sprint(budget.Tokens, " per ", budget.Per)
			}
		}
	}
	return settings
}
