package outbox_test

import (
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
)

func TestAnUnreadableErrorIsAnUnknownAttempt(t *testing.T) {
	w := start(t, "capabilities: [reconcile]")
	w.script = fail((*channel.SendError)(nil))
	id := w.say("c1", "hi")
	w.Advance(time.Minute)
	w.is(id, "unknown unconfirmed unclassified")
}
