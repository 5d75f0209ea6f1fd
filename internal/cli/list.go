package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

// errEnough ends a visit of rows or messages early, and well.
var errEnough = streams.ErrEnough

// each visits an op's rows, a page at a time. A row comes also as the service wrote it, with any fields of a later release.
func each[Row any](ctx context.Context, a *app, op string, request schemas.OpRequest, visit func(*Row, json.RawMessage) error) error {
	for raw, err := range admin.Rows[json.RawMessage](ctx, a, op, request) {
		if err != nil {
			return err
		}
		row, err := step.Parse[Row](*raw)
		if err == nil {
			err = visit(row, *raw)
		}
		if errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// view is how the rows of an op are shown to people.
type view[Row any] struct {
	// none is said when there are no rows.
	none    string
	columns []screen.Column
	cells   func(*Row) []string
}

// list prints an op's rows, up to request.Limit unless that is 0.
func (v view[Row]) list(ctx context.Context, a *app, op string, request schemas.OpRequest) error {
	table, rows := a.Table(slices.Clone(v.columns)...), 0
	err := each(ctx, a, op, request, func(row *Row, raw json.RawMessage) error {
		table.Add(v.cells(row)...)
		if err := a.Object(raw); err != nil {
			return err
		}
		rows++
		if rows == request.Limit {
			return errEnough
		}
		return nil
	})
	table.Flush()
	if rows == 0 && err == nil && !a.JSON {
		a.Notef("%s", v.none)
	}
	return err
}

// paging is the flags of a list that can be long.
type paging struct {
	Limit       uint32 `placeholder:"N" help:"Stop after this many rows."`
	NewestFirst bool   `help:"Start with the newest."`
}

func (p paging) request(filter schemas.Filter) schemas.OpRequest {
	return schemas.OpRequest{Filter: filter, Limit: int(p.Limit), NewestFirst: p.NewestFirst}
}

// clock shows a time in the local zone, in a form that --since takes.
func clock(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Local().Format(time.DateTime)
}

// join joins the parts that are not empty.
var join = fit.Join

func address(channel, account string) string { return join(".", channel, account) }

// count puts a number before a noun, given as "delivery/deliveries" if adding an s won't do.
func count(n int, noun string) string {
	one, many, irregular := strings.Cut(noun, "/")
	if n == 1 {
		return "1 " + one
	} else if !irregular {
		many = one + "s"
	}
	return fmt.Sprint(humanize.Comma(int64(n)), " ", many)
}
