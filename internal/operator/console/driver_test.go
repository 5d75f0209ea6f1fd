package console_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/console"
	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) {
	defer browsertest.Stop()
	rig.Main(m)
}

// browser is a tab on a node's console.
type browser struct{ *browsertest.Browser }

func newBrowser(t *testing.T, node *rig.Node) browser {
	return browser{browsertest.New(t, "http://"+node.HTTP+"/")}
}

// asOperator returns a browser that has followed the sign-in link of a node with no http.tokens.
func asOperator(t *testing.T, node *rig.Node) browser {
	b := newBrowser(t, node)
	link, err := console.SignInLink(&config.Config{DataDir: filepath.Join(node.Dir, "data")}, node.HTTP)
	rig.Must(t, err)
	b.Open(strings.TrimPrefix(link, b.Base))
	b.See("h1", "Overview")
	return b
}

// withToken returns a browser that has signed in through the form.
func withToken(t *testing.T, node *rig.Node, token string) browser {
	b := newBrowser(t, node)
	b.Open("")
	b.Write("input[name=token]", token+kb.Enter)
	b.See("aside")
	return b
}

// visit follows a link to a page. Unlike Open it doesn't load the console's files again, which is most of what a page costs.
func (b browser) visit(page string) {
	b.T.Helper()
	b.Script(fmt.Sprintf(`const link = document.body.appendChild(document.createElement("a"));
		link.setAttribute("href", %q);
		link.click();
		link.remove()`, "./"+page))
}

// confirm applies the change that is being previewed.
func (b browser) confirm(label string) {
	b.T.Helper()
	b.Click(".dialog footer button:last-child", label)
	b.SeeNo(".dialog")
}

const accounts = `
agents: {helper: {type: nats, transcript: 5, attempts: 1}}
channels:
  telegram:
    support: {dm: {policy: open}}
    private: {dm: {policy: pairing}}
  slack:
    sales: {dm: {policy: open}, hooks: [message_sending]}
    team: {dm: {policy: open}, groups: {policy: open}}
`

// world is a running service with its far sides, and a browser that is signed in as the operator.
type world struct {
	browser
	node     *rig.Node
	platform *rig.Platform
	// acceptsAll stops the platform from refusing the destinations whose names start with "blocked" or "mute".
	acceptsAll atomic.Bool
}

// newWorld's platform refuses "blocked" with a code and "mute" with none, and loses
// its answers about destinations that start with "lost". Its hook holds every reply.
func newWorld(t *testing.T) *world {
	browsertest.Need(t)
	t.Parallel()
	node := rig.Start(t, accounts)
	node.Agent("helper")
	w := &world{browser: asOperator(t, node), node: node, platform: node.Platform()}
	w.platform.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		switch {
		case strings.HasPrefix(part.To, "blocked") && !w.acceptsAll.Load():
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "forbidden", Error: "The bot may not write to " + part.To}
		case strings.HasPrefix(part.To, "mute") && !w.acceptsAll.Load():
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected}
		case strings.HasPrefix(part.To, "lost"):
			return &schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: "timeout"}
		}
		return w.platform.Post(part)
	})
	_, err := node.Conn.QueueSubscribe("chatweir.hook.message_sending", "chatweir", func(m *nats.Msg) { _ = m.Respond([]byte(`{"action":"hold"}`)) })
	rig.Must(t, err)
	return w
}

// await waits until n deliveries have reached a status.
func (w *world) await(n int, status schemas.DeliveryStatus) {
	w.T.Helper()
	wait.Until(w.T, fmt.Sprint(n, " deliveries to be ", status), func() bool {
		return len(slices.DeleteFunc(w.node.Events("outbox"), func(e schemas.StageEvent) bool { return e.Event != string(status) })) == n
	})
}

func (w *world) wantPosts(to string, want ...string) {
	w.T.Helper()
	if got := w.platform.Texts(to); !slices.Equal(got, want) {
		w.T.Errorf("%s shows %q, want %q", to, got, want)
	}
}

// named is a direct message from someone who has a name.
func named(id, from, name, text string) schemas.Event {
	event := rig.DM(id, from, text)
	event.Sender.Name = name
	return event
}

// many returns one direct message from each of n senders, whose ids start with a prefix.
func many(n int, prefix string) (events []schemas.Event) {
	for i := range n {
		events = append(events, rig.DM(fmt.Sprint("m-", prefix, i), fmt.Sprint(prefix, i), "hello"))
	}
	return events
}
