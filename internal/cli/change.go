package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type dryRunFlag struct {
	DryRun bool `short:"n" help:"Show what would be done, and change nothing."`
}

// bulkFlags are those of a command that can change many rows by a filter.
type bulkFlags struct {
	dryRunFlag
	Yes bool `short:"y" help:"Don't ask before a change by filter. Without a terminal, such a change needs this."`
}

// rowKind is what an op's ids name.
type rowKind struct {
	// noun is as [count] takes it, and list is the command that shows such rows.
	noun, list string
}

var (
	deliveryRows = rowKind{"delivery/deliveries", "outbox list"}
	jobRows      = rowKind{"replay job", "outbox jobs"}
	eventRows    = rowKind{"event", "inbound list"}
	pairingRows  = rowKind{"pairing", "pairing list"}
	sessionRows  = rowKind{"session", "sessions list"}
)

// unanswered holds the ids that no row has answered for yet.
type unanswered map[string]bool

// expect cleans ids of what copying and pasting adds, and returns them also as a set.
func expect(ids []string) (clean []string, _ unanswered) {
	set := unanswered{}
	for _, id := range ids {
		if parsed, err := uuid.Parse(strings.TrimSpace(id)); err == nil {
			id = parsed.String()
		}
		clean, set[id] = append(clean, id), true
	}
	return clean, set
}

func (u unanswered) err(kind rowKind) error {
	if len(u) == 0 {
		return nil
	}
	one, _, _ := strings.Cut(kind.noun, "/")
	return fmt.Errorf("found no %s %s\n`chatweir %s` shows those that there are", one, strings.Join(slices.Sorted(maps.Keys(u)), ", "), kind.list)
}

// change is an op that changes rows.
type change struct {
	op string
	// verb and done are as in "Would cancel" and "Cancelled".
	verb, done string
	kind       rowKind
	request    schemas.OpRequest
	// ask is true if it must be confirmed, unless ids name its rows.
	ask bool
}

// bulk returns a change that flags guard.
func (f bulkFlags) bulk(c change) change {
	c.request.DryRun, c.ask = f.DryRun, !f.Yes
	return c
}

// tally counts a change's rows.
type tally struct{ changed, skipped int }

func (t *tally) add(row *schemas.Change) {
	if row.Action == schemas.ActionSkip {
		t.skipped++
	} else {
		t.changed++
	}
}

func (t tally) describe(verb string, kind rowKind) string {
	text := verb + " " + count(t.changed, kind.noun)
	if t.skipped > 0 {
		text += " (" + count(t.skipped, "skipped/skipped") + ")"
	}
	return text
}

func (c change) run(ctx context.Context, a *app) error {
	_, err := c.apply(ctx, a)
	return err
}

// apply makes the change, a page at a time, and prints a row for each that it touched.
func (c change) apply(ctx context.Context, a *app) (made tally, err error) {
	if c.ask && len(c.request.IDs) == 0 && !c.request.DryRun {
		if c.request.DryRun, err = c.confirm(ctx, a); err != nil {
			return made, err
		}
	}
	// Whoever has come this far with no selector has been asked, or has said --yes.
	if op, _ := ops.Find(c.op); op.NeedsAll {
		c.request.All = !ops.Selects(c.request)
	}
	var missing unanswered
	c.request.IDs, missing = expect(c.request.IDs)
	table := a.Table(screen.Column{Title: "ID"}, screen.Column{Title: "ACTION", Word: true}, screen.Column{Title: "ACCOUNT"},
		screen.Column{Title: "TO", Max: 40}, screen.Column{Title: "WHY"}, screen.Column{Title: "TEXT", Max: 40, Spare: true})
	err = each(ctx, a, c.op, c.request, func(row *schemas.Change, raw json.RawMessage) error {
		made.add(row)
		delete(missing, row.ID)
		table.Add(row.ID, row.Action, address(row.Channel, row.Account), row.To, join(": ", row.Reason, row.Detail), row.Text)
		return a.Object(raw)
	})
	table.Flush()
	switch {
	case made == tally{} && err == nil && len(missing) == 0:
		a.Notef("Nothing matches, so there is nothing to %s.", c.verb)
	case made == tally{}:
	case c.request.DryRun:
		a.Notef("%s. Nothing was changed.", made.describe("Would "+c.verb, c.kind))
	default:
		a.Notef("%s.", made.describe(c.done, c.kind))
	}
	return made, cmp.Or(err, missing.err(c.kind))
}

// confirm counts what the change would touch, and asks. If that is nothing, it
// asks for a dry run instead, so that nothing that turns up meanwhile is changed unasked.
func (c change) confirm(ctx context.Context, a *app) (dryRun bool, _ error) {
	if !a.Interactive {
		return false, usagef("this would %s all that match, and there is no terminal to ask on\nLook first with --dry-run, then add --yes", c.verb)
	}
	var found tally
	c.request.DryRun = true
	err := each(ctx, a, c.op, c.request, func(row *schemas.Change, _ json.RawMessage) error {
		found.add(row)
		return nil
	})
	if err != nil || found.changed == 0 {
		return true, err
	}
	if !a.Confirm(ctx, found.describe(strings.ToUpper(c.verb[:1])+c.verb[1:], c.kind)+"?") {
		return false, errors.New("nothing was changed; --dry-run shows the rows")
	}
	return false, nil
}

// show prints, one after another, the rows that ids name.
func show[Row any](ctx context.Context, a *app, op string, kind rowKind, ids []string, id func(*Row) string, describe func(*Row)) error {
	ids, missing := expect(ids)
	separator := ""
	err := each(ctx, a, op, schemas.OpRequest{IDs: ids}, func(row *Row, raw json.RawMessage) error {
		delete(missing, id(row))
		a.Printf("%s", separator)
		separator = "\n"
		describe(row)
		return a.Object(raw)
	})
	return cmp.Or(err, missing.err(kind))
}
