package outbox_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// update hands the outbox news from the stage record about a conversation.
func (w *world) update(to string, update record.SessionUpdate) {
	w.T.Helper()
	r := &record.Record{Kind: record.Update, Channel: "demo", Account: "main", ConversationID: to, SessionKey: "session-" + to, Accepted: w.Now.UnixMicro()}
	r.Update.Set(&update)
	w.Write(record.Dispatch, r)
}

// fed reads what is new in the outbox's feed, as the stage record does.
func (w *world) fed() []record.SessionUpdate {
	w.T.Helper()
	return steptest.Rows[record.SessionUpdate](w.Rig, takeFeedOp, request{})
}

// takeFeed keeps the reader's cursor in the outbox's own state, which then stands in for that of the stage record.
func takeFeed(tx step.Tx, _ step.Call) (page step.Page, err error) {
	_, err = queue.OutboxFeed.Take(tx, tx, func(item []byte) error {
		r, err := record.Decode(item)
		if err != nil {
			return err
		}
		update, err := r.Update.Get()
		step.Add(&page, step.Number(uint64(len(page.Rows))), update)
		return err
	})
	return page, err
}

func (w *world) news() []string {
	w.T.Helper()
	return column(w.fed(), func(u record.SessionUpdate) string {
		switch {
		case u.Sent != nil:
			return words("said", string(u.Sent.Author.Kind), u.Sent.Author.Name, u.Sent.Payload.Text)
		case u.Question != nil:
			return fmt.Sprint("asked numbered=", u.Question.Numbered)
		case u.Delivery.Payload != nil:
			return words("now", u.Delivery.Payload.Text)
		}
		return string(u.Delivery.Status)
	})
}

func TestTheFeedHasOnlyWhatIsNotUsual(t *testing.T) {
	w := startWith(t, account("deny_to: [denied]", "message_sending"))
	w.hook = func(_ context.Context, _ schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error) {
		if r.To == "rewrite" || r.To == "cancel" {
			return schemas.HookAnswer{Action: schemas.HookAction(r.To), Text: "polite"}, nil
		}
		return schemas.HookAnswer{Action: schemas.HookAllow}, nil
	}
	w.when(to("gone"), 1, fail(errGone))
	for _, to := range []string{"usual", "rewrite", "cancel", "denied", "gone"} {
		w.say(to, "rude")
	}
	w.do(ops.OutboxReplay, request{})
	w.want("news", w.news(), "[now polite suppressed failed failed sent]")
}

func TestASendRequestJoinsItsConversationWhenItFallsDue(t *testing.T) {
	w := start(t, "")
	w.send(`{"to":"c1","text":"quiet","record":false}`)
	w.send(`{"to":"c1","text":"reminder","not_before":"` + w.Now.Add(time.Hour).Format(time.RFC3339) + `"}`)
	answer := w.send(`{"to":"c1","text":"refunded","author":{"kind":"Human","id":7,"name":"Ana"},"idempotency_key":"k"}`)
	w.send(`{"to":"c1","text":"refunded","idempotency_key":"k"}`)
	w.want("news", w.news(), "[said human Ana refunded]")
	w.want("author", w.is(idsOf(answer)[0], "sent").Author, "{human 7 Ana}")
	w.want("at the connector", column(w.calls, func(c call) schemas.Author { return c.Author }), "[{  } {human  Ana}]")
	w.Advance(time.Hour + time.Second)
	w.want("news", w.news(), "[said system reminder]")
	w.want("a user", w.send(`{"to":"c1","text":"a","author":{"kind":"user"}}`).Reason, schemas.ReasonInvalid)
}

var takeover = record.SessionUpdate{State: &record.StateChange{From: schemas.SessionActive, To: schemas.SessionPaused}}

func TestATakeoverDropsTheAgentsUnsentReplies(t *testing.T) {
	w := start(t, "")
	w.away = true
	dropped, other := w.say("c1", "bot"), w.say("c2", "bot")
	w.say("c3", "a person will help")
	w.update("c1", takeover)
	w.update("c3", record.SessionUpdate{State: &record.StateChange{From: schemas.SessionActive, To: schemas.SessionNeedsHuman}})
	w.send(`{"to":"c1","text":"human"}`)
	w.Advance(time.Millisecond)
	w.is(dropped, "cancelled taken_over")
	w.Restart()
	w.away = false
	w.Advance(2 * time.Second)
	w.say("c1", "after the hand-back")
	w.is(other, "sent")
	w.shows("c1", "human", "after the hand-back")
	w.shows("c3", "a person will help")
}

