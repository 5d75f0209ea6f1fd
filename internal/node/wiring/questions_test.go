package wiring

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// click is a click on a button of the last question, made where a message like from would be written.
func (w *world) click(from schemas.Event, button int) schemas.Event {
	for _, part := range w.platform.posts {
		if len(part.Buttons) > button {
			from.Interaction = &schemas.Interaction{Token: part.Buttons[button].Token, Handle: "h"}
		}
	}
	from.Kind, from.Text = schemas.KindInteraction, ""
	return from
}

func (w *world) deliveryOf(post int) schemas.Delivery {
	return steptest.Rows[schemas.Delivery](w.Rig, ops.OutboxList, schemas.OpRequest{IDs: []string{w.platform.posts[post].DeliveryID}})[0]
}

func TestTheFirstClickOfTheOneAskedWins(t *testing.T) {
	w := start(t, withButtons+", debounce: 0s")
	ask := inGroup("ana", "ask", true)
	ask.Conversation.ThreadID = "t1"
	w.publish(ask)
	w.Now = w.Now.Add(30 * time.Hour)
	w.Restart()

	// The platform does not say that the click was in a thread.
	forged := w.click(inGroup("ana", "", false), 0)
	forged.Interaction.Token = "forged"
	w.ends(forged, "drop question_closed")
	w.ends(w.click(inGroup("bo", "", false), 0), "drop not_asked")
	winner := w.click(inGroup("ana", "", false), 1)
	winner.ID = "p1" // the id of the bot's own message
	w.ends(winner, "dispatch")
	w.ends(winner, "drop duplicate")
	w.ends(w.click(inGroup("ana", "", false), 0), "drop question_closed")
	w.Now = w.Now.Add(48 * time.Hour) // past the time at which it would have expired
	w.Advance(time.Minute)

	run, asked := w.lastRequest(), w.platform.posts[0].DeliveryID
	want(t, "runs", len(w.requests), 2)
	want(t, "the run", []any{run.SessionKey, run.BodyForAgent, run.Interaction}, []any{groupKey + ":thread:t1", "No way", &schemas.Choice{ID: "n", Label: "No way", DeliveryID: asked}})
	want(t, "where its reply goes", w.platform.posts[1].ThreadID, "t1")
	want(t, "edits that remove the buttons", []int{len(w.platform.edits), len(w.platform.edits[0].Buttons)}, []int{1, 0})
	var told []string
	for _, click := range w.platform.clicks {
		told = append(told, click.Refusal)
	}
	want(t, "what the clickers are told", told, []string{"This question is no longer open.", "This question is for someone else.", "", "This question is no longer open."})
	want(t, "stage events", w.sessionEvents(), []string{"asked", "answered"})
}

func TestANumberOrALabelAnswersWithNoMentionAndNoMerge(t *testing.T) {
	for _, answer := range []string{"2", " 2. ", "no  WAY!"} {
		w := start(t, plainText+", debounce: 1s")
		w.publish(inGroup("ana", "ask", true))
		w.Advance(time.Second)
		w.ends(inGroup("bo", answer, false), "drop not_asked")
		w.publish(inGroup("ana", "3", false))
		w.ends(inGroup("ana", answer, false), "dispatch")
		want(t, "the choice", []string{w.lastRequest().Interaction.ID, w.lastRequest().BodyForAgent}, []string{"n", "No way"})

		id := w.publish(inGroup("ana", answer, false))
		w.Advance(time.Second)
		want(t, "the same text afterwards", w.traces(schemas.Filter{MessageID: id})[0].Reason, schemas.ReasonMissingMention)
	}
}

func TestATypedAnswerMayReachPreflightBeforeRecordKnowsItsQuestion(t *testing.T) {
	w := start(t, open+", debounce: 0s, delivery: {capabilities: [thread]}")
	w.send(`{"to":"g1","text":"Old?","buttons":[{"id":"old1","label":"A"},{"id":"old2","label":"B"}]}`)
	w.Behind[record.Recording] = true
	w.send(`{"to":"g1","text":"Deploy?","buttons":[{"id":"go","label":"Go"},{"id":"wait","label":"Wait"}]}`)
	w.send(`{"to":"g1","thread_id":"t1","text":"In a thread?","buttons":[{"id":"t1","label":"A"},{"id":"t2","label":"B"}]}`)
	w.send(`{"to":"g2","text":"Elsewhere?","buttons":[{"id":"e1","label":"A"},{"id":"e2","label":"B"}]}`)
	want(t, "questions that show", len(w.platform.posts), 4)
	w.publish(inGroup("ana", "2", false))
	w.publish(dm("bo", "2"))
	w.Behind[record.Recording] = false
	w.Advance(2 * time.Second)

	choices := map[string]string{}
	for _, run := range w.requests {
		choices[run.SessionKey] = cmp.Or(run.Interaction, &schemas.Choice{ID: "none"}).ID
	}
	want(t, "the choice in each session", choices, map[string]string{groupKey: "wait", keyOf("bo"): "none"})
	for key := range w.State(record.Outbox) {
		if strings.HasPrefix(key, "^outbox topic") {
			t.Errorf("the feed keeps %q after it was read", key)
		}
	}
}

