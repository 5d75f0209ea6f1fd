package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type reloadCmd struct{}

func (reloadCmd) Run(ctx context.Context, a *app) error {
	var refusals error
	err := each(ctx, a, ops.Reload, schemas.OpRequest{}, func(row *schemas.Change, raw json.RawMessage) error {
		if row.Action == schemas.ActionSkip {
			refusals = errors.Join(refusals, fmt.Errorf("the node %s keeps its old config: %s", row.ID, row.Detail))
		} else {
			a.Printf("The node %s has reloaded its config.\n", screen.Safe(row.ID))
		}
		return a.Object(raw)
	})
	if err == nil && refusals != nil {
		return fmt.Errorf("%w\nCorrect that and reload again; `chatweir config check` tries a file first", refusals)
	}
	return err
}
