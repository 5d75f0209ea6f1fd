package whatif

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages"
)

// player plays one partition's recording.
//
// Each stage has a clock of its own, and takes an event at the time when the
// live stage took it. So an approval or a pause falls between the same two
// events as it did then, however far behind that stage was.
type player struct {
	store  *commit.Store
	stages [record.Dispatch]*stage
	span   span
	report *report
	// underWay holds the events that have not left the last stage, by ref.
	underWay map[string]*event
	// resets holds each session's resets, oldest first.
	resets map[string][]*journal.Switch
	from   reader
	// passing is the record that passOn looks at. It is overwritten by the next.
	passing record.Record
}

const (
	// maxUnderWay is about how many events a player holds in memory.
	maxUnderWay = 4096
	// cacheBytes is the memory for blocks of its state.
	cacheBytes = 64 << 20
)

// event is a recorded event on its way.
type event struct {
	*journal.Event
	// then is its trace, or nil if it has no outcome yet.
	then *record.Record
	// at is when ingest passed it on.
	at time.Time
	// unread is true for a platform's payload that no adapter has read.
	unread bool
}

func (e *event) note(stage record.Stage) *journal.Note { return e.Notes[uint8(stage)] }

// takenAt returns when a live stage took the event, in Unix microseconds, or 0 if that is not known.
func (e *event) takenAt(stage record.Stage) int64 {
	if note := e.note(stage); note != nil && note.Arrived != 0 {
		return note.Arrived
	}
	if e.then != nil {
		return e.then.Passed[stage]
	}
	return 0
}

func newPlayer(ctx context.Context, dir string, from reader, span span, report *report) (p *player, err error) {
	var live roster.Live
	inert, err := inertRoster(report.Config)
	if err != nil {
		return nil, err
	}
	live.Store(inert)
	p = &player{span: span, report: report, from: from, underWay: map[string]*event{}, resets: map[string][]*journal.Switch{}}
	cache := pebble.NewCache(commit.MemtablesBytes + cacheBytes)
	defer cache.Unref() // the store holds its own reference
	if p.store, err = commit.Open(dir, nil, cache, slog.New(slog.DiscardHandler)); err != nil {
		return nil, err
	}
	env := stages.Env{
		Roster: &live, Playing: true,
		// What one stage found in the state of another is in the notes, so each finds the others empty.
		State: func(record.Stage) step.Reader { return p.store.Reader(record.Outbox) },
		Sent: func(_ time.Time, _, _, _, messageID string) (string, string, bool) {
			note := p.stages[record.Preflight].note
			return "", "", note != nil && slices.Contains(note.Ours, messageID)
		},
	}
	for number := range record.Dispatch {
		if p.stages[number], err = startStage(p, stages.Unit(number, env)); err != nil {
			break
		}
	}
	for _, number := range [...]record.Stage{record.Authorize, record.Recording} {
		if err == nil {
			err = p.loadSwitches(ctx, p.stages[number])
		}
	}
	if err != nil {
		_ = p.close() // the first error is the one that explains
		return nil, err
	}
	return p, nil
}

func (p *player) close() error { return p.store.Close() }