func TestAWordTypedWhileAQuestionWaitsToBeSentIsNoAnswer(t *testing.T) {
	w := start(t, plainText+", debounce: 0s")
	w.platform.busy = true
	w.publish(dm("ana", "ask"))
	w.ends(dm("ana", "yes"), "dispatch")
	want(t, "the choice before the question shows", w.lastRequest().Interaction, nil)

	w.platform.busy = false
	w.Advance(time.Minute)
	w.ends(dm("ana", "yes"), "dispatch")
	want(t, "the choice once it shows", w.lastRequest().Interaction, &schemas.Choice{ID: "y", Label: "Yes", DeliveryID: w.platform.posts[0].DeliveryID})
}

func TestAnUnansweredQuestionExpiresOnceAndTheAgentLearnsIt(t *testing.T) {
	w := start(t, withButtons)
	w.publish(dm("ana", "ask"))
	w.Now = w.Now.Add(49 * time.Hour)
	w.Restart()
	w.Restart()
	w.ends(w.click(dm("ana", ""), 0), "drop question_closed")
	run := w.lastRequest()
	want(t, "runs", len(w.requests), 2)
	want(t, "the run", []any{run.SessionKey, run.Interaction.Expired, w.platform.posts[1].To}, []any{keyOf("ana"), true, "chat-ana"})
	want(t, "the delivery", string(w.deliveryOf(0).Question.State), "expired")
}

func TestAResetClosesAQuestionWithNoRun(t *testing.T) {
	for name, reset := range map[string]func(*world){
		"in the chat":    func(w *world) { w.publish(dm("ana", "/reset")) },
		"by an operator": func(w *world) { w.change(ops.SessionsReset, plainly, keyOf("ana")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, withButtons)
			w.publish(dm("ana", "ask"))
			reset(w)
			w.ends(w.click(dm("ana", ""), 0), "drop question_closed")
			w.Now = w.Now.Add(49 * time.Hour)
			w.Restart()
			want(t, "runs and edits", []int{len(w.requests), len(w.platform.edits)}, []int{1, 1})
		})
	}
}

func TestASendRequestAsksAnyoneWhoIsAdmittedThere(t *testing.T) {
	w := start(t, "dm: {policy: open}, groups: {allow_from: [ana, bo]}, delivery: {capabilities: [buttons, edit]}")
	w.send(`{"to":"g1","text":"Deploy?","buttons":[{"id":"go","label":"Go"}]}`)
	w.ends(w.click(inGroup("eve", "", false), 0), "drop sender_denied")
	w.ends(w.click(dm("eve", ""), 0), "drop not_asked")
	w.ends(w.click(inGroup("bo", "", false), 0), "dispatch")
	want(t, "the run", []any{w.lastRequest().SessionKey, said(w.lastRequest().Transcript)}, []any{groupKey, []string{"system Deploy?"}})
	want(t, "sessions", w.listed(schemas.Filter{}), []string{"g1"})
	want(t, "what the stranger is told", w.platform.clicks[0].Refusal, "You can't answer this question.")
}

func TestAReactionToTheBotStartsARunWhereTheAccountSaysSo(t *testing.T) {
	w := start(t, open+", run_on: [reaction]")
	own := w.publish(inGroup("ana", "hi", true))
	react := func(messageID string, removed bool) schemas.Event {
		event := inGroup("bo", "", false)
		event.Kind, event.Reaction = schemas.KindReaction, &schemas.Reaction{Emoji: "👎", MessageID: messageID, Removed: removed}
		return event
	}
	w.ends(react(own, false), "handled reaction")
	w.ends(react("p1", false), "dispatch")
	w.ends(react("p1", true), "handled reaction")
	want(t, "the run", []any{len(w.requests), w.lastRequest().Kind, w.lastRequest().Reaction.Emoji}, []any{2, schemas.KindReaction, "👎"})
}

func TestReachIsReportedUnderTheMessagesOwnID(t *testing.T) {
	w := start(t, "dm: {policy: allowlist, allow_from: [ana]}")
	w.publish(dm("ana", "hi"))
	report := func(state schemas.ReachState) schemas.Event {
		return schemas.Event{ID: "p1", Kind: schemas.KindLifecycle, Conversation: dm("ana", "").Conversation, Status: &schemas.ReachReport{MessageID: "p1", State: state}}
	}
	w.ends(report(schemas.ReachRead), "handled reach")
	w.ends(report(schemas.ReachDelivered), "handled reach")
	w.ends(report(schemas.ReachRead), "drop duplicate")
	want(t, "reach", w.deliveryOf(0).Reach.State, schemas.ReachRead)
}

func TestEraseClosesTheSendersQuestionsWithNoRun(t *testing.T) {
	w := start(t, withButtons)
	w.publish(dm("ana", "ask"))
	w.publish(inGroup("ana", "ask", true))
	w.change(ops.Erase, schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: "ana"}})
	w.wantNowhere("No way")
	w.publish(dm("bo", "ask"))
	w.Now = w.Now.Add(49 * time.Hour)
	w.Restart()
	want(t, "runs, and whose the last is", []any{len(w.requests), w.lastRequest().SessionKey}, []any{4, keyOf("bo")})
}

func TestAQuestionInDoubtCanBeAnsweredAfterItsDeliveryIsCancelled(t *testing.T) {
	w := start(t, withButtons)
	w.platform.losesAnswers = true
	w.publish(dm("ana", "ask"))
	w.platform.losesAnswers = false
	w.change(ops.OutboxCancel, plainly, w.platform.posts[0].DeliveryID)
	want(t, "the delivery", w.deliveryOf(0).Status, schemas.Cancelled)
	w.ends(w.click(dm("ana", ""), 0), "dispatch")
	want(t, "the question", w.deliveryOf(0).Question.State, schemas.QuestionAnswered)
}
