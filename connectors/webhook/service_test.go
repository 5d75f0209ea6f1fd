package webhook_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// The lost send is repeated under its webhook-id, and the sender's own repeat starts no run.
func TestServiceKilledBetweenSendAndReceipt(t *testing.T) {
	far := newSite(t)
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels:
  webhook:
    main:
      connector: webhook
      dm: {policy: open}
      delivery: {timeout: 3s, idempotent_for: 1h}
      `+strings.ReplaceAll(far.options(key), "\n", "\n      "))
	ended := func(status schemas.DeliveryStatus, n int) func() bool {
		return func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", string(status))) == n
		}
	}

	far.post(t, key, "w1", time.Now(), direct("first"))
	wait.Until(t, "the first reply is sent", ended(schemas.Sent, 1))
	committed := far.HoldNextAnswer()
	far.post(t, key, "w2", time.Now(), direct("killed"))
	wait.Until(t, "the second reply is visible", committed)
	node.Kill()

	node.Start()
	far.post(t, key, "w2", time.Now(), direct("killed"))
	far.post(t, key, "w3", time.Now(), direct("last"))
	wait.Until(t, "all three replies are sent", ended(schemas.Sent, 3))

	var texts []string
	for _, m := range far.Shown("c1") {
		texts = append(texts, m.Text)
	}
	if got, want := strings.Join(texts, ", "), "first, killed, last"; got != want {
		t.Errorf("the chat shows %q, want %q", got, want)
	}
	if log := node.Log(); strings.Contains(log, secret(key)) {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}

func TestFilesQuestionsAndReachOnThePublicPort(t *testing.T) {
	far := newSite(t)
	far.download = func(file schemas.Media) []byte {
		answer, err := http.Get(file.DownloadURL)
		if err != nil {
			return nil
		}
		defer answer.Body.Close()
		data, _ := io.ReadAll(answer.Body)
		return data
	}
	port := rig.FreeAddr()
	far.listen = "ingress"
	node := rig.Start(t, `
ingress: {listen: "`+port+`"}
agents: {helper: {type: nats}}
channels:
  site:
    main:
      connector: webhook
      dm: {policy: open}
      delivery: {max_length: 400000}
      `+strings.ReplaceAll(far.options(key), "\n", "\n      "))
	far.listen = port + "/in/site/main"
	servertest.ServeRefundAgent(t, node)
	post := func(id, body string) {
		t.Helper()
		if status := far.post(t, key, id, time.Now(), body); status != http.StatusAccepted {
			t.Fatalf("the event %s got %d", id, status)
		}
	}
	await := func(to, what string, matches func(channeltest.Message) bool) channeltest.Message {
		t.Helper()
		wait.Until(t, what, func() bool { return slices.ContainsFunc(far.Shown(to), matches) })
		return far.Shown(to)[slices.IndexFunc(far.Shown(to), matches)]
	}

	large := strings.Repeat("x", schemas.MaxEventBytes+1)
	post("w1", withFile(large))
	await("c1", "the file's bytes", func(m channeltest.Message) bool { return m.Text == "a.txt holds "+large })
	post("w2", direct("receipt"))
	await("c1", "the receipt", func(m channeltest.Message) bool { return len(m.Files) == 1 && string(m.Files[0].Data) == "paid" })

	post("w3", direct("refund"))
	question := await("c1", "the question", func(m channeltest.Message) bool { return len(m.Buttons) == 2 })
	post("w4", click("u2", question.Buttons[0]))
	await("refusals", "the refusal of another's click", func(m channeltest.Message) bool { return m.Text != "" })
	post("w5", click("u1", question.Buttons[1]))
	await("c1", "the answer to the click", func(m channeltest.Message) bool { return m.Text == "You chose no." })

	post("w6", `{"kind":"lifecycle","status":{"message_id":"`+question.ID+`","state":"read"},"conversation":{"kind":"direct","id":"c1"}}`)
	servertest.AwaitDelivery(t, node, "a delivery that was read", func(d schemas.Delivery) bool { return d.Reach != nil && d.Reach.State == schemas.ReachRead })
}