func TestTheAgentNeverSpeaksAfterAHumanWhoOvertookTheTakeover(t *testing.T) {
	w := start(t, "")
	late := w.record(w.reply("c1", "bot"))
	w.sessions = map[string]schemas.Session{"session-c1": {Channel: "demo", Account: "main", To: "c1", State: schemas.SessionPaused}}
	w.Advance(time.Millisecond)
	w.send(`{"session_key":"session-c1","text":"human","author":{"kind":"human"}}`)
	w.Write(record.Dispatch, late)
	w.shows("c1", "human")
}

func TestATakeoverRemovesAPreview(t *testing.T) {
	w := start(t, "capabilities: [edit, delete]")
	draft := w.reply("c1", "I think")
	draft.Op = record.Preview
	w.write(draft)
	w.shows("c1", "I think")
	w.update("c1", takeover)
	w.Advance(time.Second)
	w.shows("c1")
	w.is(draft.DeliveryID, "cancelled taken_over")
}

var refund = schemas.Payload{Text: "Refund?", Buttons: []schemas.Button{{ID: "y", Label: "Yes *now*", Style: "primary"}, {Label: "No"}}}

func TestButtonsGiveWayToTheChoice(t *testing.T) {
	w := start(t, "capabilities: [buttons, edit], markup: telegram")
	id := w.deliver("c1", refund)
	asked, shown := w.fed()[0].Question, w.calls[0].Buttons
	w.want("choices", asked.Choices, []record.Choice{{Token: shown[0].Token, ID: "y", Label: "Yes *now*"}, {Token: shown[1].Token, ID: "No", Label: "No"}})
	w.want("terms", fmt.Sprint(asked.Who, asked.ExpiresAt.Sub(w.Now), len(shown[0].Token) <= 40, shown[0].Token != shown[1].Token), "[user-c1] 24h0m0s true true")
	w.want("question", w.is(id, "sent").Question, "&{open  }")

	w.SetRoom(step.Room{KeepSince: w.Now.Add(time.Minute)})
	w.Advance(2 * time.Minute)
	w.SetRoom(step.Room{})
	w.Restart()
	w.when(op("edit"), 1, fail(errLost))
	ending := record.SessionUpdate{Ending: &record.QuestionEnding{DeliveryID: id, ChoiceID: "y", Label: "Yes *now*", SenderID: "ana"}}
	w.update("c1", ending)
	w.update("c1", ending)
	w.Advance(2 * time.Second)
	w.shows("c1", "Refund?\n\n✓ Yes *now*")
	w.want("calls", column(w.calls, func(c call) string { return fmt.Sprint(c.op, len(c.Buttons)) }), "[send2 edit0 edit0]")
	w.want("question", w.is(id, "sent").Question, "&{answered y ana}")
	w.want("rows, notices", []int{len(w.list(filter{})), len(w.sent)}, "[1 1]")
}

func TestAClickMayComeBeforeTheAnswerToItsSend(t *testing.T) {
	w := start(t, "capabilities: [buttons, edit]")
	w.when(op("send"), 1, w.slowly(time.Second))
	id := w.deliver("c1", refund)
	w.update("c1", record.SessionUpdate{Ending: &record.QuestionEnding{DeliveryID: id, ChoiceID: "No", Label: "No"}})
	w.Advance(time.Second)
	w.shows("c1", "Refund?\n\n✓ No")
}

func TestChoicesAreNumberedWhereThereAreNoButtons(t *testing.T) {
	w := start(t, "markup: irc")
	w.deliver("c1", refund)
	w.shows("c1", "Refund?", "1. Yes *now*", "2. No")
	w.want("news", w.news(), "[asked numbered=true]")

	w.reload(account("capabilities: [buttons]", ""))
	w.when(func(c call) bool { return len(c.Buttons) > 0 }, always, fail(channel.Rejected("bad_keyboard", nil)))
	w.want("left out", leftOut(w.is(w.deliver("c2", refund), "sent")), "[buttons bad_keyboard]")
	w.shows("c2", "Refund?", "1. Yes *now*\n2. No")
	w.want("news", w.news(), "[asked numbered=false asked numbered=true]")
}

