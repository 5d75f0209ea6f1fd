package webchat_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) {
	defer browsertest.Stop()
	rig.Main(m)
}

const chatPath = "/chat/site/main/"

func siteConfig(ingress, options string) string {
	return fmt.Sprintf(`
ingress: {listen: %s}
agents: {helper: {type: nats, heartbeat: 5s}}
channels: {site: {main: {connector: webchat, dm: {policy: open}, %s}}}
`, ingress, options)
}

const guide = "Here is how to **return** an order:\n\n1. Open *My orders*\n2. Choose the item, then `Return`\n\n" +
	"```\ncurl https://shop.example/api/returns -d order=4821\n```\n" +
	"| Way | Days |\n|---|---|\n| Post | 5 |\n| Shop | 1 |\n\nSee [our policy](https://shop.example/returns)."

const hostile = `<img src=x onerror=window.ran=1> [a](javascript:window.ran=1) ![b](https://other.example/b.png) (https://other.example/a_(b))`

// shopAgent answers by a word in the message. For "slowly" it streams a start, and goes on once finish is closed.
func shopAgent(t *testing.T, conn *nats.Conn, finish <-chan struct{}) {
	answer := func(request *nats.Msg) {
		var run schemas.Context
		_ = json.Unmarshal(request.Data, &run) // an unreadable request is echoed as nothing
		reply := schemas.AgentAnswer{Text: new("re:" + run.BodyForAgent)}
		switch text := run.BodyForAgent; {
		case strings.Contains(text, "slowly"):
			_ = request.Respond([]byte(`{"delta":"The first half is here, ","seq":0}`))
			select {
			case <-finish:
			case <-t.Context().Done():
			}
			reply.Text = new("The first half is here, and now the second.")
		case strings.Contains(text, "return"):
			reply.Text, reply.Buttons = new(guide), []schemas.Button{{Label: "That helped", Style: schemas.ButtonPrimary}, {Label: "Talk to a person"}}
		case strings.Contains(text, "markup"):
			reply.Text = new(hostile)
		case len(run.Media) > 0:
			reply.Text, reply.Media = new("I got "+run.Media[0].Name), []schemas.Media{{Name: "label.txt", Data: "bGFiZWw="}}
		}
		data, _ := json.Marshal(reply)
		_ = request.Respond(data)
	}
	_, err := conn.Subscribe("chatweir.agent.helper", func(request *nats.Msg) { go answer(request) })
	rig.Must(t, err)
	_, err = conn.Subscribe("chatweir.ping.helper", func(ping *nats.Msg) { _ = ping.Respond([]byte(`{"status":"ok"}`)) })
	rig.Must(t, err)
	rig.Must(t, conn.Flush())
}

