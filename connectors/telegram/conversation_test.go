package telegram_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// These tests follow Telegram's quirks through the whole service, from the update to the reply.

type object = map[string]any

var bo = faketelegram.Person{ID: 8, Name: "Bo"}

func startService(t *testing.T) (*faketelegram.Server, *rig.Node, *rig.ScriptedAgent) {
	t.Parallel()
	far := faketelegram.Start(t)
	node := rig.Start(t, `
agents: {helper: {type: nats}}
channels:
  telegram:
    main: {connector: telegram, dm: {policy: open}, run_on: [reaction], groups: {allow: [-5, -100]}, delivery: {lane_rate: 100}, `+far.Options()+"}")
	return far, node, node.ScriptedAgent("helper")
}

func awaitShown(t *testing.T, far *faketelegram.Server, chat string, count int) {
	t.Helper()
	wait.Until(t, fmt.Sprint(count, " messages in the chat ", chat), func() bool { return len(far.Shown(chat)) == count })
}

func TestServiceRunsOnceForWhatWasWrittenOnce(t *testing.T) {
	far, _, agent := startService(t)
	far.Write(ada, strings.Repeat("a", 4096))
	far.Write(ada, strings.Repeat("b", 904))
	if got := agent.Next().BodyForAgent; strings.Count(got, "a") != 4096 || strings.Count(got, "b") != 904 {
		t.Errorf("a paste in two pieces gave a run with %d bytes", len(got))
	}

	// A reaction makes Telegram report an edit.
	message := object{"text": "hello"}
	far.Post(ada, ada.Chat(), message)
	agent.Next()
	message["edit_date"] = time.Now().Unix() + 1
	far.Push("edited_message", message)
	far.Write(ada, "next")
	if got := agent.Next().BodyForAgent; got != "next" {
		t.Errorf("an edit that changed nothing gave a run with %q", got)
	}
}

func TestServiceFollowsAGroupToItsSupergroup(t *testing.T) {
	far, node, agent := startService(t)
	mention := func() object {
		return object{"text": "@weir_bot hi", "entities": []object{{"type": "mention", "offset": 0, "length": 9}}}
	}
	far.Post(ada, faketelegram.OldGroup, mention())
	before := agent.Next()
	node.Outcome(far.Post(ada, faketelegram.OldGroup, object{"migrate_to_chat_id": -1005}))
	far.Post(ada, faketelegram.NewGroup, mention())
	if after := agent.Next(); after.SessionID != before.SessionID {
		t.Errorf("the session was %s, and is %s", before.SessionKey, after.SessionKey)
	}
	awaitShown(t, far, faketelegram.NewGroup, 2)
}

func TestServiceKeepsAChannelsDirectMessagesApart(t *testing.T) {
	far, _, agent := startService(t)
	far.Post(ada, "-100", object{"text": "secret", "direct_messages_topic": object{"topic_id": 41}})
	first := agent.Next()
	awaitShown(t, far, "-100", 1)
	far.Post(bo, "-100", object{"text": "hello", "direct_messages_topic": object{"topic_id": 42}})
	if second := agent.Next(); second.SessionKey == first.SessionKey || strings.Contains(fmt.Sprint(second), "secret") {
		t.Errorf("the second person's request is %+v", second)
	}
	awaitShown(t, far, "-100", 2)
	if calls := far.Calls("sendMessage"); calls[0].Fields["direct_messages_topic_id"] != "41" || calls[1].Fields["direct_messages_topic_id"] != "42" {
		t.Errorf("the replies are %v", calls)
	}
}

func TestServiceCarriesFilesBothWays(t *testing.T) {
	far, node, agent := startService(t)
	node.Outcome(far.Post(ada, "-999", object{"photo": []object{far.File("a stranger's")}}))
	if calls := far.Calls("getFile"); len(calls) > 0 {
		t.Errorf("a message that was denied made the calls %v", calls)
	}

	far.Post(ada, ada.Chat(), object{"media_group_id": "g", "caption": "send back", "photo": []object{far.File("one")}})
	far.Post(ada, ada.Chat(), object{"media_group_id": "g", "photo": []object{far.File("two")}})
	if request := agent.Next(); !slices.Equal(agent.Download(request.Media), []string{"one", "two"}) || strings.Contains(fmt.Sprint(request), secret) {
		t.Errorf("an album is %+v", request)
	}
	awaitShown(t, far, ada.Chat(), 2)
	if last := far.Shown(ada.Chat())[1]; last.Text != "re:send back" || string(last.Files[0].Data) != "two" {
		t.Errorf("the second file came back as %+v", last)
	}

	far.Post(ada, ada.Chat(), object{
		"text": "What is this?", "document": object{"file_id": "lost"},
		"reply_to_message": object{"message_id": 1, "from": object{"id": ada.ID}, "photo": []object{far.File("quoted")}},
	})
	request := agent.Next()
	if got := agent.Download(slices.Concat(request.Media, request.Supplemental.Quote.Media)); !slices.Contains(got, "error:gone") || !slices.Contains(got, "quoted") {
		t.Errorf("the files are %q", got)
	}
}

func TestServiceTakesOneClick(t *testing.T) {
	far, _, agent := startService(t)
	far.Write(ada, "ask")
	agent.Next()
	awaitShown(t, far, ada.Chat(), 1)
	question := far.Shown(ada.Chat())[0].ID
	buttons := far.Buttons(question)
	far.Click(ada, ada.Chat(), question, buttons[1])
	if got := agent.Next(); got.Interaction == nil || got.Interaction.ID != "no" {
		t.Fatalf("the click gave %+v", got)
	}
	wait.Until(t, "the buttons give way", func() bool { return len(far.Buttons(question)) == 0 })
	late := far.Click(ada, ada.Chat(), question, buttons[0])
	wait.Until(t, "the late click is told why", func() bool {
		return slices.ContainsFunc(far.Calls("answerCallbackQuery"), func(c faketelegram.Call) bool {
			return c.Fields["callback_query_id"] == late && c.Fields["text"] != ""
		})
	})
}

func TestServiceSendsALinkWhereTelegramRefusesAURL(t *testing.T) {
	far, node, _ := startService(t)
	request := `{"to":"7","text":"The report","media":[{"url":"https://t.example/a.csv"}]}`
	_, err := node.Conn.RequestWithContext(t.Context(), "chatweir.send.telegram.main", []byte(request))
	rig.Must(t, err)
	wait.Until(t, "the link and the text", func() bool {
		shown := fmt.Sprint(far.Shown(ada.Chat()))
		return strings.Count(shown, "https://t.example/a.csv") == 1 && strings.Count(shown, "The report") == 1
	})
}

func TestServiceTracesANoticeAndRunsOnAReaction(t *testing.T) {
	far, node, agent := startService(t)
	joined := far.Post(bo, "-100", object{"new_chat_members": []object{{"id": bo.ID}}})
	node.Outcome(joined)
	if rows := rig.Rows[schemas.Trace](node, "trace", joined); len(rows) != 1 || rows[0].Reason != schemas.ReasonNotAMessage {
		t.Errorf("the trace of a join is %+v", rows)
	}

	far.Write(ada, "hello")
	asked := agent.Next()
	wait.Until(t, "the reply's receipt", func() bool { return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", "sent")) == 1 })
	far.React(ada, ada.Chat(), far.Shown(ada.Chat())[0].ID, "👍")
	if got := agent.Next(); got.Reaction == nil || got.Reaction.Emoji != "👍" || got.SessionKey != asked.SessionKey {
		t.Errorf("the reaction gave %+v", got)
	}
	awaitShown(t, far, ada.Chat(), 2)
}
