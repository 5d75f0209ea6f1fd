package e2e_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// handAgent lets a test answer an agent's requests one by one.
type handAgent struct {
	t        *testing.T
	requests *nats.Subscription
}

func newHandAgent(t *testing.T, node *rig.Node) handAgent {
	requests, err := node.Conn.SubscribeSync("chatweir.agent.helper")
	rig.Must(t, err)
	rig.Must(t, node.Conn.Flush())
	return handAgent{t, requests}
}

func (a handAgent) next() (request schemas.Context, answer func(...string)) {
	a.t.Helper()
	msg, err := a.requests.NextMsg(time.Minute)
	rig.Must(a.t, err)
	rig.Must(a.t, json.Unmarshal(msg.Data, &request))
	return request, func(answers ...string) {
		for _, answer := range answers {
			rig.Must(a.t, msg.Respond([]byte(answer)))
		}
	}
}

func TestCleanStopCancelsARunAndRepeatsItAsTheNextAttempt(t *testing.T) {
	t.Parallel()
	url := rig.StartServers(t, 1).URL()
	node := rig.Start(t, "drain_timeout: 1s\nnats: {url: "+url+", sync: assumed}\nagents: {helper: {}}\nchannels: {demo: {main: {dm: {policy: open}}}}", url)
	chat, agent := node.Platform(), newHandAgent(t, node)
	cancels, err := node.Conn.SubscribeSync("chatweir.cancel.helper")
	rig.Must(t, err)
	node.Publish("demo.main", rig.DM("m1", "ana", "hi"))
	first, _ := agent.next()
	node.Stop()

	msg, err := cancels.NextMsg(time.Minute)
	rig.Must(t, err)
	var cancel schemas.CancelRun
	rig.Must(t, json.Unmarshal(msg.Data, &cancel))
	node.Start()
	again, answer := agent.next()
	if cancel != (schemas.CancelRun{RunID: first.RunID, Attempt: 1}) || again.RunID != first.RunID || again.Attempt != 2 {
		t.Errorf("the run %s was cancelled with %+v, and came again as %s, attempt %d", first.RunID, cancel, again.RunID, again.Attempt)
	}
	answer(`{"text":"hello"}`)
	wait.Until(t, "the reply", func() bool { return slices.Equal(chat.Texts("ana"), []string{"hello"}) })
}

func TestAgentThatKeepsFailingIsAwayWithItsCause(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, "agents: {helper: {}}\nchannels: {demo: {main: {dm: {policy: open}}}}")
	chat, agent := node.Platform(), newHandAgent(t, node)
	node.Publish("demo.main", rig.DM("m1", "ana", "private words"))
	for range 3 {
		_, answer := agent.next()
		answer(`{"error":"overloaded on private words","retry":true}`)
	}
	_, answer := agent.next()
	awaitTrace := func(text string) { // finalize writes the trace, a moment after dispatch has acted
		wait.Until(t, "a trace with "+text, func() bool {
			_, trace, _ := node.Exec("trace", "m1")
			return strings.Contains(trace, text)
		})
	}
	awaitTrace("overloaded")
	_, status, _ := node.Exec("status")
	for what, text := range map[string]string{"status": status, "log": node.Log()} {
		if !strings.Contains(text, "overloaded") {
			t.Errorf("the %s does not give the cause:\n%s", what, text)
		}
	}
	answer(`{"text":"hello","txet":"lost"}`)
	wait.Until(t, "the reply", func() bool { return slices.Equal(chat.Texts("ana"), []string{"hello"}) })
	awaitTrace("txet")
	if log := node.Log(); !strings.Contains(log, "txet") || strings.Contains(log, "private words") {
		t.Errorf("want the unknown field named, and no message text in the log:\n%s", log)
	}
}

func TestAgentDownloadsAndUploadsFilesWithNoToken(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, "agents: {helper: {}}\nchannels: {demo: {main: {dm: {policy: open}, delivery: {capabilities: [media]}}}}")
	chat, agent := node.Platform(), newHandAgent(t, node)
	body := func(response *http.Response, err error) []byte {
		t.Helper()
		rig.Must(t, err)
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		return data
	}
	event := rig.DM("m1", "ana", "shout this")
	event.Media = []schemas.Media{{Name: "in.txt", Data: "aGVsbG8="}}
	node.Publish("demo.main", event)

	request, answer := agent.next()
	shouted := bytes.ToUpper(body(http.Get(request.Media[0].DownloadURL)))                             //nolint:bodyclose // body closes it
	file := body(http.Post(request.UploadURL+"?name=out.txt", "text/plain", bytes.NewReader(shouted))) //nolint:bodyclose // body closes it
	answer(`{"delta":"Here."}`, `{"media":[`+string(file)+`]}`)
	wait.Until(t, "the file and the streamed text", func() bool { return slices.Contains(chat.Texts("ana"), "Here.") })
	sent := chat.Posts()[0].Media[0]
	if got := body(http.Get(sent.DownloadURL)); sent.Name != "out.txt" || string(got) != "HELLO" { //nolint:bodyclose // body closes it
		t.Errorf("the connector got %+v with %q", sent, got)
	}
}