// shop serves a page that embeds the widget, with styles that would spoil it if they got in.
func shop(t *testing.T, ingress string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Shop</title>
			<style>html { font-size: 40px } * { font-family: serif !important; letter-spacing: 2px; color: #789 } button, textarea, section { display: none !important }</style>
			<h1>A shop</h1><script src="http://%s%swidget.js" async></script>`, ingress, chatPath)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func inWidget(b *browsertest.Browser, page string) *browsertest.Browser {
	b.Root = `document.querySelector("chatweir-chat").shadowRoot`
	b.Open(page)
	return b
}

// seeChat waits until the chat shows exactly these texts after its greeting, with nothing on its way.
func seeChat(b *browsertest.Browser, texts ...string) {
	b.T.Helper()
	want, _ := json.Marshal(strings.Join(texts, "|"))
	b.Until(fmt.Sprintf("the chat to be %s", want),
		fmt.Sprintf(`[...%s.querySelectorAll(".message:not(.waiting) .bubble")].slice(1).map((e) => e.textContent).join("|") === %s`, b.Root, want))
}

func TestAVisitorChats(t *testing.T) {
	browsertest.Need(t)
	t.Parallel()
	ingress, finish := rig.FreeAddr(), make(chan struct{})
	site := shop(t, ingress)
	node := rig.Start(t, siteConfig(ingress, `title: Northwind support, origins: ["`+site+`"], color: "#5b4bd6"`))
	shopAgent(t, node.Conn, finish)

	b := inWidget(browsertest.New(t, site), "/")
	b.Click(".launcher")
	b.Press("How do I return this?" + kb.Enter)
	b.See(".theirs ol li", "Choose the item")
	b.See(".theirs pre", "curl")
	b.See(".theirs td", "Post")
	b.See(".theirs a[href='https://shop.example/returns']", "our policy")
	b.Until("the widget's own font", `getComputedStyle(`+b.Element(".bubble")+`).letterSpacing === "normal"`)
	b.See("[aria-live=polite]", "Northwind support: Here is how to return an order")
	b.CheckLooks("widget")
	b.Click(".choices button", "That helped")
	b.See(".theirs", "re:That helped")
	b.SeeNo(".choices button")

	b.Write("textarea", "Show me markup"+kb.Enter)
	b.See(".theirs a[href='https://other.example/b.png']")
	b.See(".theirs a[href='https://other.example/a_(b)']")
	if browsertest.Run(b, chromedp.Evaluate[bool](`"ran" in window || `+b.Root+`.querySelector(".bubble img, a[href^=javascript]") !== null`)) {
		t.Error("a reply became markup")
	}

	b.Press("Now slowly" + kb.Enter)
	b.See(".theirs", "The first half is here")
	close(finish)
	b.See(".theirs", "The first half is here, and now the second.")

	const dot = `Uint8Array.from(atob("R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs="), (c) => c.charCodeAt(0))`
	b.Give("drop", ".panel", "dot <1>.gif", "image/gif", dot)
	b.Click(".send[aria-disabled=false]")
	b.See(".mine .picture img")
	b.See(".theirs", "I got dot <1>.gif", "label.txt")

	// A person takes over while the panel is closed.
	b.Press(kb.Escape)
	b.Until("the focus on the launcher", b.Root+`.activeElement.matches(".launcher")`)
	session := rig.Rows[schemas.Session](node, "sessions", "list")[0]
	rig.Rows[schemas.Change](node, "sessions", "reply", session.SessionKey, "Hi, I'm here to help.", "--as", "Maya")
	b.See(".launcher .count", "1")
	b.Reload()
	b.See(".launcher .count", "1")
	b.Click(".launcher")
	b.See(".theirs", "Maya", "Hi, I'm here to help.")
	wait.Until(t, "a read receipt", func() bool {
		rows := rig.Rows[schemas.Delivery](node, "outbox", "list", "--search", "here to help")
		return len(rows) == 1 && rows[0].Reach != nil && rows[0].Reach.State == schemas.ReachRead
	})
	b.CheckLooks("widget-takeover")

	// Another site's page gets no widget.
	other := browsertest.New(t, shop(t, ingress))
	other.Open("/")
	other.Until("the script to have run", `document.readyState === "complete"`)
	other.SeeCount(0, "chatweir-chat")
}

func TestHistoryOutlivesEverything(t *testing.T) {
	browsertest.Need(t)
	t.Parallel()
	ingress := rig.FreeAddr()
	config := siteConfig(ingress, `language: ar, title: الدعم, words: {greeting: "أهلاً! كيف يمكننا مساعدتك؟", placeholder: اكتب رسالة}`)
	node := rig.Start(t, config)
	node.Agent("helper")

	b := inWidget(browsertest.New(t, "http://"+ingress), strings.TrimSuffix(chatPath, "/"))
	b.Write("textarea", "one"+kb.Enter)
	seeChat(b, "one", "re:one")
	second := inWidget(b.NewTab(), chatPath)
	seeChat(second, "one", "re:one")
	b.CheckLooks("page")

	// The answer to a message is lost, and then the service is gone. Both tabs hold the messages that wait.
	b.Script(`const real = fetch;
		window.fetch = async (url, options) => {
			const answer = await real(url, options);
			if (!String(url).endsWith("messages")) return answer;
			window.fetch = real;
			throw new TypeError("lost");
		}`)
	b.Write("textarea", "two"+kb.Enter)
	seeChat(b, "one", "re:one", "two", "re:two")
	node.Kill()
	b.Press("secret-three" + kb.Enter)
	b.See(".waiting", "secret-three", "Waiting for a connection")
	second.See(".waiting", "secret-three")
	node.Start()
	whole := []string{"one", "re:one", "two", "re:two", "secret-three", "re:secret-three"}
	seeChat(b, whole...)
	seeChat(second, whole...)
	b.Reload()
	seeChat(b, whole...)

	backup := filepath.Join(t.TempDir(), "backup")
	run := func(args ...string) {
		t.Helper()
		if code, _, stderr := node.Exec(args...); code != 0 {
			t.Fatalf("chatweir %v: %s", args, stderr)
		}
	}
	run("backup", backup)
	visitor := rig.Rows[schemas.Session](node, "sessions", "list")[0].SenderID
	run("erase", "--channel", "site", "--account", "main", "--sender", visitor, "--yes")
	b.Reload()
	b.See(".bubble", "أهلاً")
	seeChat(b)
	node.Stop()
	rig.Must(t, filepath.WalkDir(filepath.Join(node.Dir, "data"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte("secret-three")) {
			t.Errorf("%s holds erased text", path)
		}
		return err
	}))

	rig.Must(t, os.RemoveAll(filepath.Join(node.Dir, "data")))
	run("restore", backup)
	node.Start()
	seeChat(b, whole...)
}

func TestANodeIsKilledInMidAnswer(t *testing.T) {
	browsertest.Need(t)
	t.Parallel()
	servers, finish := rig.StartServers(t, 1), make(chan struct{})
	var nodes [2]*rig.Node
	var ports [2]string
	for i := range nodes { // the first gets the one partition
		ports[i] = rig.FreeAddr()
		nodes[i] = rig.Start(t, siteConfig(ports[i], "")+fmt.Sprintf("nats: {url: %q, sync: assumed}", servers.URL()), servers.URL())
	}
	shopAgent(t, nodes[1].Conn, finish)
	var serving atomic.Int32
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", ports[serving.Load()]
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(balancer.Close)

	// A visitor on the node that doesn't own the account is served too.
	elsewhere := inWidget(browsertest.New(t, "http://"+ports[1]), chatPath)
	elsewhere.Write("textarea", "hello"+kb.Enter)
	seeChat(elsewhere, "hello", "re:hello")

	b := inWidget(browsertest.New(t, balancer.URL), chatPath)
	b.Write("textarea", "Answer slowly"+kb.Enter)
	b.See(".theirs", "The first half is here")
	if owner := rig.Rows[schemas.Status](nodes[0], "status")[0].Owner; !strings.Contains(nodes[0].Log(), owner) {
		t.Fatalf("the first node is not the owner, %s", owner)
	}
	nodes[0].Kill()
	serving.Store(1)
	close(finish)
	seeChat(b, "Answer slowly", "The first half is here, and now the second.")
	b.Press("Thanks" + kb.Enter)
	seeChat(b, "Answer slowly", "The first half is here, and now the second.", "Thanks", "re:Thanks")
	if rows := rig.Rows[schemas.Delivery](nodes[1], "outbox", "list", "--status", "unknown"); len(rows) > 0 {
		t.Errorf("deliveries are in doubt: %+v", rows)
	}
}
