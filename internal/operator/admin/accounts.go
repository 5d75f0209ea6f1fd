package admin

import (
	"cmp"
	"context"
	"fmt"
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
	cfg := s.Config()
	// An account that only "*" covers may not have written yet, so any name on that very channel is good.
	if len(cfg.Entries(channel, account)) > 0 || (config.ValidName(account) && cfg.Account(channel, account) != nil) {
		return nil
	}
	// The status also has the accounts under "*", and those that have left the config with work waiting.
	partitions, err := All[schemas.Status](ctx, s, ops.Status, schemas.OpRequest{})
	for _, partition := range partitions {
		for _, active := range partition.Accounts {
			if cmp.Or(channel, active.Channel) == active.Channel && cmp.Or(account, active.Account) == active.Account {
				return nil
			}
		}
	}
	if err != nil {
		return err
	}
	var names []string
	for _, known := range cfg.Entries("", "") {
		names = append(names, known.Address())
	}
	if len(names) > maxSuggested {
		names = append(names[:maxSuggested], "…")
	}
	named := strings.Trim(channel+"."+account, ".")
	return step.UsageError(fmt.Sprintf("there is no account %q, so nothing was changed; the config has %s", named, strings.Join(names, ", ")))
}
