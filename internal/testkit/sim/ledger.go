package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// ledger is what the simulator knows from outside the machines: what it put
// in, what the peers saw, and the records in the logs. It reads no machine's rows.
type ledger struct {
	written    int // numbers messages, send requests and agents' calls
	accepted   []*accepted
	events     []*inbound
	calls      []*agentCall
	deliveries []*delivery
	// handed and queued count the deliveries as they appear in the logs of dispatch and the outbox.
	handed, queued int
	paused         bool
	// reactions counts the times that an operator acted on a delivery that had just gone wrong.
	reactions int
	// erasing is true once an operator has asked for an erasure, which takes names out of rows.
	erasing bool
}

// maxReactions bounds those, since each replay that fails at once would call for several more.
const maxReactions = 40

// accepted is a message of the raw stream.
type accepted struct {
	trace  string
	events int
	refs   []string // that ingest gave its events
}

// inbound is an event.
type inbound struct {
	ref string
	// entered is its first record in ingest's log, and place counts those before it.
	entered  *record.Record
	place    int
	outcomes []*record.Record
	// askedAgain counts the operator's retries, and retried those that were answered.
	askedAgain, retried int
	calledBack          bool
}

type agentCall struct {
	id, runID, agent, session string
	messageID                 string
	messageIDs                []string
	answered                  bool
	answer                    []string
	// answers is the question whose answer or expiry started the run, if any.
	answers string
	// stale is true if a node made it after another had taken over. Its answer can't be committed.
	stale bool
}

type delivery struct {
	id, account string
	// owed is true once dispatch has committed it, or a send request's answer has named it.
	owed, fromAgent bool
	words           []string
	handed, queued  int

	// status and reason are those of its last stage event.
	status   schemas.DeliveryStatus
	reason   string
	endings  int
	told     int
	verdicts map[schemas.Hook]schemas.HookAction
	// outOfLine is true if it may pass others of its lane, or be passed.
	outOfLine bool

	// isQuestion is true if it has buttons, and questionShown once its last part, which has them, was visible.
	isQuestion, questionShown bool
	questionEndings, replays  int
	erased                    bool
	hasFiles                  bool

	// asked counts the operator's commands that each allow one more copy of a part.
	asked, approved int
	resolved        bool
	// calledUnseen is true once an operator has resolved it as failed, rightly or not.
	calledUnseen bool
	// withheld is what the connector chose not to send. uneditable is true once it refused a preview's last edit.
	withheld   []string
	uneditable bool
}

// find returns the first of items that matches, after adding fresh() if there is none.
func find[T any](items *[]*T, matches func(*T) bool, fresh func() *T) *T {
	if i := slices.IndexFunc(*items, matches); i >= 0 {
		return (*items)[i]
	}
	*items = append(*items, fresh())
	return (*items)[len(*items)-1]
}

func (l *ledger) event(ref string) *inbound {
	return find(&l.events, func(e *inbound) bool { return e.ref == ref }, func() *inbound { return &inbound{ref: ref, place: len(l.events)} })
}

func (l *ledger) delivery(id string) *delivery {
	return find(&l.deliveries, func(d *delivery) bool { return d.id == id },
		func() *delivery { return &delivery{id: id, verdicts: map[schemas.Hook]schemas.HookAction{}} })
}

func (l *ledger) called(id string, request *schemas.Context) *agentCall {
	call := &agentCall{
		id: id, runID: request.RunID, agent: request.Agent, session: request.SessionKey,
		messageID: request.MessageID, messageIDs: slices.Clone(request.MessageIDs),
	}
	if request.Interaction != nil {
		call.answers = request.Interaction.DeliveryID
	}
	l.calls = append(l.calls, call)
	return call
}

