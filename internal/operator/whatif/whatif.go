// Package whatif plays recorded events through the stages under another config, and compares the outcomes.
//
// It reads a running service's journal, changes nothing there, and keeps its own state in a folder
// that it removes. It plays the stages from ingest to record, which decide who is answered, by which
// agent and in which session. What dispatch did with an event that reaches it both ways is taken as it was.
// No connector or agent of the other config is opened, unless [Ask] is given them.
package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Source is a running service. An admin.Client is one.
type Source interface {
	Partitions(ctx context.Context) (int, error)
	Ask(ctx context.Context, partition int, stage record.Stage, call step.Call) (step.Page, error)
}

// Options says what to play.
type Options struct {
	Source Source
	Config *config.Config
	// OnlyPolicy is true if Config is an edited [Policy], so that the keys which it lacks stay as they are.
	OnlyPolicy bool
	// StandIns are the texts that Config has in place of variables that were not set. A value with one counts as unchanged.
	StandIns []string
	// Dir is where the working state goes meanwhile. Empty means the system's folder for temporary files.
	Dir string
	// Filter selects the events to compare. Their neighbours are played all the same. Since and Until may be zero.
	Filter schemas.Filter
	// Progress, unless nil, is called with the share of the span that is done, from 0 to 1.
	Progress func(share float64)
	// Row, unless nil, is called for each event whose outcome differs. Its error ends the run.
	Row func(*schemas.WhatIfRow) error
	// Sampler, unless nil, is offered each message that the config would give to an agent.
	Sampler *Sampler
}

// ErrNoRecording means that the service keeps no events to play.
var ErrNoRecording = errors.New("the service records no events: set `retention: {raw: 48h}` in its config and reload; whatif can then play what comes in from that time on")

// lead is how much is played before a span, so that the span starts with the rates, bursts and group history of then.
const lead = 10 * time.Minute

// Run plays a span of the recording, and returns how its outcomes would differ.
func Run(ctx context.Context, options Options) (*schemas.WhatIfSummary, error) {
	trace, _ := ops.Find(ops.Trace)
	request, err := trace.Check(schemas.OpRequest{Filter: options.Filter})
	if err != nil {
		return nil, err
	}
	options.Filter = request.Filter
	partitions, err := options.Source.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	chosen := make([]int, 0, partitions)
	for partition := range partitions {
		if f := options.Filter; f.Channel == "" || f.Account == "" || names.Partition(f.Channel, f.Account, partitions) == partition {
			chosen = append(chosen, partition)
		}
	}
	report := newReport(&options)
	if err := report.noteUnplayedChanges(ctx, reader{options.Source, chosen[0]}); err != nil {
		return nil, err
	}
	for i, partition := range chosen {
		progress := func(share float64) {
			if options.Progress != nil {
				options.Progress((float64(i) + share) / float64(len(chosen)))
			}
		}
		if err := playPartition(ctx, reader{options.Source, partition}, report, progress); err != nil {
			return nil, err
		}
	}
	return report.summary(), nil
}

// span is the stretch of a recording that is played, and the part of that which is compared.
type span struct{ playFrom, compareFrom, compareUntil, playUntil time.Time }

