package slack_test

import (
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// History settles the lost send, and brings the message that no socket took.
func TestServiceKilledBetweenSendAndReceipt(t *testing.T) {
	far := newWorkspace(t)
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels:
  slack:
    main:
      connector: slack
      dm: {policy: open}
      delivery: {timeout: 3s}
      `+strings.ReplaceAll(far.options(), "\n", "\n      "))
	ended := func(status schemas.DeliveryStatus, n int) func() bool {
		return func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", string(status))) == n
		}
	}

	far.write(dm, "**1** &lt; 2")
	wait.Until(t, "the first reply is sent", ended(schemas.Sent, 1))
	committed := far.HoldNextAnswer()
	far.write(dm, "killed")
	wait.Until(t, "the second reply is visible", committed)
	node.Kill()
	far.record(dm, 0, entry{User: ada, Text: "while down"})
	node.Start()
	wait.Until(t, "all three replies are sent", ended(schemas.Sent, 3))

	var texts []string
	for _, m := range far.Shown(dm) {
		texts = append(texts, m.Text)
	}
	if got, want := strings.Join(texts, ", "), "*1* &lt; 2, killed, while down"; got != want {
		t.Errorf("the chat shows %q, want %q", got, want)
	}
	if log := node.Log(); strings.Contains(log, "s3cret") {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}
