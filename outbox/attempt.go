package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

var errTimedOut = channel.Unknown("timeout", errors.New("the connector did not answer in time"))

// call makes one call of the connector. The attempt is in this frame and the
// effect starts after its commit, so a part with no attempt was never sent.
func (m *machine) call(tx step.Tx, a *account, d *delivery, w work) error {
	now := tx.Now()
	if w == sendPart && d.Doubt == nil && d.needsUpload(a, now) {
		m.uploadFile(tx, a, d)
		return nil
	}
	next := a.nextTo[d.Plan.To]
	if w == editPart && d.Preview.UnansweredUntil != 0 { // a draft that landed after it would take the reply's place
		next = slices.MaxFunc([]time.Time{next, d.Preview.UnansweredUntil.time().Add(grace)}, time.Time.Compare)
	}
	if next.After(now) {
		m.sleep(tx, d, next)
		m.save(tx, d)
		return nil
	}
	a.spend(tx, d.Plan.To)
	deadline := now.Add(a.settings.Delivery.Timeout)
	if w == sendPart && (d.Upload == nil || d.Upload.Handle == "") {
		deadline = deadline.Add(transferTime(d.nextFile()))
	}
	if w != reconcile && d.Doubt != nil && d.Doubt.inWindow(a, now) && d.Doubt.windowEnd(a).Before(deadline) {
		deadline = d.Doubt.windowEnd(a) // any later, and the connector would no longer know the key
	}
	if w == postPreview && d.Doubt == nil {
		d.Preview.Posted, _ = content(tx, d, 0)
	}
	if w != reconcile && w != editPreview { // neither can leave a message behind
		d.Tries++
		d.begin(attempt{Work: w, Part: d.Next, Started: toMillis(now), Deadline: notBefore(deadline)})
		d.Status = schemas.Sending
	}
	if (w == sendPart || w == editPart) && d.Doubt == nil && d.showsChoices(d.slot(d.Next)) {
		openQuestion(tx, d)
	}
	var files channel.Files
	if len(d.Payload.Media) > 0 {
		files = filesOf(a.roster, d.Channel, d.Account)
	}
	part, adapter, f := newPart(tx, a, d, w, deadline), a.settings.Adapter, m.startFlight(tx, a, d, w)
	if w == editPreview {
		f.unansweredUntil, d.Preview.UnansweredUntil = d.Preview.UnansweredUntil, max(d.Preview.UnansweredUntil, notBefore(deadline))
	}
	m.save(tx, d)

	setDeadline(tx, f.key, deadline, func(tx step.Tx) error { return m.answered(f, channel.Result{}, errTimedOut)(tx) })
	tx.Go(f.key, func(ctx context.Context, post func(step.Step) error) step.Step {
		var res channel.Result
		err := guard.Call(func() (err error) {
			part.Media = channel.WithDownloadURLs(files, part.Media)
			res, err = invoke(ctx, adapter, w, part)
			return err
		})
		if err == nil && res.Finalization != nil && !res.Suppressed && (w == sendPart || w == editPart) {
			return m.finalize(ctx, post, f, res)
		}
		return m.answered(f, res, err)
	})
	return nil
}

// invoke calls an op whose capability the account declares; the roster has checked that the adapter has it.
func invoke(ctx context.Context, adapter channel.Adapter, w work, part schemas.Part) (channel.Result, error) {
	switch w {
	case editPart, editPreview, editButtons:
		return adapter.(channel.Editor).Edit(ctx, part)
	case dropPreview:
		return channel.Result{}, adapter.(channel.Deleter).Delete(ctx, part)
	case react:
		return channel.Result{Kind: reactionKind}, adapter.(channel.Reactor).React(ctx, part)
	case reconcile:
		return adapter.(channel.Reconciler).Reconcile(ctx, part)
	}
	return adapter.Send(ctx, part)
}

func newPart(r step.Reader, a *account, d *delivery, w work, deadline time.Time) schemas.Part {
	part := schemas.Part{
		DeliveryID: d.id, Part: d.Next, Parts: max(d.Parts, 1), Attempt: max(d.Tries, 1), Deadline: deadline,
		To: d.Plan.To, ThreadID: d.Plan.ThreadID, Silent: d.Payload.Silent && a.can(schemas.CanSilent), Reply: d.Plan, Traceparent: d.Traceparent,
	}
	if w == reconcile {
		w, part.FirstAttemptAt = d.Doubt.Work, d.Doubt.Since.time()
	}
	part.Key = d.key(w, d.Next)
	switch w {
	case editPart, editPreview, dropPreview:
		part.MessageID = d.Preview.MessageID
	case editButtons:
		part.MessageID = d.MessageID
	}
	switch w {
	case dropPreview:
		part.Part = 0
	case postPreview:
		part.Text = d.Preview.Posted
	default:
		partMessage(r, a, d, &part)
	}
	if author := d.author(); author.Kind == schemas.AuthorHuman {
		part.Author = schemas.Author{Kind: author.Kind, Name: author.Name}
	}
	if d.anchored(a) {
		part.ReplyToID = d.Plan.ReplyToID
	}
	return part
}

