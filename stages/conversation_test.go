package stages

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func (b *backRig) erase(sender string) {
	b.T.Helper()
	steptest.Rows[schemas.Change](b.Rig, ops.Erase, schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: sender}})
}

// wantThread checks what an operator sees of a chat: each entry's author, text and marks.
func (b *backRig) wantThread(chat string, want ...string) {
	b.T.Helper()
	var got []string
	for _, e := range b.session(backKey(chat)).Transcript {
		line := fmt.Sprintf("%s %s %s", e.Author.Kind, e.Text, e.Status)
		if e.Edited {
			line += " (edited)"
		}
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	backWant(b.T, "thread", got, want)
}

// wantTranscript checks what the agent is passed with the next message of a chat.
func (b *backRig) wantTranscript(chat string, want ...string) {
	b.T.Helper()
	b.helper.script = nil
	b.say(fmt.Sprint("next", len(b.refs)), chat, "next")
	backWant(b.T, "transcript", backTranscript(b.helper.last().Transcript), want)
}

// wantNowhere checks that dispatch's state holds no such text.
func (b *backRig) wantNowhere(text string) {
	b.T.Helper()
	for key, value := range b.State(record.Dispatch) {
		if strings.Contains(value, text) {
			b.T.Errorf("dispatch still holds %q: %q", key, value)
		}
	}
}

// update passes news of a chat's session down from the stage before record.
func (b *backRig) update(chat string, update record.SessionUpdate) {
	r := &record.Record{Kind: record.Update, Channel: "demo", Account: "main", Agent: "helper", SessionKey: backKey(chat)}
	r.Facts.Set(&record.Facts{SessionID: b.session(backKey(chat)).SessionID})
	r.Update.Set(&update)
	b.Write(record.Assemble, r)
}

func TestOperatorSeesWaitingMessagesAndTheAgentSeesExchanges(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 2"})
	release := b.helper.hold("a")
	for _, text := range []string{"a", "b", "c"} {
		b.say(text, "c1", text)
	}
	b.Restart()
	b.wantThread("c1", "user a", "user b", "user c")
	release()
	b.Run()
	b.wantThread("c1", "user a", "user b", "user c", "agent re:a", "agent re:b", "agent re:c")
	b.wantTranscript("c1", "user b", "assistant re:b", "user c", "assistant re:c")
	b.wantNoJobs()
}

func TestSessionKeepsItsLastMessagesWhateverTheAgent(t *testing.T) {
	for keep, want := range map[int][]string{0: nil, 3: {"agent re:b", "user c", "agent re:c"}} {
		b := backStart(t, backConfig{top: fmt.Sprintf("session: {keep: %d}", keep)})
		for _, text := range []string{"secret", "b", "c"} {
			b.say(text, "c1", text)
		}
		b.wantThread("c1", want...)
		b.wantNowhere("secret")
		backWant(t, "transcript", b.helper.last().Transcript, nil)
	}
}

func TestConversationHoldsWhatThePersonSaw(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 9"})
	for _, text := range []string{"a", "b", "c"} {
		b.say(text, "c1", text)
	}
	replies := b.replies()
	for _, change := range []record.DeliveryChange{
		{DeliveryID: replies[0].DeliveryID, Payload: &schemas.Payload{Text: "rewritten"}},
		{DeliveryID: replies[1].DeliveryID, Status: schemas.Cancelled},
		{DeliveryID: replies[2].DeliveryID, Status: schemas.Failed},
		{DeliveryID: replies[2].DeliveryID, Status: schemas.Sent},
	} {
		b.update("c1", record.SessionUpdate{Delivery: &change})
	}
	b.update("c1", record.SessionUpdate{Sent: &record.Sent{
		DeliveryID: "d1", To: "room", Author: schemas.Author{Kind: schemas.AuthorHuman, Name: "Eve"}, Payload: schemas.Payload{Text: "I refunded you"},
	}})
	b.wantThread("c1", "user a", "agent rewritten", "user b", "agent re:b cancelled", "user c", "agent re:c", "human I refunded you")
	b.wantTranscript("c1", "user a", "assistant rewritten", "user b", "user c", "assistant re:c", "assistant I refunded you")
	b.erase("c1")
	b.wantThread("c1")
}

// backOverheard shows the turn what ana said before, and quotes her.
func backOverheard(_ *record.Record, _ *record.Facts, c *schemas.Context) {
	ana := schemas.Sender{ID: "ana", Name: "Ana"}
	c.History = []schemas.HistoryEntry{{MessageID: "h1", Sender: ana, Text: "secret aside"}}
	c.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{ID: "h1", Sender: ana, Text: "secret aside"}}
	c.Body = "[history] secret aside\n" + c.Body
}

