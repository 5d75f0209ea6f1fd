package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

type eraseCmd struct {
	oneAccount
	Sender string `required:"" placeholder:"ID" help:"The id of the person on the platform."`
	dryRunFlag
	Yes bool `short:"y" help:"Don't ask. Without a terminal, erase needs this."`
}

func (eraseCmd) Help() string {
	return "It removes what the person wrote, and the replies to it, from the state, the snapshots and the logs. Their waiting runs and unsent replies are cancelled. Ids and outcomes stay, and so does the text in earlier backups."
}

// Run goes on when no row matches, since the logs can hold text that no row does.
func (c *eraseCmd) Run(ctx context.Context, a *app) error {
	request := schemas.OpRequest{Filter: schemas.Filter{Channel: string(c.Channel), Account: string(c.Account), Sender: c.Sender}, DryRun: c.DryRun}
	whose := fmt.Sprintf("%s on %s", c.Sender, address(request.Channel, request.Account))
	if !c.Yes && !c.DryRun {
		if err := confirmErase(ctx, a, request, whose); err != nil {
			return err
		}
	}
	table, rows := a.Table(screen.Column{Title: "ID"}, screen.Column{Title: "ACTION", Word: true}, screen.Column{Title: "WHAT"}), 0
	err := each(ctx, a, ops.Erase, request, func(row *schemas.Change, raw json.RawMessage) error {
		rows++
		table.Add(row.ID, row.Action, row.Reason)
		return a.Object(raw)
	})
	table.Flush()
	switch {
	case err != nil:
	case c.DryRun:
		a.Notef("Would erase the text of %s from %s. Nothing was changed.", whose, count(rows, "row"))
	case rows == 0:
		a.Notef("No row held text of %s; if you expected some, check the id with `chatweir trace`. Older logs and snapshots are gone.", whose)
	default:
		a.Notef("Erased the text of %s from %s, the snapshots and the logs. Earlier backups still hold it.", whose, count(rows, "row"))
	}
	return err
}

func confirmErase(ctx context.Context, a *app, request schemas.OpRequest, whose string) error {
	if !a.Interactive {
		return usagef("erase can't be undone, and there is no terminal to ask on\nLook first with --dry-run, then add --yes")
	}
	request.DryRun = true
	rows, err := admin.All[struct{}](ctx, a, ops.Erase, request)
	if err != nil {
		return err
	}
	if !a.Confirm(ctx, fmt.Sprintf("Erase the text of %s, in %s, for good?", whose, count(len(rows), "row"))) {
		return errors.New("nothing was changed; --dry-run shows the rows")
	}
	return nil
}
