package telegram_test

import (
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// Nothing can settle the lost send, so it is listed and not repeated.
func TestServiceKilledBetweenSendAndReceipt(t *testing.T) {
	far := faketelegram.Start(t)
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels:
  telegram:
    main: {connector: telegram, dm: {policy: open}, delivery: {timeout: 3s}, `+far.Options()+"}")
	ended := func(status schemas.DeliveryStatus, n int) func() bool {
		return func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", string(status))) == n
		}
	}

	far.Write(ada, "**1** < 2")
	wait.Until(t, "the first reply is sent", ended(schemas.Sent, 1))
	committed := far.HoldNextAnswer()
	far.Write(ada, "killed")
	wait.Until(t, "the second reply is visible", committed)
	node.Kill()
	far.Write(ada, "while down")
	node.Start()
	wait.Until(t, "the third reply is sent", ended(schemas.Sent, 2))
	wait.Until(t, "the second is unknown", ended(schemas.Unknown, 1))

	var texts []string
	for _, m := range far.Shown("7") {
		texts = append(texts, m.Text)
	}
	if got, want := strings.Join(texts, ", "), "1 < 2, killed, while down"; got != want {
		t.Errorf("the chat shows %q, want %q", got, want)
	}
	if log := node.Log(); strings.Contains(log, faketelegram.Secret) {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}

func TestServiceReadsUpdatesFromAnOutsidePublisher(t *testing.T) {
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels:
  telegram:
    main: {format: telegram, bot_id: 99, bot_username: weir_bot, groups: {policy: open}}
`)
	platform := node.Platform()
	for _, fields := range []string{
		`"message_id":1,"text":"/status@otherbot"`,
		`"message_id":2,"media_group_id":"g1","photo":[{"file_id":"A"}],"caption":"@weir_bot look","caption_entities":[{"type":"mention","offset":0,"length":9}]`,
		`"message_id":3,"media_group_id":"g1","photo":[{"file_id":"B"}]`,
	} {
		_, err := node.JS.Publish(t.Context(), "chatweir.raw.telegram.main", []byte(inGroup(fields)))
		rig.Must(t, err)
	}
	for id, want := range map[string]string{"1": "other_bot", "2": schemas.ReasonMerged, "3": ""} {
		if got := node.Outcome(id); got.Reason != want {
			t.Errorf("message %s ended as %+v, want the reason %q", id, got, want)
		}
	}
	wait.Until(t, "the album is answered once", func() bool { return strings.Join(platform.Texts("-100"), ",") == "@weir_bot look" })
}
