package outbox

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const actionReplay = "replay"

// permission is what an operator allowed a replay beyond the safe cases.
type permission struct {
	Expired bool `json:"x,omitempty"`
	Unknown bool `json:"u,omitempty"`
}

// replay adds a page of deliveries to a job, which queues them at its rate. A
// delivery waits in at most one job, so two operators at once send it once.
func (m *machine) replay(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if call.Rate < 0 || math.IsNaN(call.Rate) || math.IsInf(call.Rate, 0) || len(call.Job) > maxIDBytes {
		return step.Page{}, step.UsageError("outbox.replay needs a rate of 0 or more, and a short job name")
	}
	call.NewestFirst = false
	if call.Job == "" && tx != nil {
		call.Job = tx.NewID()
	}
	j, err := step.Load[job](r, jobPrefix+call.Job)
	if err != nil {
		return step.Page{}, err
	}
	if j == nil {
		j = &job{Actor: call.Actor, Rate: call.Rate, Created: toMillis(now)}
	}
	allowed, before := permission{call.IncludeExpired, call.IncludeUnknown}, j.Total
	page, err := each(r, call, []schemas.DeliveryStatus{schemas.Failed, schemas.PartialFailed, schemas.Unknown}, func(d *delivery) (*schemas.Change, error) {
		if j.Stopped {
			return d.change(schemas.ActionSkip, "job_cancelled", "this replay was cancelled"), nil
		}
		if needsPerson(d.listedAs()) && d.Job != "" && r.Get(joinedKey(d.Job, d.id)) != nil {
			change := d.change(schemas.ActionSkip, "already_replaying", "it waits in the replay "+d.Job)
			change.Job = d.Job
			return change, nil
		}
		change, why := m.planReplay(r, now, d, allowed)
		switch {
		case tx == nil:
		case why != nil && d.undelivered(): // it was sent, whatever admission says now
		case why != nil:
			return change, m.reject(tx, m.account(tx, d.group()), d, why)
		case change.Action == actionReplay:
			d.Job, change.Job = call.Job, call.Job
			m.write(tx, d)
			step.Save(tx, joinedKey(call.Job, d.id), &allowed)
			j.Total, j.Waiting, j.Head = j.Total+1, j.Waiting+1, min(j.Head, d.id)
		}
		return change, nil
	})
	if err == nil && j.Total > before {
		saveJob(tx, call.Job, j)
		m.wakeJob(tx, call.Job, j)
	}
	return page, err
}

// planReplay says whether a replay would send a delivery, and why. It also returns admission's refusal, if that is the reason.
func (m *machine) planReplay(r step.Reader, now time.Time, d *delivery, allowed permission) (*schemas.Change, *refusal) {
	skip := func(reason, detail string) (*schemas.Change, *refusal) {
		return d.change(schemas.ActionSkip, reason, detail), nil
	}
	settings := m.env.Roster.Load().Account(d.Channel, d.Account)
	switch {
	case !needsPerson(d.listedAs()):
		return d.skipStatus(), nil
	case settings == nil:
		return skip(schemas.ReasonAccountRemoved, "its account is not in the config")
	case d.drafting():
		return skip("unfinished", "it is the preview of a run that has not ended")
	case !allowed.Expired && (d.Reason == schemas.ReasonExpired || (d.Until != 0 && d.Until <= toMillis(now))):
		return skip(schemas.ReasonExpired, "it has expired; --include-expired sends it anyway")
	}
	if why := cmp.Or(byPolicy(r, settings, d.destination()), byAdapter(settings, channel.Recovery, d.destination())); why != nil {
		return d.change(schemas.ActionSkip, schemas.ReasonAdmissionRejected, why.detail), why
	}

	what := "it is sent again"
	if d.undelivered() {
		what = "the platform reported a failure, so what did not arrive is sent again"
	} else if d.Next > 0 && d.visible() {
		what = fmt.Sprintf("it goes on from part %d of %d; those before have receipts", d.Next+1, d.Parts)
	}
	switch a := (&account{settings: settings}); {
	case d.PartlyVisible && !allowed.Unknown:
		return skip(schemas.ReasonPartial, "some of a part is visible; --include-unknown sends that part again whole")
	case d.PartlyVisible:
		return d.change(actionReplay, schemas.ReasonPartial, what+", so some of it will show twice"), nil
	case d.Doubt == nil:
		return d.change(actionReplay, cmp.Or(d.Reason, string(d.Status)), what), nil
	case d.Doubt.inWindow(a, now):
		return d.change(actionReplay, "idempotent", what+" under its key, which the connector still knows"), nil
	case a.can(schemas.CanReconcile) && allowed.Unknown:
		return d.change(actionReplay, "reconcile", "the connector is asked first; unless it finds the message, "+what), nil
	case a.can(schemas.CanReconcile):
		return d.change(actionReplay, "reconcile", "the connector is asked first; only if the message is surely missing, "+what), nil
	case allowed.Unknown:
		return d.change(actionReplay, string(schemas.Unknown), what+", and may show twice"), nil
	}
	return skip(string(schemas.Unknown), "it may be visible already; look, then use outbox resolve or --include-unknown")
}

// queueForReplay puts an ended delivery back in its lane. Settled hooks and parts with a receipt stay as they are.
func (m *machine) queueForReplay(tx step.Tx, d *delivery, allowed permission) {
	m.rejoin(tx, m.account(tx, d.group()), d)
	d.InJob, d.Boot = true, m.boot // planReplay has just admitted it
	if len(d.failedParts()) > 0 && d.Doubt == nil {
		d.startResend(tx)
	}
	if doubt := d.Doubt; doubt != nil {
		doubt.Asked, doubt.Refused, doubt.Forced = 0, false, allowed.Unknown
	} else if !d.visible() {
		// Nothing shows, so it may be split anew: a wrong markup or limit could be why it failed.
		forgetParts(tx, d)
		d.Next, d.Upload = 0, nil
	}
	m.save(tx, d)
	emitEvent(tx, d, schemas.EventReplayed)
}
