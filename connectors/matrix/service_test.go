package matrix_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestService(t *testing.T) {
	t.Parallel()
	h := startDendrite(t)
	ada, weir, proxy := h.register(t, "ada"), h.register(t, "weir"), servertest.NewProxy(t, h.address)
	node := rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: echo}}
channels:
  matrix:
    main:
      connector: matrix
      base_url: http://%s
      token: %q
      dm: {allow_from: [%q]}
      delivery: {timeout: 5s}
`, proxy.Address, weir.Token, ada.ID))
	room := ada.createRoom(`{"is_direct":true,"preset":"trusted_private_chat","invite":[%q]}`, weir.ID)
	awaitSent := func(n int) {
		t.Helper()
		rig.Eventually(t, fmt.Sprint(n, " sent deliveries"), func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", "sent")) == n
		})
	}
	ada.say(room, "**one**")
	awaitSent(1)

	withheld := proxy.Withhold("reply two")
	ada.say(room, "reply two")
	<-withheld
	node.Kill()
	ada.say(room, "three")
	ada.messages(room, weir)
	h.restart() // now the transaction id is no protection
	node.Start()
	awaitSent(3)
	if got := ada.texts(room, weir); !slices.Equal(got, []string{"one", "reply two", "three"}) {
		t.Errorf("the room has %q", got)
	}
	node.Stop()
}
