package telegram_test

import (
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// Nothing can settle the lost send, so it is listed and not repeated.
func TestServiceKilledBetweenSendAndReceipt(t *testing.T) {
	far := newBotAPI(t)
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels:
  telegram:
    main:
      connector: telegram
      dm: {policy: open}
      delivery: {timeout: 3s}
      `+strings.ReplaceAll(far.options(), "\n", "\n      "))
	ended := func(status schemas.DeliveryStatus, n int) func() bool {
		return func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", string(status))) == n
		}
	}

	far.write(1, "**1** < 2")
	rig.Eventually(t, "the first reply is sent", ended(schemas.Sent, 1))
	committed := far.HoldNextAnswer()
	far.write(2, "killed")
	rig.Eventually(t, "the second reply is visible", committed)
	node.Kill()
	far.write(3, "while down")
	node.Start()
	rig.Eventually(t, "the third reply is sent", ended(schemas.Sent, 2))
	rig.Eventually(t, "the second is unknown", ended(schemas.Unknown, 1))

	var texts []string
	for _, m := range far.Shown("7") {
		texts = append(texts, m.Text)
	}
	if got, want := strings.Join(texts, ", "), "1 < 2, killed, while down"; got != want {
		t.Errorf("the chat shows %q, want %q", got, want)
	}
	if log := node.Log(); strings.Contains(log, secret) {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}