// reactionKind is the kind of a reaction's result.
const reactionKind = "reaction"

// anchored reports whether part Next goes out as a reply to the plan's message, as the first message of a delivery does.
func (d *delivery) anchored(a *account) bool {
	if d.Plan.ReplyToID == "" || !a.can(schemas.CanReplyTo) || d.Closes != "" || d.slot(d.Next).kind == reactionPart {
		return false
	}
	earlierMessage := func(res result) bool { return res.Part < d.Next && res.Kind != reactionKind }
	return d.Next == 0 || (d.Spilled == 0 && !slices.ContainsFunc(d.Results, earlierMessage))
}

// outcome is a call's answer, cut to what a row may keep.
type outcome struct {
	schemas.ConnectorAnswer
	kind string
	// absent is true if nobody took the call, and timedOut if nobody answered it.
	absent, timedOut bool
}

// wait returns how long the connector asked to wait.
func (o *outcome) wait() time.Duration {
	return time.Duration(min(max(o.RetryAfterMS, 0), maxRetryAfter.Milliseconds())) * time.Millisecond
}

func newOutcome(res channel.Result, err error) *outcome {
	o := &outcome{ConnectorAnswer: channel.Answer(res, classifyStoreError(err)), kind: safeCode(res.Kind)}
	// An adapter that wraps ErrAbsent in a verdict of its own is taken at that verdict.
	o.absent = errors.Is(err, channel.ErrAbsent) && o.Status == schemas.AttemptNotDispatched
	o.timedOut = errors.Is(err, errTimedOut) || errors.Is(err, context.DeadlineExceeded)
	o.Code, o.Error = safeCode(o.Code), fit.Text(o.Error, maxErrorBytes)
	return o
}

// answered returns the step that commits a call's outcome. It runs on the effect's goroutine, so it only reads the answer.
func (m *machine) answered(f *flight, res channel.Result, err error) step.Step {
	o := newOutcome(res, err)
	return m.endFlight(f, func(tx step.Tx, d *delivery) error {
		if f.work == editPreview && o.Status != schemas.AttemptUnknown {
			d.Preview.UnansweredUntil = f.unansweredUntil
		}
		f.account.noteAnswer(tx, f, d, o)
		if o.Status == schemas.AttemptNotDispatched && f.work != reconcile {
			postponeQuestion(tx, f.account, d)
		}
		if o.absent {
			m.withdraw(tx, d)
			return nil
		}
		return m.conclude(tx, f, d, o)
	})
}

// withdraw takes back an attempt that reached nobody.
func (m *machine) withdraw(tx step.Tx, d *delivery) {
	if d.open() != nil {
		d.Attempts, d.Tries = d.Attempts[:len(d.Attempts)-1], d.Tries-1
		d.Status = schemas.Queued
		if d.Tries > 0 {
			d.Status = schemas.Retrying
		}
	}
	m.requeue(tx, d)
}

// finalize commits a send's early receipt, and then waits for its late result.
// A crash or a failure in between keeps the early receipt: the part is never sent again.
func (m *machine) finalize(ctx context.Context, post func(step.Step) error, f *flight, early channel.Result) step.Step {
	a := f.account
	done := func(late *outcome) step.Step {
		return m.endFlight(f, func(tx step.Tx, d *delivery) error {
			m.amend(tx, d, late)
			return m.proceed(tx, a, d)
		})
	}
	first := newOutcome(early, nil)
	storeEarly := func(tx step.Tx) error {
		d, err := m.cached(tx, f.id) // nothing ends a delivery whose attempt is open
		if err != nil {
			return err
		}
		a.noteAnswer(tx, f, d, first)
		d.open().close(tx.Now(), &first.ConnectorAnswer)
		m.recordVisible(tx, a, d, f.work, first)
		m.save(tx, d)
		setDeadline(tx, f.key, tx.Now().Add(a.settings.Delivery.Timeout), done(newOutcome(channel.Result{}, errTimedOut)))
		return nil
	}
	stopped := post(func(tx step.Tx) error { return m.isolate(tx, f.id, f.lane, storeEarly) })
	if stopped != nil {
		return nil
	}
	var late channel.Result
	err := guard.Call(func() (err error) {
		late, err = early.Finalization(ctx)
		return err
	})
	return done(newOutcome(late, err))
}
