package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func requestSend(node *rig.Node, request string) (answer schemas.SendAnswer) {
	node.T.Helper()
	message, err := node.Conn.Request("chatweir.send.demo.main", []byte(request), time.Minute)
	rig.Must(node.T, err)
	rig.Must(node.T, json.Unmarshal(message.Data, &answer))
	return answer
}

func personWrites(node *rig.Node, id, text string) {
	node.T.Helper()
	event := fmt.Sprintf(`{"id":%q,"text":%q,"sender":{"id":"c1"},"conversation":{"kind":"direct","id":"c1"}}`, id, text)
	_, err := node.JS.Publish(node.T.Context(), "chatweir.raw.demo.main", []byte(event))
	rig.Must(node.T, err)
}

// contentAt returns what an address serves, or why it serves nothing.
func contentAt(t *testing.T, address string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		return err.Error()
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return string(content)
}

func TestASentFileReachesTheHookAndTheConnectorAlsoInAReplay(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, `
agents: {helper: {type: echo}}
channels: {demo: {main: {hooks: [message_sending], delivery: {capabilities: [media]}}}}`)
	var hookSaw atomic.Value
	_, err := node.Conn.Subscribe("chatweir.hook.message_sending", func(message *nats.Msg) {
		var request schemas.HookRequest
		_ = json.Unmarshal(message.Data, &request)
		hookSaw.Store(request.Text + ": " + contentAt(t, request.Media[0].DownloadURL))
		_ = message.Respond([]byte(`{"action":"rewrite","text":"Your invoice"}`))
	})
	rig.Must(t, err)
	platform := node.Platform()
	platform.Script(func(schemas.Part) *schemas.ConnectorAnswer {
		return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "blocked"}
	})
	answer := requestSend(node, `{"to":"c1","text":"invoice","media":[{"name":"17.txt","data":"NDAgZXVyb3M="}],"wait":true}`)
	if answer.Status != schemas.Failed || hookSaw.Load() != "invoice: 40 euros" {
		t.Fatalf("the answer is %+v, and the hook saw %q", answer, hookSaw.Load())
	}

	node.Kill()
	node.Start()
	platform.Script(platform.Post)
	rig.Rows[schemas.Change](node, "outbox", "replay", answer.PayloadOutcomes[0].DeliveryID)
	wait.Until(t, "the file and the text show", func() bool { return len(platform.Posts()) == 2 })
	file, text := platform.Posts()[0].Media[0], platform.Posts()[1].Text
	if got := file.Name + ": " + contentAt(t, file.DownloadURL) + ", " + text; got != "17.txt: 40 euros, Your invoice" || file.Data != "" {
		t.Errorf("the chat shows %q, from %+v", got, file)
	}
}

func TestTheAgentKnowsWhatThePersonSaw(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, `
agents: {helper: {type: nats, transcript: 10}}
channels: {demo: {main: {dm: {policy: open}}}}`)
	node.AgentFunc("helper", func(run schemas.Context) string {
		var said []string
		for _, entry := range run.Transcript {
			if entry.Role == schemas.RoleAssistant {
				said = append(said, strings.Fields(entry.Text)[0])
			}
		}
		return fmt.Sprint(run.BodyForAgent, " after ", said)
	})
	platform := node.Platform()
	shows := func(text string) {
		t.Helper()
		wait.Until(t, "the chat ends with "+text, func() bool {
			texts := platform.Texts("c1")
			return len(texts) > 0 && texts[len(texts)-1] == text
		})
	}

	requestSend(node, `{"to":"c1","text":"Reminder: tomorrow?","buttons":["Yes","No"],"wait":true}`)
	shows("Reminder: tomorrow?\n\n1. Yes\n2. No")
	node.Kill()
	node.Start()
	personWrites(node, "m1", "1")
	shows("Yes after [Reminder:]")

	rig.Rows[schemas.Change](node, "outbox", "pause")
	personWrites(node, "m2", "unseen")
	unseen := node.Outcome("m2")
	rig.Rows[schemas.Change](node, "sessions", "pause", unseen.SessionKey)
	rig.Rows[schemas.Change](node, "sessions", "reply", unseen.SessionKey, "Refunded")
	rig.Rows[schemas.Change](node, "outbox", "resume")
	shows("Refunded")
	rig.Rows[schemas.Change](node, "sessions", "resume", unseen.SessionKey)
	personWrites(node, "m3", "thanks")
	shows("thanks after [Reminder: Yes Refunded]")
	if texts := platform.Texts("c1"); len(texts) != 4 {
		t.Errorf("the chat shows %q, which should lack the reply that the takeover dropped", texts)
	}
}
