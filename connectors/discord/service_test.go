package discord_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestService(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	proxy := servertest.NewProxy(t, f.Listener.Addr().String())
	node := rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: echo}}
channels:
  discord:
    main:
      connector: discord
      base_url: http://%s
      token: %s
      groups: {allow: [%s]}
`, proxy.Address, token, general))
	awaitSent := func(n int) {
		t.Helper()
		wait.Until(t, fmt.Sprint(n, " sent deliveries"), func() bool {
			return len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", "sent")) == n
		})
	}
	wait.Until(t, "a gateway session", func() (open bool) {
		f.with(func() { open = f.session != "" })
		return open
	})
	f.say(thread, "not for the bot")
	f.say(thread, "<@11> one")
	awaitSent(1)

	withheld := proxy.Withhold("@weir two")
	f.say(thread, "<@11> two")
	<-withheld
	node.Kill()
	f.say(thread, "<@11> three")
	node.Start()
	awaitSent(3)
	if got := f.texts(thread); !slices.Equal(got, []string{"@weir one", "@weir two", "@weir three"}) {
		t.Errorf("the thread has %q", got)
	}
	f.wantSessions(t, 1)
	node.Stop()
}