func TestChatterAndQuotesOutlastTheirTurn(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 2"})
	b.say("m1", "g1", "why?", backInGroup("bo"), backOverheard)
	backWant(t, "a run's transcript repeats nothing of its request", b.helper.last().Transcript, nil)
	b.say("m2", "g1", "really?", backInGroup("bo"), backOverheard) // a connector's own history comes again
	b.wantTranscript("g1", "user Ana: secret aside", "user bo: why?", "assistant re:why?", "user bo: really?", "assistant re:really?")
	backWant(t, "quote", b.helper.last().Transcript[1].Supplemental.Quote.Text, "secret aside")
	b.erase("ana")
	b.wantNowhere("secret")
	backWant(t, "entries that stay", len(b.session(backKey("g1")).Transcript), 6)
}

func TestEditReplacesItsEntry(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 5"})
	edit := func(noRun string) backEdit {
		return func(r *record.Record, f *record.Facts, _ *schemas.Context) {
			r.MessageID, f.Edited, f.NoRun = "m1", true, noRun
		}
	}
	b.say("m1", "c1", "one")
	b.say("e1", "c1", "two", edit(schemas.ReasonEdited))
	b.wantThread("c1", "user two (edited)", "agent re:one")
	b.say("e2", "c1", "three", edit(""))
	backWant(t, "the request says edited", b.helper.last().Edited, true)
	b.wantThread("c1", "user three (edited)", "agent re:one", "agent re:three")
	b.wantEnds("m1 done dispatch", "m1 handled handled edited", "m1 done dispatch")
}

func TestEditOfAMergedMessageReplacesOnlyItsWords(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.answer(nil, nil)
	b.say("m3", "c1", "one\nthree", backWithFacts(func(f *record.Facts) { f.MessageIDs, f.TextEnds = []string{"m1", "m2", "m3"}, []int{3, 3, 9} }))
	for i, edit := range [][2]string{{"m3", "3"}, {"m2", "two"}, {"m1", "first"}, {"m2", "2"}} {
		b.say(fmt.Sprint("e", i), "c1", edit[1], func(r *record.Record, f *record.Facts, _ *schemas.Context) {
			r.MessageID, f.Edited, f.NoRun = edit[0], true, schemas.ReasonEdited
		})
	}
	b.wantThread("c1", "user first 2 3 (edited)")
}

func TestDeletedMessageIsForgottenWhereverItIs(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.answer([]schemas.Payload{{Text: "ok"}}, nil)
	b.say("m1", "g1", "secret answered", backInGroup("ana"))
	b.say("m2", "g1", "why?", backInGroup("bo"), backOverheard)
	b.helper.answer(nil, errors.New("broken"))
	b.say("f1", "g1", "secret failed", backInGroup("ana"))
	b.say("f2", "g1", "failed", backInGroup("bo"), backOverheard)
	b.helper.hold("secret running", "waiting")
	b.say("m3", "g1", "secret running", backInGroup("ana"))
	b.say("m4", "g1", "secret waiting", backInGroup("ana"))
	b.say("m5", "g1", "waiting", backInGroup("bo"), backOverheard)
	for _, id := range []string{"m1", "h1", "f1", "m4", "m3"} {
		b.say("d"+id, "g1", "", backWithFacts(func(f *record.Facts) { f.NoRun, f.Deleted = schemas.ReasonDeleted, &record.Deleted{MessageID: id} }))
	}
	b.wantNowhere("secret")
	b.wantThread("g1", "agent ok", "user why?", "agent ok", "user failed", "user waiting")
	backWant(t, "the next run's body", strings.Contains(b.helper.last().Body, "secret"), false)
}