func TestButtonsAreOnTheLastPart(t *testing.T) {
	w := start(t, "capabilities: [buttons, media, edit, delete], max_length: 5")
	w.caption = 100
	reply := w.reply("c1", "one")
	reply.Op = record.Preview
	w.write(reply)
	reply.Op, reply.Payload = record.Deliver, schemas.Payload{Text: "one\ntwo", Buttons: refund.Buttons, Media: []schemas.Media{{URL: "u"}}}
	w.write(reply)
	w.shows("c1", "<u>", "one", "two")
	w.want("calls", column(w.calls, func(c call) string { return fmt.Sprint(c.op, len(c.Buttons)) }), "[send0 send0 send0 send2 delete0]")
}

func TestAQuestionThatFailedIsWithdrawnAndAskedAnewByAReplay(t *testing.T) {
	w := start(t, "")
	w.when(to("c1"), 1, fail(errGone))
	id := w.deliver("c1", refund)
	w.want("question", w.is(id, "failed rejected gone").Question, nil)
	w.do(ops.OutboxReplay, request{})
	w.want("news", w.news(), "[asked numbered=true failed asked numbered=true sent]")
}

func (w *world) report(to string, report schemas.ReachReport) {
	w.T.Helper()
	w.update(to, record.SessionUpdate{Reach: &report})
}

func TestReachNeverMovesBackwards(t *testing.T) {
	w := start(t, "")
	id := w.say("c1", "a")
	receipt := asJSON(t, w.is(id, "sent").Receipt)
	w.report("c2", schemas.ReachReport{MessageID: "p1", State: schemas.ReachFailed})
	for _, state := range []schemas.ReachState{"delivered", "sent", "failed", "read", "read", "delivered", "eaten"} {
		w.report("c1", schemas.ReachReport{MessageID: "p1", State: state})
	}
	row := w.is(id, "sent")
	w.want("reach, receipt", []string{string(row.Reach.State), asJSON(t, row.Receipt)}, []string{"read", receipt})
	w.want("events", w.events(id), "[queued sent reach delivered reach read]")
}

func TestAReportMayPrecedeTheAnswerToItsSend(t *testing.T) {
	for _, byKey := range []bool{true, false} {
		w := start(t, "")
		w.script = w.slowly(time.Second)
		id := w.say("c1", "a")
		report := schemas.ReachReport{MessageID: "p1", State: schemas.ReachFailed, Code: "131047"}
		if byKey {
			report.Key = w.calls[0].Key
		}
		w.report("c1", report)
		w.Advance(time.Second)
		w.want("reach", w.is(id, "sent undelivered 131047").Reach.State, schemas.ReachFailed)
	}
}

func TestALateFailureIsListedAndReplayed(t *testing.T) {
	w := start(t, "max_length: 3")
	w.dedupe = true
	id := w.say("c1", "one two end")
	failure := schemas.ReachReport{Key: w.calls[1].Key, State: schemas.ReachFailed, Code: "131026"}
	w.report("c1", failure)
	w.want("causes", steptest.Rows[schemas.Cause](w.Rig, ops.OutboxCauses, request{}), "[{demo main failed undelivered 131026 1}]")
	w.skip(30 * 24 * time.Hour)
	w.want("listed as failed, as sent, counted", []int{w.count("failed"), w.count("sent"), w.accountStatus().Deliveries[schemas.Failed]}, "[1 1 1]")

	w.want("replay", w.do(ops.OutboxReplay, request{}), "[c1 replay undelivered]")
	w.report("c1", failure)
	w.shows("c1", "one", "two", "end", "two")
	w.want("reach", w.is(id, "sent").Reach, nil)
	w.want("news", w.news(), "[partial_failed sent]")
	w.want("failed", w.count("failed"), 0)
}