func playPartition(ctx context.Context, from reader, report *report, progress func(float64)) (err error) {
	outline, err := one[journal.Outline](ctx, from, record.Ingest, step.Call{Op: journal.OpOutline})
	if err != nil {
		return err
	}
	if outline.Since.IsZero() {
		return ErrNoRecording
	}
	span, err := chooseSpan(ctx, from, outline, report)
	if err != nil {
		return err
	}

	dir, err := os.MkdirTemp(report.Dir, "chatweir-whatif-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	p, err := newPlayer(ctx, dir, from, span, report)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.close()) }()

	call := step.Call{Op: journal.OpEvents}
	call.Channel, call.Account, call.Since, call.Until = report.Filter.Channel, report.Filter.Account, span.playFrom, span.playUntil
	var first time.Time
	err = eachPage(ctx, from, record.Ingest, call, func(events []*journal.Event) error {
		reached, err := p.play(ctx, events)
		if first = cmp.Or(first, reached); reached.After(first) {
			progress(float64(reached.Sub(first)) / float64(span.playUntil.Sub(first)))
		}
		return err
	})
	if err != nil {
		return err
	}
	defer progress(1)
	return p.finish(ctx)
}

// memory returns how long an event can bear on the outcomes of later ones through a config's bursts and rates.
func memory(cfg *config.Config) (bursts, rates time.Duration) {
	const longestBurstInWindows = 5
	for _, account := range cfg.Entries("", "") {
		bursts = max(bursts, longestBurstInWindows*account.Debounce)
		if account.SenderRate > 0 || account.AllowBots {
			rates = time.Minute
		}
	}
	return bursts, rates
}

func chooseSpan(ctx context.Context, from reader, outline *journal.Outline, report *report) (span, error) {
	bursts, rates := memory(report.Config)
	s := span{compareFrom: later(report.Filter.Since, outline.Since), compareUntil: outline.Now}
	if until := report.Filter.Until; !until.IsZero() && until.Before(outline.Now) {
		s.compareUntil = until
	}
	s.playFrom = later(s.compareFrom.Add(-lead-bursts), outline.Since)
	// A message near the end may be merged with one that comes after it.
	s.playUntil = s.compareUntil.Add(bursts + 5*time.Second)
	if s.playUntil.After(outline.Now) {
		s.playUntil = outline.Now
	}

	earlier := func(since time.Time) (found bool, err error) {
		call := step.Call{Op: ops.Trace}
		call.Channel, call.Account, call.Since, call.Until, call.Limit = report.Filter.Channel, report.Filter.Account, since, outline.Since.Add(-time.Microsecond), 1
		page, err := from.ask(ctx, record.Finalize, call)
		return len(page.Rows) > 0, err
	}
	if report.Filter.Since.Before(outline.Since) {
		missed, err := earlier(report.Filter.Since)
		if err != nil {
			return s, err
		}
		if missed {
			report.caveat("The recording begins at %s, so earlier events are left out.", outline.Since.Format(time.RFC3339))
		}
	}
	if settled := outline.Since.Add(bursts + rates); s.compareFrom.Before(settled) {
		unknown, err := earlier(outline.Since.Add(-bursts - rates))
		if err != nil {
			return s, err
		}
		if unknown {
			s.compareFrom = settled
			report.caveat("The first %s of the recording are left out: rates and debounce then still went by events that were not recorded.", schemas.Duration(bursts+rates))
		}
	}
	return s, nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// reader reads one partition of a source.
type reader struct {
	source    Source
	partition int
}

func (r reader) ask(ctx context.Context, stage record.Stage, call step.Call) (step.Page, error) {
	page, err := r.source.Ask(ctx, r.partition, stage, call)
	if err != nil {
		err = fmt.Errorf("read the recording of partition %d: %w", r.partition, err)
	}
	return page, err
}

// eachPage visits the rows of a query, a page at a time.
func eachPage[Row any](ctx context.Context, from reader, stage record.Stage, call step.Call, visit func([]*Row) error) error {
	for {
		page, err := from.ask(ctx, stage, call)
		if err != nil {
			return err
		}
		rows := make([]*Row, len(page.Rows))
		for i, row := range page.Rows {
			if rows[i], err = step.Parse[Row](row.Value); err != nil {
				return err
			}
		}
		if err := visit(rows); err != nil || len(page.Next) == 0 {
			return err
		}
		call.After = string(page.Next)
	}
}

func all[Row any](ctx context.Context, from reader, stage record.Stage, call step.Call) (rows []*Row, err error) {
	err = eachPage(ctx, from, stage, call, func(page []*Row) error {
		rows = append(rows, page...)
		return nil
	})
	return rows, err
}

func one[Row any](ctx context.Context, from reader, stage record.Stage, call step.Call) (*Row, error) {
	rows, err := all[Row](ctx, from, stage, call)
	if err == nil && len(rows) != 1 {
		err = fmt.Errorf("%s gave %d rows, where one was expected", call.Op, len(rows))
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}