func TestReactionIsAFactOrARun(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 5"})
	reaction := func(noRun string) backEdit {
		return backWithFacts(func(f *record.Facts) {
			f.Kind, f.NoRun, f.Reaction = schemas.KindReaction, noRun, &schemas.Reaction{Emoji: "👍", MessageID: "p1"}
		})
	}
	b.say("m1", "c1", "a")
	b.say("r1", "c1", "", reaction(schemas.ReasonReaction))
	b.say("r2", "c1", "", reaction(""))
	request := b.helper.last()
	backWant(t, "request", []string{string(request.Kind), request.Reaction.Emoji}, []string{"reaction", "👍"})
	backWant(t, "transcript", backTranscript(request.Transcript), []string{"user a", "assistant re:a", "user <reaction: 👍>"})
}

func TestPauseCancelsTheRunAndPushesNothingOut(t *testing.T) {
	b := backStart(t, backConfig{agent: "transcript: 2", top: "session: {keep: 4}"})
	b.say("m1", "c1", "a")
	release := b.helper.hold("b")
	b.say("m2", "c1", "b")
	b.say("m3", "c1", "c")
	b.change(ops.SessionsPause, backKey("c1"))
	b.wantEnds("m1 done dispatch", "m2 done dispatch cancelled", "m3 drop drop paused")
	release()
	for i := range 50 {
		b.say(fmt.Sprint("p", i), "c1", fmt.Sprint(i))
	}
	b.change(ops.SessionsResume, backKey("c1"))
	b.wantShown("re:a")
	b.wantTranscript("c1", "user a", "assistant re:a", "user b", "user 46", "user 47", "user 48", "user 49")
	b.say("m4", "c1", "later")
	b.wantThread("c1", "user next", "agent re:next", "user later", "agent re:later")
}

func TestPauseEndsWhatWaitsForAnAgentThatIsAway(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.away = true
	for i := range 2*jobsPerStep + 1 {
		b.say(fmt.Sprint("m", i), "c1", "help")
	}
	b.change(ops.SessionsPause, backKey("c1"))
	b.change(ops.SessionsResume, backKey("c1"))
	b.helper.away = false
	b.Advance(5 * time.Second)
	b.wantShown()
	b.wantNoJobs()
}

func TestHandoffSendsTheAnswerAndThenPauses(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.script = backSlow(time.Second, func(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
		agents.AttemptOf(ctx).HandOff("wants a refund")
		return backEcho(request)
	})
	b.say("m1", "c1", "a")
	b.say("m2", "c1", "b")
	b.Advance(time.Second)
	b.Restart()
	b.say("m3", "c1", "c")
	b.wantEnds("m1 done dispatch", "m2 drop drop paused", "m3 drop drop paused")
	row := b.session(backKey("c1"))
	backWant(t, "session", []string{string(row.State), row.HandoffReason}, []string{"needs_human", "wants a refund"})
	b.helper.script = nil
	b.change(ops.SessionsResume, backKey("c1"))
	b.say("m4", "c1", "d")
	b.wantShown("re:a", "re:d")
	b.wantNoJobs()
}

func TestConversationsGiveWayUnlessAPersonHasThem(t *testing.T) {
	b := backStart(t, backConfig{})
	b.say("m1", "c1", "idle words")
	b.say("m2", "c2", "help")
	b.change(ops.SessionsPause, backKey("c2"))
	b.Advance(time.Minute)
	b.SetRoom(step.Room{KeepSince: b.Now})
	b.Advance(time.Second)
	b.wantNowhere("idle words")
	b.wantThread("c2", "user help", "agent re:help")
}