// witness reads a frame as it becomes whole in its log.
func (w *world) witness(stage record.Stage, frame *commit.Frame) error {
	w.files.noteNamed(frame)
	if stage != record.Ingest && stage < record.Recording {
		return nil
	}
	for _, data := range frame.Records {
		r, err := record.Decode(data)
		if err != nil {
			return err
		}
		if !isListedReason(stage, r) {
			w.violate(sound, "%s gives the reason %q, which metrics don't know", stage, r.Reason)
		}
		if r.Reason == schemas.ReasonInternalError {
			w.violate(sound, "%s reports an internal error for %s: %s", stage, r.Ref, r.Error)
		}
		switch stage {
		case record.Ingest:
			w.entered(r)
		case record.Recording:
			if r.Kind == record.Inbound && !slices.ContainsFunc(w.events, func(known *inbound) bool { return known.ref == r.Ref }) {
				w.event(r.Ref).entered = r // the expiry of a question, which is born here
			}
		case record.Dispatch:
			err = w.dispatched(r)
		case record.Finalize:
			w.say("outcome of %s (%s): %s %s %s", r.MessageID, r.Ref, r.Outcome, r.Admission, r.Reason)
			w.injected["outcome "+r.Outcome+" "+r.Reason]++
			w.event(r.Ref).outcomes = append(w.event(r.Ref).outcomes, r)
		default:
			w.noted(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isListedReason reports whether the reason of an outcome, or of a delivery's status, is in the list of its kind.
func isListedReason(stage record.Stage, r *record.Record) bool {
	switch {
	case r.Reason == "":
	case stage == record.Finalize:
		return slices.Contains(schemas.EventReasons, r.Reason)
	case stage == record.Outbox:
		return slices.Contains(schemas.DeliveryReasons, r.Reason)
	}
	return true
}

func (w *world) entered(r *record.Record) {
	e := w.event(r.Ref)
	if e.entered == nil {
		raw := w.accepted[slices.IndexFunc(w.accepted, func(a *accepted) bool { return a.trace == r.Traceparent })]
		raw.refs = append(raw.refs, r.Ref)
	}
	e.entered = r
}

func (w *world) dispatched(r *record.Record) error {
	replies, err := r.Replies.Get()
	if err = errors.Join(err, w.noteEnding(r)); err != nil {
		return err
	}
	for _, reply := range *replies {
		switch reply.Op {
		case record.Preview:
			d := w.delivery(reply.DeliveryID)
			d.outOfLine = true // it leaves its lane between edits
		case record.Deliver:
			w.say("dispatch commits the reply %s to %s: %q", reply.DeliveryID, r.MessageID, reply.Payload.Text)
			d := w.delivery(reply.DeliveryID)
			if d.owed {
				w.violate(noDouble, "dispatch committed the delivery %s twice", d.id)
			}
			w.handed++
			d.isQuestion, d.hasFiles = len(reply.Payload.Buttons) > 0, len(reply.Payload.Media) > 0
			d.owed, d.fromAgent, d.words, d.handed = true, reply.FromAgent, payloadWords(reply.Payload), w.handed
		}
	}
	return nil
}

func (w *world) noted(r *record.Record) {
	d := w.delivery(r.Deliveries[0])
	w.say("delivery %s is %s %s %s", d.id, r.Outcome, r.Reason, r.Code)
	w.injected["delivery "+r.Outcome+" "+r.Reason]++
	if d.queued == 0 {
		w.queued++
		d.queued = w.queued
	}
	d.account, d.status, d.reason = r.Account, schemas.DeliveryStatus(r.Outcome), r.Reason
	if r.Outcome == schemas.EventReplayed {
		d.status, d.outOfLine = schemas.Queued, true
		d.replays++
	}
	d.erased = d.erased || d.reason == schemas.ReasonErased
	d.calledUnseen = d.calledUnseen || (d.reason == schemas.ReasonResolved && d.status != schemas.Sent)
	if d.status.Ended() {
		d.endings++
	}
	if d.status.Ended() && d.status != schemas.Sent && w.faultRate > 0 && w.reactions < maxReactions && w.chance(w.watchful) {
		w.reactions++
		w.later(w.between(0, pick(w, 50*time.Millisecond, 3*time.Second)), func() {
			w.operate(pick(w, ops.OutboxReplay, ops.OutboxReplay, ops.OutboxReplay, ops.OutboxResolve))
		})
	}
	// The lane goes on without a delivery that is held, or given up while a send may yet land.
	gaveUp := d.status == schemas.Unknown || d.reason == schemas.ReasonAdmissionRejected || d.reason == schemas.ReasonErased
	d.outOfLine = d.outOfLine || gaveUp || d.reason == schemas.ReasonHeldByHook
}

func (w *world) told(sent schemas.MessageSent) {
	d := w.delivery(sent.DeliveryID)
	if d.told++; d.told > d.endings {
		w.violate(noDouble, "message_sent was called %d times for %d ends of %s", d.told, d.endings, d.id)
	}
}
