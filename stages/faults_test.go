package stages

import (
	"context"
	"fmt"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// errNilPointer is an error that panics when it is read, as Go makes of a nil *SendError.
var errNilPointer error = (*channel.SendError)(nil)

type nilErrorClassifier struct{ frontAdapter }

func (nilErrorClassifier) Classify(context.Context, schemas.Event, channel.Class) (channel.Class, error) {
	return channel.Class{}, errNilPointer
}

func TestAnUnreadableErrorEndsOnlyItsEvent(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go"), nilErrorClassifier{})
	f.send(frontDM("m1", "ana", "hi"))
	f.wantOutcomes("m1 drop adapter_error")

	b := backStart(t, backConfig{})
	b.helper.answer(nil, fmt.Errorf("wrapped: %w", errNilPointer))
	b.say("m1", "c1", "hi")
	b.wantEnds("m1 error dispatch agent_error")
}
