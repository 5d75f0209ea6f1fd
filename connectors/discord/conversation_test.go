package discord_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// These tests follow Discord's quirks through the whole service, from the dispatch to the reply.

func startService(t *testing.T) (*fake, *rig.ScriptedAgent) {
	t.Parallel()
	f := newFake(t)
	node := rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: nats, transcript: 10}}
channels:
  discord:
    main: {connector: discord, base_url: %q, token: %s, dm: {policy: open}, groups: {allow: [%s]}, delivery: {lane_rate: 100}}
`, f.URL, token, general))
	f.until(t, "a gateway session", func() bool { return f.session != "" })
	return f, node.ScriptedAgent("helper")
}

func (f *fake) until(t *testing.T, what string, met func() bool) {
	t.Helper()
	wait.Until(t, what, func() (ok bool) {
		f.with(func() { ok = met() })
		return ok
	})
}

func TestServiceAsksInAThreadWithItsFirstMessage(t *testing.T) {
	f, agent := startService(t)
	f.with(func() {
		f.messages = append(f.messages, &posted{id: 32, channel: general, author: adaID, content: "Sales are down"})
	})
	f.say(thread, "<@11> ask")
	asked := agent.Next()
	if asked.Supplemental == nil || asked.Supplemental.ThreadStarter.Text != "Sales are down" {
		t.Errorf("the request has %+v", asked.Supplemental)
	}

	wait.Until(t, "the question", func() bool { return len(f.sent(thread)) == 1 })
	buttons := f.sent(thread)[0].buttonRows()[0]
	f.click(thread, buttons[0].Token)
	if got := agent.Next(); got.Interaction == nil || got.Interaction.ID != "yes" || got.SessionKey != asked.SessionKey {
		t.Errorf("the click gave %+v", got)
	}
	wait.Until(t, "the buttons give way", func() bool { return f.sent(thread)[0].buttonRows() == nil })
	f.click(thread, buttons[1].Token)
	f.until(t, "the late click is told why", func() bool { return len(f.answers["for-"+buttons[1].Token]) > 1 })
}

func TestServiceFetchesAFileAndForgetsADeletedMessage(t *testing.T) {
	f, agent := startService(t)
	f.postFile(direct, channeltest.File{Name: "a.pdf", Data: []byte("PDF")})
	if got := agent.Download(agent.Next().Media); !slices.Equal(got, []string{"PDF"}) {
		t.Errorf("the agent got the files %q", got)
	}
	id := fmt.Sprint(f.say(direct, "a slip").id)
	agent.Next()
	wait.Until(t, "both replies", func() bool { return len(f.sent(direct)) == 2 })
	f.with(func() { f.dispatch("MESSAGE_DELETE", object{"id": id, "channel_id": direct}) })
	f.say(direct, "next")
	transcript := agent.Next().Transcript
	if len(transcript) == 0 || slices.ContainsFunc(transcript, func(said schemas.TranscriptEntry) bool { return said.MessageID == id }) {
		t.Errorf("the transcript is %+v", transcript)
	}
}
