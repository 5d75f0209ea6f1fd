package matrix_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// startService runs chatweir as the bot, and returns Ada's direct chat with it.
func (s *scene) startService(t *testing.T, agentType string) (node *rig.Node, room string) {
	node = rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: %s}}
channels:
  matrix:
    main:
      connector: matrix
      base_url: http://%s
      token: %q
      dm: {allow_from: [%q]}
      delivery: {timeout: 5s}
`, agentType, s.proxy.Address, s.weir.Token, s.ada.ID))
	return node, s.ada.createRoom(`{"is_direct":true,"preset":"trusted_private_chat","invite":[%q]}`, s.weir.ID)
}

func testAKillInMidSend(t *testing.T, s *scene) {
	ada, weir, proxy := s.ada, s.weir, s.proxy
	node, room := s.startService(t, "echo")
	awaitSent := func(n int) {
		t.Helper()
		wait.Until(t, fmt.Sprint(n, " sent deliveries"), func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", "sent")) == n
		})
	}
	ada.say(room, "**one**")
	awaitSent(1)

	withheld := proxy.Withhold("reply two")
	ada.say(room, "reply two")
	<-withheld
	node.Kill()
	ada.say(room, "three")
	ada.messages(room, weir)
	s.restart() // Now the transaction id is no protection, unless the server stores it.
	node.Start()
	awaitSent(3)
	if got := ada.texts(room, weir); !slices.Equal(got, []string{"one", "reply two", "three"}) {
		t.Errorf("the room has %q", got)
	}
	node.Stop()
}

func testFilesAndAQuestionThroughTheService(t *testing.T, s *scene) {
	node, room := s.startService(t, "nats")
	servertest.ServeRefundAgent(t, node)
	// Looking at the room posts a fence in it, so it waits for the outbox first.
	await := func(text string) channeltest.Message {
		t.Helper()
		servertest.AwaitDelivery(t, node, "the reply "+text, func(d schemas.Delivery) bool { return d.Status == schemas.Sent && strings.Contains(d.Text, text) })
		shown := s.ada.show(slices.DeleteFunc(s.ada.messages(room, s.weir), func(e event) bool { return e.Type == "m.reaction" }))
		at := slices.IndexFunc(shown, func(m channeltest.Message) bool { return strings.Contains(m.Text, text) })
		if at < 0 {
			t.Fatalf("the room has %+v, and not %q", shown, text)
		}
		return shown[at]
	}

	file := s.ada.postFile(room, "note.txt", "my words")
	await("note.txt holds my words")
	if !slices.ContainsFunc(s.ada.messages(room, s.weir), func(e event) bool { return e.Type == "m.reaction" && e.field("m.relates_to", "event_id") == file }) {
		t.Error("the file has no reaction")
	}
	s.ada.say(room, "receipt")
	if m := await("Here is the receipt."); len(m.Files) != 1 || m.Files[0].Name != "receipt.txt" || string(m.Files[0].Data) != "paid" {
		t.Errorf("the receipt is %+v", m)
	}

	s.ada.say(room, "refund")
	question := await("Approve refund?")
	if !strings.Contains(question.Text, "2. No") {
		t.Errorf("the question is %q", question.Text)
	}
	node.Kill()
	s.ada.say(room, "no")
	node.Start()
	await("You chose no.")
	s.ada.call("POST", "/rooms/"+room+"/receipt/m.read/"+question.ID, "{}", nil)
	servertest.AwaitDelivery(t, node, "the question to be read", func(d schemas.Delivery) bool {
		return d.Question != nil && d.Question.State == schemas.QuestionAnswered && d.Reach != nil && d.Reach.State == schemas.ReachRead
	})

	session := rig.Rows[schemas.Session](node, "sessions", "list")[0].SessionKey
	remembers := func() bool {
		_, shown, _ := node.Exec("sessions", "show", session, "--json")
		return strings.Contains(shown, `"note.txt"`)
	}
	if !remembers() {
		t.Fatal("the session lacks the file")
	}
	s.ada.put(room, "redact/"+file, "{}")
	wait.Until(t, "the session to forget the file", func() bool { return !remembers() })
	node.Stop()
}
