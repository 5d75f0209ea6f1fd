package irc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

func testService(t *testing.T, address string) {
	ada, proxy := connectPerson(t, address, "ada"), servertest.NewProxy(t, address)
	node := rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: echo}}
channels:
  irc:
    main:
      connector: irc
      server: irc://%s
      nick: weir
      password: %s
      channels: ["#ops"]
      groups: {allow: ["#ops"]}
      delivery: {rate: 100}
`, proxy.Address, serverPassword))
	ask := func(question, want string) {
		t.Helper()
		ada.write("PRIVMSG #ops :%s", question)
		if got := ada.await("PRIVMSG").Params; !slices.Equal(got, []string{"#ops", want}) {
			t.Fatalf("the reply to %q is %q", question, got)
		}
	}
	ada.await("JOIN")
	ada.write("PRIVMSG #ops :not for the bot")
	ask("weir: **one**", "weir: one")

	withheld := proxy.Withhold("two")
	ask("weir: two", "weir: two")
	<-withheld
	node.Kill()
	ada.await("QUIT")
	node.Start()
	ada.await("JOIN")
	ask("weir: three", "weir: three") // it leaves in order, so a second "two" would come first

	unknown := rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", "unknown")
	if len(unknown) != 1 || unknown[0].Text != "weir: two" {
		t.Errorf("the unknown deliveries are %+v", unknown)
	}
	node.Stop()
}

// IRC has no buttons and no files, and the same agent works there unchanged.
func testAQuestionSurvivesARestart(t *testing.T, address string) {
	ada := connectPerson(t, address, "ada")
	node := rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: nats}}
channels:
  irc:
    main: {connector: irc, server: "irc://%s", nick: weir, password: %s, channels: ["#ops"], groups: {allow: ["#ops"]}, delivery: {rate: 100}}
`, address, serverPassword))
	servertest.ServeRefundAgent(t, node)
	hear := func(want string) {
		t.Helper()
		for !strings.Contains(ada.await("PRIVMSG").Params[1], want) {
			t.Log("waiting for", want)
		}
	}
	ada.await("JOIN")
	ada.write("PRIVMSG #ops :weir: refund")
	hear("Approve refund?")
	hear("2. No")
	servertest.AwaitQuestion(t, node, schemas.QuestionOpen)
	node.Stop()
	node.Start()
	ada.await("JOIN")
	ada.write("PRIVMSG #ops :2")
	hear("You chose no.")
	servertest.AwaitQuestion(t, node, schemas.QuestionAnswered)

	ada.write("PRIVMSG #ops :weir: receipt")
	hear("Here is the receipt.")
	servertest.AwaitDelivery(t, node, "a delivery that says that its file was left out", func(d schemas.Delivery) bool {
		return d.Status == schemas.Sent && len(d.LeftOut) == 1 && d.LeftOut[0].Name == "receipt.txt"
	})
	node.Stop()
}

func TestAnOutsidePublisher(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels: {irc: {main: {format: irc, nick: weir, groups: {policy: open}}}}
`)
	platform := node.Platform()
	const repeated = "@msgid=m1 :ada!u@h PRIVMSG #ops :weir: caf\xe9\r\n"
	if _, err := node.JS.Publish(t.Context(), "chatweir.raw.irc.main", []byte(repeated+repeated+":ada!u@h PRIVMSG #ops :weir: two\r\n")); err != nil {
		t.Fatal(err)
	}
	wait.Until(t, "two replies", func() bool { return len(platform.Posts()) >= 2 })
	if got := platform.Texts("#ops"); !slices.Equal(got, []string{"weir: café", "weir: two"}) {
		t.Errorf("the channel has %q", got)
	}
}
