package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

const lastLabel = "NO"

// ask makes a payload a question that expires within the run.
func (w *world) ask(payload *schemas.Payload) {
	payload.Buttons = []schemas.Button{{ID: "yes", Label: "YES"}, {ID: "no", Label: lastLabel}}
	payload.Ask = &schemas.Ask{ExpiresIn: pick(w, "2s", "20s")}
}

// showsChoices goes by what a person sees: buttons, or the end of the numbered list.
func (r *request) showsChoices() bool {
	return len(r.Buttons) > 0 || strings.HasSuffix(r.Text, lastLabel)
}

// standsForQuestion reports whether the outbox may edit a message of d when d's question ends.
// After an operator's word, which may be wrong, that is any of them: a preview whose last edit was lost, or a part that a replay is taken for.
func (m *message) standsForQuestion(d *delivery) bool {
	// A send request's payload is known only once it is answered, which a crash can put off until after its last part shows.
	return m.asks || (d.isQuestion && (m.isLastPart || d.resolved))
}

// answerQuestion has people react to a part of a question that has become visible: with
// no click, or with several, by whoever is there, and now and then with a made-up token.
func (w *world) answerQuestion(m *request) {
	conversation := schemas.Conversation{Kind: schemas.Direct, ID: m.To}
	if !slices.Contains(people, m.To) {
		conversation = schemas.Conversation{Kind: schemas.Group, ID: m.To, ThreadID: m.ThreadID}
	}
	for range pick(w, 0, 1, 2, 3) {
		w.written++
		e := schemas.Event{ID: messageMark + strconv.Itoa(w.written), Conversation: conversation, Sender: schemas.Sender{ID: m.To}, Text: pick(w, "1", "no")}
		if conversation.Kind == schemas.Group {
			e.Sender.ID = pick(w, people...)
		}
		if len(m.Buttons) > 0 {
			e.Kind, e.Text = schemas.KindInteraction, ""
			e.Interaction = &schemas.Interaction{Token: pick(w, m.Buttons[0].Token, m.Buttons[0].Token, m.Buttons[1].Token, "made-up")}
		}
		w.later(w.between(0, pick(w, 10*time.Millisecond, 3*time.Second)), func() { w.publish(m.account, codec.Marshal(&e)) })
	}
}

// noteEnding counts the times that the stage record tells the outbox that a question has ended.
func (w *world) noteEnding(r *record.Record) error {
	if r.Kind != record.Update {
		return nil
	}
	update, err := r.Update.Get()
	if err != nil || update.Ending == nil {
		return err
	}
	d := w.delivery(update.Ending.DeliveryID)
	d.questionEndings++
	w.say("the question %s ends: %+v", d.id, *update.Ending)
	w.injected["a question ends, expired: "+strconv.FormatBool(update.Ending.Expired)]++
	return nil
}

// checkQuestion checks a delivery that asks something, once everything has come to rest.
func (w *world) checkQuestion(d *delivery, row *schemas.Delivery) {
	// Only a replay can show a question again after it has ended.
	if d.questionEndings > 1+d.replays {
		w.violate(askedOnce, "the question %s ended %d times", d.id, d.questionEndings)
	}
	// The outbox can't know better than an operator who says that a send in doubt does not show.
	withdrawn := d.calledUnseen && row.Question == nil && row.Status != schemas.Sent
	if d.questionShown && !d.erased && !withdrawn && (d.questionEndings == 0 || row.Question == nil || row.Question.State == schemas.QuestionOpen) {
		w.violate(askedOnce, "the question %s was shown, has %d endings, and its row says %+v", d.id, d.questionEndings, row.Question)
	}
	var runs []string
	retries := 0
	for _, call := range w.calls {
		if call.answers == d.id && call.agent == mainAgent && !slices.Contains(runs, call.runID) {
			runs = append(runs, call.runID)
		}
	}
	for _, e := range w.events {
		retries += e.askedAgain
	}
	if len(runs) > min(d.questionEndings, 1+d.replays)+retries {
		w.violate(askedOnce, "the question %s ended %d times, and started the runs %v", d.id, d.questionEndings, runs)
	}
}

// openQuestion names a question that has yet to end or to be withdrawn, or is empty.
func (w *world) openQuestion() string {
	isOpen := func(row *schemas.Delivery) bool {
		return row.Question != nil && row.Question.State == schemas.QuestionOpen
	}
	for _, d := range w.deliveries {
		if (!d.isQuestion && !d.questionShown) || d.questionEndings > 0 {
			continue
		}
		mustEnd := d.questionShown && !d.erased && !d.calledUnseen
		if mustEnd || slices.ContainsFunc(query[schemas.Delivery](w, ops.OutboxList, schemas.OpRequest{IDs: []string{d.id}}), isOpen) {
			return d.id
		}
	}
	return ""
}
