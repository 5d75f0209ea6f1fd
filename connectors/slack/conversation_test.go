package slack_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// These tests follow Slack's quirks through the whole service, from the event to the reply.

func startService(t *testing.T) (*workspace, *rig.Node, *rig.ScriptedAgent) {
	t.Parallel()
	far := newWorkspace(t)
	node := rig.Start(t, `
agents: {helper: {type: nats, transcript: 10}}
channels:
  slack:
    main:
      connector: slack
      dm: {policy: open}
      groups: {policy: open}
      delivery: {lane_rate: 100}
      `+strings.ReplaceAll(far.options(), "\n", "\n      "))
	return far, node, node.ScriptedAgent("helper")
}

func (w *workspace) awaitShown(conversation string, count int) []channeltest.Message {
	w.t.Helper()
	wait.Until(w.t, fmt.Sprint(count, " messages in ", conversation), func() bool { return len(w.Shown(conversation)) == count })
	return w.Shown(conversation)
}

func TestServiceAsksInAThreadWithItsFirstMessage(t *testing.T) {
	far, _, agent := startService(t)
	report := far.record(general, 0, entry{User: "UBO", Text: "Sales are down"})
	reply := far.record(general, 0, entry{User: ada, ThreadTS: report.TS})
	far.pushEvent("e", fmt.Sprintf(`{"type":"app_mention","channel":"C1","user":"UADA","ts":%q,"thread_ts":%q,"text":"<@UBOT> ask"}`, reply.TS, report.TS))
	asked := agent.Next()
	if asked.Supplemental == nil || asked.Supplemental.ThreadStarter.Text != report.Text {
		t.Errorf("the request has %+v", asked.Supplemental)
	}

	question := far.awaitShown(general, 1)[0]
	far.click(general, question.ID, question.Buttons[0].Token)
	if got := agent.Next(); got.Interaction == nil || got.Interaction.ID != "yes" || got.SessionKey != asked.SessionKey {
		t.Errorf("the click gave %+v", got)
	}
	wait.Until(t, "the buttons give way", func() bool { return len(far.Shown(general)[0].Buttons) == 0 })
	far.click(general, question.ID, question.Buttons[1].Token)
	far.until("the late click is told why", func() bool { return len(far.responses) == 1 })
}

func TestServiceAnswersACommandBetweenTwoPeople(t *testing.T) {
	far, _, agent := startService(t)
	far.write(dm, "hello")
	private := agent.Next()
	far.push(fmt.Sprintf(`{"type":"slash_commands","envelope_id":"e","payload":{"command":"/ask","text":"hi","trigger_id":"1.2.x",
		"user_id":"UADA","channel_id":%q,"channel_name":"directmessage","response_url":"%s/hook"}}`, othersDM, far.url))
	if got := agent.Next(); got.SessionKey == private.SessionKey || strings.Contains(fmt.Sprintf("%+v", got), "/hook") {
		t.Errorf("the command's request is %+v", got)
	}
	far.until("the answer is at the response_url", func() bool { return len(far.responses) == 1 })
}

func TestServiceReturnsAFileAndForgetsADeletedMessage(t *testing.T) {
	far, _, agent := startService(t)
	id := far.addFile(channeltest.File{Data: []byte("PDF")})
	posted := far.record(dm, 0, entry{User: ada})
	far.pushEvent("e", fmt.Sprintf(`{"type":"message","subtype":"file_share","channel":"D1","user":"UADA","ts":%q,"text":"back",
		"files":[{"name":"a.pdf","url_private":"%s/files-pri/%s"}]}`, posted.TS, far.url, id))
	if got := agent.Download(agent.Next().Media); !slices.Equal(got, []string{"PDF"}) {
		t.Errorf("the agent got the files %q", got)
	}
	if got := far.awaitShown(dm, 1)[0]; got.Text != "re:back" || got.Files[0].Name != "a.pdf" || string(got.Files[0].Data) != "PDF" {
		t.Errorf("the file came back as %+v", got)
	}

	far.pushEvent("e", fmt.Sprintf(`{"type":"message","subtype":"message_deleted","channel":"D1","deleted_ts":%q}`, posted.TS))
	far.write(dm, "next")
	for _, said := range agent.Next().Transcript {
		if said.MessageID == posted.TS {
			t.Errorf("the transcript still has %+v", said)
		}
	}
}
