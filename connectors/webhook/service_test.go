package webhook_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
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
	rig.Eventually(t, "the first reply is sent", ended(schemas.Sent, 1))
	committed := far.HoldNextAnswer()
	far.post(t, key, "w2", time.Now(), direct("killed"))
	rig.Eventually(t, "the second reply is visible", committed)
	node.Kill()

	node.Start()
	far.post(t, key, "w2", time.Now(), direct("killed"))
	far.post(t, key, "w3", time.Now(), direct("last"))
	rig.Eventually(t, "all three replies are sent", ended(schemas.Sent, 3))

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
