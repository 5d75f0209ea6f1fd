package machine

import (
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Env is what the stages see beyond their own state.
type Env struct {
	Roster *roster.Live
	// State reads another machine's committed state. Package wiring lists who may read whose, and why.
	State func(record.Stage) step.Reader
	// Playing is true for machines that whatif runs on a recording.
	Playing bool
	// Sent reports whether a receipt of ours holds this platform id for this destination, and where known its delivery and thread.
	Sent func(now time.Time, channel, account, to, messageID string) (deliveryID, threadID string, sent bool)
}
