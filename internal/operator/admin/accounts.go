package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// maxSuggested is how many accounts a refusal names.
const maxSuggested = 10

// checkAccount refuses a pause or a denial that would hold for no account. Such
// a rule needs no row to match, so a misspelt name would otherwise look like success.
func (s *Server) checkAccount(ctx context.Context, channel, account string) error {
	if channel == "" && account == "" {
		return nil
	}
	selected := func(ofChannel, name string) bool {
		return (channel == "" || channel == ofChannel) && (account == "" || account == name)
	}
	known := map[string]bool{}
	for ofChannel, accounts := range s.Config().Channels {
		for name := range accounts {
			// An account that only "*" covers may not have written yet, so any name on that very channel is good.
			covered := name == config.AnyAccount && channel == ofChannel && config.ValidName(account)
			if selected(ofChannel, name) || covered {
				return nil
			}
			known[ofChannel+"."+name] = true
		}
	}
	// The status also has the accounts under "*", and those that have left the config with work waiting.
	partitions, err := All[schemas.Status](ctx, s, ops.Status, schemas.OpRequest{})
	for _, partition := range partitions {
		for _, active := range partition.Accounts {
			if selected(active.Channel, active.Account) {
				return nil
			}
		}
	}
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(known))
	if len(names) > maxSuggested {
		names = append(names[:maxSuggested], "…")
	}
	named := strings.Trim(channel+"."+account, ".")
	return step.UsageError(fmt.Sprintf("there is no account %q, so nothing was changed; the config has %s", named, strings.Join(names, ", ")))
}
