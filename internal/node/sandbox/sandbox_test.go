package sandbox

import (
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

func TestAMuteAdapterHasEveryCapability(t *testing.T) {
	if lacking := channel.Lacks(mute{}, schemas.Capabilities()); len(lacking) > 0 {
		t.Errorf("an account that declares %v can't be tried", lacking)
	}
}
