// Package steptest runs real machines on the real commit logic and a real
// Pebble, with the logs in memory, a fake clock, and effects as coroutines.
// Nothing in it is concurrent: a fake that has to block calls [Wait], [Sleep] or [Hang].
package steptest

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Rig is one partition, or some of its stages.
type Rig struct {
	T     testing.TB
	Now   time.Time
	Store *commit.Store
	Logs  [record.Stages]MemLog
	// Stalled keeps effects from running, and lets one that is cancelled meanwhile never start, as the runner does.
	Stalled bool
	// Behind keeps a stage from working, so that the others get ahead of it.
	Behind [record.Stages]bool

	units   func(*commit.Store) []step.Unit
	raw     []*commit.Input
	running []*host
	starts  uint64
	end     context.CancelFunc
	ctx     context.Context
}

const pieceLimit = 1 << 20

// New starts the machines that units makes. It is called again on each restart.
func New(t testing.TB, units func(*commit.Store) []step.Unit) *Rig {
	t.Helper()
	store, err := commit.Open("state", vfs.NewMem(), nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	r := &Rig{T: t, Now: time.Date(2026, 3, 9, 8, 10, 0, 0, time.UTC), Store: store, units: units}
	t.Cleanup(func() {
		r.kill()
		r.must(store.Close())
	})
	r.Restart()
	return r
}

// Load parses a config, opens it, and makes it the live roster.
func Load(t testing.TB, live *roster.Live, registry roster.Registry, yaml string) {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	registry.Log = slog.New(slog.DiscardHandler)
	loaded, err := roster.New(cfg, registry, nil)
	if err != nil {
		t.Fatal(err)
	}
	live.Store(loaded)
}

func (r *Rig) must(err error) {
	if r.T.Helper(); err != nil {
		r.T.Fatal(err)
	}
}

func (r *Rig) now() time.Time { return r.Now }

func (r *Rig) kill() {
	if r.end != nil {
		r.end()
	}
	for _, s := range r.running {
		for _, e := range s.effects {
			e.kill()
		}
	}
	r.running = nil
}

// Restart is a crash and a start: effects, wakes and the machines' memory are lost. Then it runs.
func (r *Rig) Restart() {
	r.T.Helper()
	r.kill()
	r.ctx, r.end = context.WithCancel(context.Background())
	r.starts++
	r.Now = r.Now.Add(time.Duration(min(r.starts-1, 1)) * time.Millisecond) // so that new ids follow the old
	for _, unit := range r.units(r.Store) {
		h := &host{rig: r, unit: unit}
		var err error
		h.Driver, err = driver.Start(unit, commit.Options{
			Store: r.Store, Log: &r.Logs[unit.Stage], Writer: commit.Writer{byte(r.starts)}, PieceLimit: pieceLimit,
			Now: r.now, Random: rand.NewPCG(r.starts, uint64(unit.Stage)), Logger: slog.New(slog.NewTextHandler(r.T.Output(), nil)),
			Nudge: r.nudge,
		}, h)
		r.must(err)
		r.running = append(r.running, h)
	}
	r.Run()
}

// Drain tells every machine that the service is stopping, and runs.
func (r *Rig) Drain() {
	for _, s := range r.running {
		s.Stage.Drain()
	}
	r.Run()
}

// SetRoom tells every machine what the disk budget allows, and runs.
func (r *Rig) SetRoom(room step.Room) {
	for _, s := range r.running {
		s.Stage.SetRoom(room)
	}
	r.Run()
}

// NeededFiles returns the ids of the files that the machines keep from expiring, in order.
func (r *Rig) NeededFiles() (ids []string) {
	r.T.Helper()
	for _, s := range r.running {
		if s.unit.NeededFiles == nil {
			continue
		}
		r.must(s.unit.NeededFiles(r.Store.Reader(s.unit.Stage), func(media []schemas.Media) {
			for _, file := range media {
				if file.ID != "" {
					ids = append(ids, file.ID)
				}
			}
		}))
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// Publish stores a raw message, and runs.
func (r *Rig) Publish(channel, account string, message []byte) {
	r.T.Helper()
	r.PublishRaw(&record.Record{Channel: channel, Account: account}, message)
}

// PublishRaw is Publish with what headers can add: a Ref, a Traceparent, or Meta, which makes the message one payload.
func (r *Rig) PublishRaw(raw *record.Record, message []byte) {
	r.T.Helper()
	seq := uint64(len(r.raw) + 1)
	raw.Kind, raw.Accepted = record.Raw, r.Now.UnixMicro()
	in := &commit.Input{First: seq, Last: seq, Raw: raw, Records: [][]byte{message}}
	if split := r.running[0].unit.Split; split != nil && raw.Meta.IsZero() {
		in.Records = split(message)
	}
	r.raw = append(r.raw, in)
	r.Run()
}

// Write commits records to the log of a stage that the rig doesn't run, and runs.
func (r *Rig) Write(stage record.Stage, records ...*record.Record) {
	r.T.Helper()
	r.must(r.TryWrite(stage, records...))
}

// TryWrite is Write, but returns the error that would stop the partition.
func (r *Rig) TryWrite(stage record.Stage, records ...*record.Record) error {
	r.T.Helper()
	frame := new(commit.Frame)
	for _, rec := range records {
		frame.Records = append(frame.Records, rec.Append(nil))
	}
	log := &r.Logs[stage]
	r.must(commit.Append(r.ctx, log, log.Last(), frame, frame.Pieces(pieceLimit, nil)))
	return r.TryRun()
}

// Run works until nothing more can happen without the clock moving.
func (r *Rig) Run() {
	r.T.Helper()
	r.must(r.TryRun())
}

// TryRun is Run, but returns the error that would stop the partition.
func (r *Rig) TryRun() error {
	for _, h := range r.running {
		h.Poke() // the test may have changed the config
	}
	for rounds, moved := 0, true; moved; rounds++ {
		if rounds > 1_000_000 {
			return errors.New("the machines never come to rest")
		}
		moved = false
		for _, h := range r.running {
			if r.Behind[h.unit.Stage] {
				continue
			}
			worked, err := h.work()
			if err != nil {
				return err
			}
			moved = moved || worked
		}
	}
	return nil
}

func (r *Rig) nudge(stage record.Stage) {
	for _, h := range r.running {
		if h.unit.Stage == stage {
			h.Poke()
		}
	}
}

// Advance moves the clock, stopping at each wake and sleep on the way to run.
func (r *Rig) Advance(d time.Duration) {
	r.T.Helper()
	for end := r.Now.Add(d); ; {
		r.Run()
		if !r.Now.Before(end) {
			return
		}
		next := end
		for _, s := range r.running {
			if at, ok := s.Stage.NextWake(); ok && at.Before(next) {
				next = at
			}
			for _, e := range s.effects {
				if !e.alarm.IsZero() && e.alarm.Before(next) {
					next = e.alarm
				}
			}
		}
		r.Now = next
	}
}

// Try puts an op to every stage that answers it, through all its pages, runs, and returns the rows.
func Try[Row any](r *Rig, call step.Call) (rows []Row, err error) {
	r.T.Helper()
	for _, s := range r.running {
		command := commit.IsCommand(s.unit, call)
		for call.After = ""; command || commit.IsQuery(s.unit, call); {
			var page step.Page
			if command {
				s.Stage.Call(call, func(p step.Page, e error) { page, err = p, e })
				s.Poke()
				_, failure := s.work()
				r.must(failure)
			} else {
				page, err = commit.Query(r.Store, s.unit, r.Now, call)
			}
			if err != nil {
				return nil, err
			}
			for _, row := range page.Rows {
				value, err := step.Parse[Row](row.Value)
				r.must(err)
				rows = append(rows, *value)
			}
			if call.After = string(page.Next); call.After == "" {
				break
			}
		}
	}
	r.Run()
	return rows, nil
}

// Rows is [Try] for an operator's op that must succeed.
func Rows[Row any](r *Rig, op string, request schemas.OpRequest) []Row {
	r.T.Helper()
	rows, err := Try[Row](r, step.Call{Op: op, OpRequest: request})
	r.must(err)
	return rows
}

// Status returns what the machines report.
func (r *Rig) Status() (status schemas.Status) {
	r.T.Helper()
	for _, s := range r.running {
		r.must(s.Stage.Do(func(tx step.Tx) error { return s.unit.Machine.Report(tx, &status) }))
	}
	return status
}

// Records returns all that is in a stage's log.
func (r *Rig) Records(stage record.Stage) (records []*record.Record) {
	r.T.Helper()
	for seq := uint64(1); ; {
		frame, err := r.Logs[stage].FrameAt(seq)
		if r.must(err); frame == nil {
			return records
		}
		for _, data := range frame.Records {
			rec, err := record.Decode(data)
			r.must(err)
			records = append(records, rec)
		}
		seq = frame.Last + 1
	}
}

// Events returns the stage events of a stage's log.
func (r *Rig) Events(stage record.Stage) (events []schemas.StageEvent) {
	r.T.Helper()
	for _, rec := range r.Records(stage) {
		if event, ok := rec.StageEvent(stage); ok {
			events = append(events, event)
		}
	}
	return events
}

// State returns a stage's keys and values, less the runner's own.
func (r *Rig) State(stage record.Stage) map[string]string {
	state := map[string]string{}
	for key, value := range r.Store.Reader(stage).Scan("\x01", "", step.Ascending) {
		state[key] = string(value)
	}
	return state
}
