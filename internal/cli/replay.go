package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

type replayCmd struct {
	someDeliveries
	Rate           float64 `placeholder:"N" help:"Queue at most this many deliveries a second. Each account's own limits hold anyway."`
	IncludeExpired bool    `help:"Also send deliveries that have expired."`
	IncludeUnknown bool    `help:"Also send what may be visible already, and so may show twice."`
	Wait           bool    `help:"Wait for the job to end also without a terminal, and exit 1 unless all was sent."`
}

func (replayCmd) Help() string {
	return `Deliveries go again oldest first, with a fresh expiry. A part that has a receipt is never resent, and an unknown one only if the connector can rule out a double.

A replay is a job in the service: it goes on without this command, and after a restart. On a terminal its progress is shown.`
}

func (c *replayCmd) Run(ctx context.Context, a *app) error {
	if c.Rate < 0 || math.IsNaN(c.Rate) || math.IsInf(c.Rate, 0) {
		return usagef("--rate wants a number of deliveries a second")
	}
	replay, job := c.change(ops.OutboxReplay, "replay", "Replaying"), uuid.Must(uuid.NewV7()).String()
	request := &replay.request
	request.Job, request.Rate, request.IncludeExpired, request.IncludeUnknown = job, c.Rate, c.IncludeExpired, c.IncludeUnknown
	made, err := replay.apply(ctx, a)
	switch {
	case c.DryRun || made.changed == 0:
		return err
	case err == nil && (c.Wait || (a.Watched && a.Width > 0)):
		a.Notef("The job is %s. Ctrl-C leaves it running.", job)
		return a.followJob(ctx, job, c.Wait)
	}
	a.noteJob(job)
	return err
}

func (a *app) noteJob(job string) {
	a.Notef("The replay goes on in the service.\nTo follow it: chatweir outbox jobs %s --wait\nTo cancel it: chatweir outbox jobs cancel %s", job, job)
}

// followJob shows a job's progress until it ends. Leaving early is a failure only if the caller relies on the wait.
func (a *app) followJob(ctx context.Context, id string, relied bool) error {
	job, err := a.watchJob(ctx, id)
	switch {
	case ctx.Err() != nil:
		a.noteJob(id)
		if relied {
			return errors.New("interrupted before the replay ended")
		}
		return nil
	case err != nil:
		return err
	}
	a.Notef("The replay is %s: %s.", job.Status, progressOf(&job))
	if job.Failed+job.Unknown > 0 {
		return fmt.Errorf("%s failed again or ended in doubt\n`chatweir outbox causes` shows why", count(job.Failed+job.Unknown, deliveryRows.noun))
	} else if job.Status != "done" {
		return errors.New("the replay was cancelled\nA new one takes what this one left")
	}
	return nil
}

func progressOf(job *schemas.ReplayJob) string {
	progress := fmt.Sprintf("%d sent, %d failed, %d cancelled", job.Sent, job.Failed, job.Cancelled)
	if job.Unknown > 0 {
		progress += fmt.Sprintf(", %d unknown", job.Unknown)
	}
	if job.Left > 0 {
		progress += fmt.Sprintf(", %d left as they were", job.Left)
	}
	return progress
}

// watchJob polls a job until it ends. The job outlasts a restart of the service, so once it has been seen, this does too.
func (a *app) watchJob(ctx context.Context, id string) (job schemas.ReplayJob, _ error) {
	const stall = 15 * time.Second
	bar := a.Progress(1)
	defer func() { _ = bar.Clear() }() // a bar's errors are those of stderr, here and below
	for moved, ended, warned := time.Now(), 0, false; ; {
		rows, err := admin.All[schemas.ReplayJob](ctx, a, ops.ReplayList, schemas.OpRequest{IDs: []string{id}})
		if len(rows) > 0 {
			job = rows[0]
		}
		switch {
		case err == nil && len(rows) == 0:
			return job, unanswered{id: true}.err(jobRows)
		case err == nil && job.Status != "running", err != nil && job.ID == "":
			return job, err
		}
		if now := job.Total - job.Waiting - job.Queued; now != ended {
			moved, ended = time.Now(), now
		} else if !warned && time.Since(moved) > stall {
			_, warned = bar.Clear(), true
			a.Notef("Nothing has moved for %v. `chatweir status` shows whether an account is paused, away or waiting.", stall)
		}
		bar.ChangeMax(job.Total)
		bar.Describe(progressOf(&job))
		_ = bar.Set(ended)
		if err := web.Sleep(ctx, 200*time.Millisecond); err != nil {
			return job, err
		}
	}
}

type jobsCmd struct {
	List   jobsListCmd   `cmd:"" default:"withargs" help:"List replays and their progress; the word list may be left out."`
	Cancel jobsCancelCmd `cmd:"" help:"Stop replays. What they have queued already goes on, and the rest stays as it was."`
}

type jobsListCmd struct {
	IDs    []string `arg:"" optional:"" name:"job" help:"Jobs. With none, all."`
	Status words    `group:"Filters" of:"running,done,cancelled" placeholder:"STATUS,…" help:"Only these: running, done, cancelled."`
	Wait   bool     `help:"Wait for the named jobs to end, and exit 1 unless all was sent."`
}

func (c *jobsListCmd) Run(ctx context.Context, a *app) error {
	if c.Wait && len(c.IDs) == 0 {
		return usagef("--wait needs a job")
	}
	ids, missing := expect(c.IDs)
	var waitErr error
	for _, id := range ids {
		if c.Wait {
			waitErr = errors.Join(waitErr, a.followJob(ctx, id, true))
		}
		if ctx.Err() != nil {
			return waitErr
		}
	}
	err := view[schemas.ReplayJob]{
		none: "No replay matches.",
		columns: []screen.Column{
			{Title: "JOB"}, {Title: "STARTED", Spare: true}, {Title: "STATUS", Word: true}, {Title: "TOTAL"}, {Title: "TO GO"},
			{Title: "SENT"}, {Title: "FAILED"}, {Title: "UNKNOWN"}, {Title: "CANCELLED", Spare: true}, {Title: "UNTOUCHED", Spare: true},
			{Title: "BY", Max: 40, Spare: true},
		},
		cells: func(j *schemas.ReplayJob) []string {
			delete(missing, j.ID)
			cells := []string{j.ID, clock(j.CreatedAt), j.Status}
			for _, n := range []int{j.Total, j.Waiting + j.Queued, j.Sent, j.Failed, j.Unknown, j.Cancelled, j.Left} {
				cells = append(cells, fmt.Sprint(n))
			}
			return append(cells, j.Actor)
		},
	}.list(ctx, a, ops.ReplayList, schemas.OpRequest{IDs: ids, Filter: schemas.Filter{Status: c.Status}})
	return cmp.Or(waitErr, err, missing.err(jobRows))
}

type jobsCancelCmd struct {
	IDs []string `arg:"" name:"job" help:"Jobs."`
	dryRunFlag
}

func (c *jobsCancelCmd) Run(ctx context.Context, a *app) error {
	return change{op: ops.ReplayCancel, verb: "cancel", done: "Cancelled", kind: jobRows, request: schemas.OpRequest{IDs: c.IDs, DryRun: c.DryRun}}.run(ctx, a)
}
