package outbox_test

import (
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

// longQuestion takes two parts of 5 units, of which the second has the buttons.
var longQuestion = schemas.Payload{Text: "one\ntwo", Buttons: refund.Buttons, Ask: &schemas.Ask{ExpiresIn: "5m"}}

const shortParts = "capabilities: [buttons], max_length: 5"

var errCut = channel.Partial(channel.Result{MessageIDs: []string{"cut"}}, "cut", nil)

// lastNews returns the newest of the feed's questions and of its changes, each nil if there is none.
func (w *world) lastNews() (asked *record.Question, change *record.DeliveryChange) {
	for _, update := range w.fed() {
		if update.Question != nil {
			asked = update.Question
		} else {
			change = update.Delivery
		}
	}
	return asked, change
}

func TestAQuestionThatPartlyShowsKeepsItsTimeAndStaysOpen(t *testing.T) {
	w := start(t, shortParts)
	w.when(part(1), 1, fail(errCut))
	id := w.deliver("c1", longQuestion)
	w.when(part(1), always, fail(errBusy))
	w.do(ops.OutboxReplay, request{IncludeUnknown: true})
	w.do(ops.OutboxCancel, named(id))
	asked, change := w.lastNews()
	w.want("its time", asked.ExpiresAt.Sub(w.Now), 5*time.Minute)
	w.want("the last change", []any{change.Status, change.MayShow}, "[cancelled true]")
	w.want("question", w.is(id, "cancelled cancelled busy").Question.State, schemas.QuestionOpen)
}

func TestAQuestionWhoseLastPartFailedIsWithdrawnUntilAReplay(t *testing.T) {
	w := start(t, shortParts+", backoff: [1s]")
	w.when(part(1), 2, fail(errBusy))
	id := w.deliver("c1", longQuestion)
	w.Advance(2 * time.Second)
	_, change := w.lastNews()
	w.want("the last change", []any{change.Status, change.MayShow}, "[partial_failed false]")
	w.want("question", w.is(id, "partial_failed retries_exhausted busy").Question, nil)

	w.do(ops.OutboxReplay, request{})
	asked, _ := w.lastNews()
	w.want("the token of the button that shows", w.calls[len(w.calls)-1].Buttons[0].Token, asked.Choices[0].Token)
	w.want("question", w.is(id, "sent").Question.State, schemas.QuestionOpen)
}

func TestAQuestionFollowsTheReportsOnItsOwnPart(t *testing.T) {
	w := start(t, shortParts)
	id := w.deliver("c1", longQuestion)
	w.report("c1", schemas.ReachReport{MessageID: "p2", State: schemas.ReachFailed})
	w.want("after its failure", w.is(id, "sent undelivered").Question, nil)
	w.report("c1", schemas.ReachReport{MessageID: "p2", State: schemas.ReachDelivered})
	w.want("news", w.news(), "[asked numbered=false partial_failed asked numbered=false sent]")
	w.report("c1", schemas.ReachReport{MessageID: "p1", State: schemas.ReachFailed})
	w.want("after the failure of another part", w.is(id, "sent undelivered").Question.State, schemas.QuestionOpen)
}

func TestAQuestionInDoubtStaysOpenUntilAnOperatorSaysThatItFailed(t *testing.T) {
	w := start(t, shortParts)
	w.when(part(1), 1, fail(errLost))
	id := w.deliver("c1", longQuestion)
	w.want("in doubt", w.list(filter{})[0].Question.State, schemas.QuestionOpen)
	w.do(ops.OutboxResolve, request{IDs: []string{id}, As: schemas.Failed})
	_, change := w.lastNews()
	w.want("resolved", []any{change.Status, change.MayShow, w.list(filter{})[0].Question}, "[partial_failed false <nil>]")
}