func TestALateFailureEndsWithADeliveryOrACancel(t *testing.T) {
	w := start(t, "")
	arrives, dismissed := w.say("c1", "a"), w.say("c1", "b")
	w.report("c1", schemas.ReachReport{MessageID: "p1", State: schemas.ReachFailed})
	w.report("c1", schemas.ReachReport{MessageID: "p2", State: schemas.ReachFailed})
	w.want("seen", w.is(arrives, "sent undelivered").Seen, schemas.SeenNothing)
	w.report("c1", schemas.ReachReport{MessageID: "p1", State: schemas.ReachDelivered})
	w.do(ops.OutboxCancel, named(dismissed))
	w.is(arrives, "sent")
	w.is(dismissed, "sent resolved")
	w.skip(30 * 24 * time.Hour)
	w.want("rows", len(w.list(filter{})), 0)
}

func TestAReportSettlesAnUnknownSend(t *testing.T) {
	for name, tc := range map[string]struct {
		delivery string
		state    schemas.ReachState
		want     string
		shows    string
	}{
		"parked":         {"", "delivered", "sent", "two"},
		"parked, failed": {"", "failed", "failed undelivered", ""},
		"to be resent":   {", on_unknown: resend", "sent", "sent", "two"},
	} {
		w := start(t, "max_length: 3"+tc.delivery)
		w.when(op("send"), 1, fail(errLost))
		id := w.say("c1", "one two")
		w.report("c1", schemas.ReachReport{Key: id + ":1", State: "read"}) // never tried
		w.report("c1", schemas.ReachReport{Key: w.calls[0].Key, MessageID: "wamid", State: tc.state})
		row := w.is(id, tc.want)
		w.want(name, strings.Join(w.texts("c1"), " "), tc.shows)
		if tc.state == schemas.ReachFailed {
			w.do(ops.OutboxReplay, request{})
			w.shows("c1", "one", "two")
			w.is(id, "sent")
		} else {
			w.want("receipt", row.Receipt.PrimaryPlatformMessageID, "wamid")
		}
	}
}

func TestAfterTheReplyWindowOnlyATemplateIsSent(t *testing.T) {
	w := startWith(t, strings.Replace(account("capabilities: [template]", ""), "fake", "windowed", 1))
	session := schemas.Session{Channel: "demo", Account: "main", To: "c1", LastInboundAt: w.Now.Add(-25 * time.Hour)}
	w.sessions = map[string]schemas.Session{"s": session}
	late := idsOf(w.send(`{"session_key":"s","text":"hello"}`))[0]
	w.is(late, "failed rejected window_closed")
	w.want("a template", w.send(`{"session_key":"s","template":{"name":"hello","language":"en"}}`).Status, schemas.Sent)
	session.LastInboundAt = w.Now
	w.sessions["s"] = session
	w.do(ops.OutboxReplay, named(late))
	w.is(late, "sent")
}

func TestAQuestionsTimeStartsWhenItIsSent(t *testing.T) {
	w := start(t, "")
	w.script, w.probe = fail(channel.AccountDown("down", nil)), func() error { return errLost }
	w.deliver("c1", schemas.Payload{Buttons: refund.Buttons, Ask: &schemas.Ask{ExpiresIn: "5m"}})
	w.Advance(20 * time.Minute)
	w.want("it is still open", w.fed()[1].Question.ExpiresAt.After(w.Now), true)
	w.script, w.probe = nil, nil
	w.Advance(time.Minute)
	w.want("its time", w.fed()[0].Question.ExpiresAt.Sub(w.calls[1].at), 5*time.Minute)
}

func TestASendCannotWriteIntoAnotherAccountsSession(t *testing.T) {
	w := start(t, "")
	w.sessions = map[string]schemas.Session{"theirs": {Channel: "demo", Account: "other", To: "c9"}}
	answer := w.send(`{"to":"c1","session_key":"theirs","text":"a"}`)
	w.want("session", w.is(idsOf(answer)[0], "sent").SessionKey, "")
}

func TestAQuestionThatEndedAsItsSendFailedStaysEnded(t *testing.T) {
	w := start(t, "")
	w.when(to("c1"), 1, fail(errGone))
	id := w.deliver("c1", refund)
	w.update("c1", record.SessionUpdate{Ending: &record.QuestionEnding{DeliveryID: id, Expired: true}})
	w.do(ops.OutboxReplay, request{})
	w.want("question", w.is(id, "sent").Question.State, schemas.QuestionExpired)
}