// loadSwitches gives a stage the approvals or pauses that were on at the start, and the changes since.
//
// What was on then is what is on now, with the changes undone. The changes are read second,
// so that they include any that were made while the present was being read.
func (p *player) loadSwitches(ctx context.Context, s *stage) error {
	present, err := all[journal.Switch](ctx, p.from, s.unit.Stage, step.Call{Op: journal.OpSwitchedOn})
	if err != nil {
		return err
	}
	call := step.Call{Op: journal.OpSwitches}
	call.Since = p.span.playFrom
	changes, err := all[journal.Switch](ctx, p.from, s.unit.Stage, call)
	if err != nil {
		return err
	}
	initial := map[string]*journal.Switch{}
	for _, on := range present {
		initial[on.Key] = on
	}
	for _, change := range slices.Backward(changes) {
		switch {
		case change.Kind != journal.Approval && change.Kind != journal.Pause:
		case change.On:
			delete(initial, change.Key)
		default:
			initial[change.Key] = &journal.Switch{Kind: change.Kind, Key: change.Key, On: true}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(initial)) {
		s.switches = append(s.switches, initial[key])
	}
	for _, change := range changes {
		if change.Kind == journal.Reset {
			p.resets[change.Key] = append(p.resets[change.Key], change)
		} else {
			s.switches = append(s.switches, change)
		}
	}
	return nil
}

// play takes the next events of the recording, runs the stages up to the time of the last, and returns that time.
func (p *player) play(ctx context.Context, events []*journal.Event) (reached time.Time, _ error) {
	for _, recorded := range events {
		r, err := record.Decode(recorded.Record)
		if err != nil {
			return reached, err
		}
		e := &event{Event: recorded, at: time.UnixMicro(r.Passed[record.Ingest]).UTC()}
		reached = e.at
		if recorded.Trace != nil {
			if e.then, err = record.Decode(recorded.Trace); err != nil {
				return reached, err
			}
			if e.then.Passed[record.Ingest] != r.Passed[record.Ingest] {
				continue // it was retried, and the recording has it again at that time
			}
		}
		account := p.report.Config.Account(r.Channel, r.Account)
		e.unread = r.Kind == record.Raw && account != nil && (!r.Meta.IsZero() || !readsOwnFormat(account))
		p.underWay[r.Ref] = e
		p.stages[record.Ingest].push(e, recorded.Record, r.Passed[record.Ingest])
	}
	if reached.IsZero() {
		return reached, nil
	}
	return reached, p.runUntil(ctx, reached.UnixMicro())
}

// finish lets the events that are still under way come to their outcomes.
func (p *player) finish(ctx context.Context) error {
	for _, s := range p.stages {
		if err := s.runUntil(ctx, math.MinInt64); err != nil {
			return err
		}
		last := s.now.UnixMicro()
		if len(s.queue) > 0 {
			last = max(last, s.queue[len(s.queue)-1].at)
		}
		bursts, _ := memory(p.report.Config)
		if err := s.runUntil(ctx, last+(bursts+time.Minute).Microseconds()); err != nil {
			return err
		}
	}
	return nil
}

func (p *player) runUntil(ctx context.Context, horizon int64) error {
	// Where the live stages were far behind ingest, all that lay between would wait in memory. A stage reads
	// its log in order, so it can as well run up to the inputs that it has been given: later ones come later.
	crowded := len(p.underWay) > maxUnderWay
	for _, s := range p.stages {
		own := horizon
		if crowded {
			own = max(own, slices.Min(s.latest[:]))
		}
		if err := s.runUntil(ctx, own); err != nil {
			return err
		}
	}
	return nil
}

// passOn gives a record that a stage has written to the next, or after the last compares its outcome.
func (p *player) passOn(from record.Stage, data []byte) error {
	data = slices.Clone(data)
	r := &p.passing
	if err := r.Load(data); err != nil {
		return err
	}
	e := p.underWay[r.Ref]
	if r.Kind != record.Inbound || e == nil { // an update, or the news of a question's expiry
		return nil
	}
	next := from + 1
	if next == record.Dispatch {
		delete(p.underWay, r.Ref)
		if e.at.Before(p.span.compareFrom) || e.at.After(p.span.compareUntil) {
			return nil
		}
		return p.report.compare(p, e, r)
	}
	if next == record.Authorize && e.at.Before(p.span.compareFrom) && wasOverRate(e) && !r.Ended() {
		// What came before the lead is not played, so here the rate would find room that it did not have.
		delete(p.underWay, r.Ref)
		return nil
	}
	if note := e.note(next); note != nil && note.Token != "" && !r.Ended() {
		facts, err := r.Facts.Get()
		if err != nil {
			return err
		}
		facts.Kind, facts.Click = schemas.KindInteraction, &record.Click{Token: note.Token, Typed: true}
		r.Facts.Set(facts)
		data = r.Append(nil)
	}
	p.stages[next].push(e, data, max(r.Passed[from], e.takenAt(next)))
	return nil
}

func wasOverRate(e *event) bool {
	return e.then != nil && (e.then.Reason == schemas.ReasonRateLimited || e.then.Reason == schemas.ReasonBotLoop)
}

// sessionIDAt returns the id that a session had at a time, or "" if that is its present one.
func (p *player) sessionIDAt(key string, micros int64) string {
	for _, reset := range p.resets[key] {
		if reset.Time >= micros {
			return reset.Was
		}
	}
	return ""
}
