package sdk_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/natstest"
	"github.com/chatweir/chatweir/internal/testkit/program"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

const config = `agents: {helper: {type: nats}}
channels: {chat: {main: {dm: {policy: open}, delivery: {capabilities: [media]}}}}`

// world is a NATS server, and the means to start one SDK's conformance program on it.
type world struct {
	T           *testing.T
	Conn        *nats.Conn
	url, script string
	// node is the chatweir whose server it is. It is nil in a test that speaks the protocol itself.
	node *rig.Node
}

func (w world) start(role string) *program.Program { return program.Start(w.T, w.url, w.script, role) }

func onNATS(t *testing.T) world {
	server := natstest.Start(t)
	return world{Conn: natstest.Connect(t, server), url: server.ClientURL()}
}

func onChatweir(t *testing.T) world {
	node := rig.Start(t, config)
	return world{Conn: node.Conn, url: node.URL, node: node}
}

// inEachSDK runs a test once for each language.
func inEachSDK(t *testing.T, newWorld func(*testing.T) world, test func(*testing.T, world)) {
	t.Parallel()
	for language, script := range map[string]string{"python": "python/tests/conformance.py", "typescript": "typescript/dist/test/conformance.js"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			program.Need(t, script)
			w := newWorld(t)
			w.T, w.script = t, script
			test(t, w)
		})
	}
}

// awaitPing waits until something answers pings on a subject.
func (w world) awaitPing(subject string) {
	wait.Until(w.T, "an answer on "+subject, func() bool {
		answer, err := w.Conn.Request("chatweir."+subject, []byte("{}"), time.Second)
		return err == nil && string(answer.Data) == `{"status":"ok"}`
	})
}

func (w world) startAgent() *program.Program {
	agent := w.start("agent")
	w.awaitPing("ping.impatient") // the last one that it subscribes
	return agent
}

// gate returns the text of a run that waits, and what lets it go on.
func (w world) gate() (text string, open func()) {
	path := filepath.Join(w.T.TempDir(), "gate")
	return "wait " + path, func() { rig.Must(w.T, os.WriteFile(path, nil, 0o600)) }
}

// call is one request to an agent, made as chatweir would.
type call struct {
	t       testing.TB
	answers *nats.Subscription
}

func (w world) call(agent, runID string, attempt int, text string) call {
	answers, err := w.Conn.SubscribeSync(w.Conn.NewInbox())
	rig.Must(w.T, err)
	request, _ := json.Marshal(schemas.Context{RunID: runID, Attempt: attempt, Kind: schemas.KindMessage, BodyForAgent: text})
	rig.Must(w.T, w.Conn.PublishRequest("chatweir.agent."+agent, answers.Subject, request))
	return call{w.T, answers}
}

const heartbeat = `{"delta":"","heartbeat_ms":10000}`

func (c call) next() string {
	c.t.Helper()
	answer, err := c.answers.NextMsg(rig.Patience)
	rig.Must(c.t, err)
	return string(answer.Data)
}

// gets requires that the next answers, heartbeats aside, hold these texts.
func (c call) gets(texts ...string) call {
	c.t.Helper()
	for _, text := range texts {
		answer := c.next()
		for answer == heartbeat {
			answer = c.next()
		}
		if !strings.Contains(answer, text) {
			c.t.Fatalf("the agent answered %.200s, want %s", answer, text)
		}
	}
	return c
}

func TestAnAgentKeepsTheProtocol(t *testing.T) {
	inEachSDK(t, onNATS, func(t *testing.T, w world) {
		agent := w.startAgent()
		w.call("shout", "function", 1, "grüß 🚀").gets(`{"text":"GRÜSS 🚀"}`)
		w.call("shout", "silence", 1, "").gets(`{}`)
		w.call("helper", "stream", 1, "words a b").gets(`{"delta":"a","seq":0}`, `{"delta":"b","seq":1}`, `{"deltas":2}`)
		w.call("helper", "fails", 1, "nonsense").gets(`no such verb"}`)
		w.call("helper", "too large", 1, "huge").gets(`{"error":`)
		w.call("helper", "passing", 1, "retry").gets(`busy","retry":true,"retry_after_ms":2000}`)
		w.call("helper", "passing", 2, "words again").gets(`"again"`)

		text, open := w.gate()
		w.call("impatient", "hung", 1, text+"-never").gets(`"before "`, `"retry":true`)

		first := w.call("helper", "repeated", 1, text).gets(`"before "`)
		if got := first.next(); got != heartbeat {
			t.Errorf("a silent run sent %s, want a heartbeat", got)
		}
		repeat := w.call("helper", "repeated", 2, text).gets(`{"delta":"before ","seq":0}`)
		rig.Must(t, w.Conn.Publish("chatweir.cancel.helper", []byte(`{"run_id":"repeated","attempt":1}`))) // too late to count
		w.awaitPing("ping.helper")
		open()
		repeat.gets(`{"delta":"after","seq":1}`, `{"deltas":2}`)
		w.call("helper", "repeated", 2, text).gets(`{"delta":"before after","seq":0}`, `{"deltas":1}`)

		unwanted, _ := w.gate()
		w.call("helper", "unwanted", 1, unwanted).gets(`"before "`)
		rig.Must(t, w.Conn.Publish("chatweir.cancel.helper", []byte(`{"run_id":"unwanted","attempt":1}`)))
		agent.Await("cancelled " + unwanted)
		if starts := agent.Count("started " + text); starts != 1 {
			t.Errorf("the repeated run was started %d times", starts)
		}
	})
}

func TestAnAgentDrainsOnSIGTERM(t *testing.T) {
	inEachSDK(t, onNATS, func(t *testing.T, w world) {
		agent := w.startAgent()
		shortText, finish := w.gate()
		longText, _ := w.gate()
		short := w.call("helper", "short", 1, shortText).gets(`"before "`)
		long := w.call("helper", "long", 1, longText).gets(`"before "`)
		agent.Signal(syscall.SIGTERM)
		wait.Until(t, "the end of its pings", func() bool {
			_, err := w.Conn.Request("chatweir.ping.helper", nil, time.Second)
			return err != nil
		})
		finish()
		short.gets(`"after"`, `{"deltas":2}`)
		long.gets(`"retry":true`)
		agent.Wait()
	})
}

func TestAConnectorTellsTheTruth(t *testing.T) {
	inEachSDK(t, onNATS, func(t *testing.T, w world) {
		connector := w.start("connector")
		w.awaitPing("out.chat.main.ping")
		for _, c := range []struct {
			op, to string
			time   time.Duration
			want   schemas.ConnectorAnswer
		}{
			{"send", "c1", time.Minute, schemas.ConnectorAnswer{Status: schemas.AttemptSent, MessageID: "id-k"}},
			{"send", "late", -time.Second, schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched, Code: "deadline"}},
			{"send", "gone", time.Minute, schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "no_such_chat"}},
			{"send", "limited", time.Minute, schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched, Code: "slow_down", RetryAfterMS: 2000, Scope: "account"}},
			{"send", "broken", time.Minute, schemas.ConnectorAnswer{Status: schemas.AttemptUnknown}},
			{"send", "slow", 2 * time.Second, schemas.ConnectorAnswer{Status: schemas.AttemptUnknown}},
			{"reconcile", "c1", time.Minute, schemas.ConnectorAnswer{Status: schemas.AttemptUnknown}},
			{"reconcile", "late", -time.Second, schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: "deadline"}},
		} {
			part, _ := json.Marshal(schemas.Part{Key: "k", To: c.to, Text: "hi", Deadline: time.Now().Add(c.time).UTC()})
			answer, err := w.Conn.Request("chatweir.out.chat.main."+c.op, part, rig.Patience)
			rig.Must(t, err)
			var got schemas.ConnectorAnswer
			rig.Must(t, json.Unmarshal(answer.Data, &got))
			got.Error = ""
			if fmt.Sprint(got) != fmt.Sprint(c.want) || strings.Contains(string(answer.Data), "secret") {
				t.Errorf("%s to %s: got %s, want %+v", c.op, c.to, answer.Data, c.want)
			}
		}
		if connector.Count("text late hi") > 0 {
			t.Error("a part was sent after its deadline")
		}
		connector.Signal(syscall.SIGTERM)
		connector.Wait()
	})
}

func write(connector *program.Program, event schemas.Event) {
	data, _ := json.Marshal(event)
	connector.Type(string(data))
}

func TestAChatWithQuestionsAndFiles(t *testing.T) {
	inEachSDK(t, onChatweir, func(t *testing.T, w world) {
		connector := w.start("connector")
		w.startAgent()
		write(connector, rig.DM("m1", "ada", "ask"))
		connector.Await("text ada Sure?")
		write(connector, rig.DM("m2", "ada", "2"))
		connector.Await("text ada chose n")

		withFile := rig.DM("m3", "ada", "file")
		withFile.Media = []schemas.Media{{Name: "note.txt", Data: base64.StdEncoding.EncodeToString([]byte("hello"))}}
		write(connector, withFile)
		connector.Await("file ada ü & note.txt 5 HELLO")

		sender := w.start("sender")
		sender.Wait()
		if sender.Count("answer sent") != 2 || sender.Count("refused failed rejected") != 1 {
			t.Errorf("the sender printed %q", sender.Lines())
		}
		connector.Await("file news big.txt 2097152 aaaaa")
		if sent := connector.Count("file news big.txt 2097152 aaaaa"); sent != 1 {
			t.Errorf("a send with one key went out %d times", sent)
		}
	})
}

func TestARunAndAnEventOutliveChatweir(t *testing.T) {
	inEachSDK(t, onChatweir, func(t *testing.T, w world) {
		connector, agent := w.start("connector"), w.startAgent()
		text, open := w.gate()
		write(connector, rig.DM("m1", "ada", text))
		agent.Await("started " + text)
		w.node.Kill()
		write(connector, rig.DM("m2", "ada", "words later"))
		w.node.Start()
		connector.Await("stored m2")
		open()
		connector.Await("text ada later")
		if agent.Count("started "+text) != 1 || connector.Count("text ada before after") != 1 {
			t.Errorf("the agent printed %q, and the connector %q", agent.Lines(), connector.Lines())
		}
	})
}

// Without heartbeats the chat would wait for the agent's time-out of two minutes, which is longer than this test's patience.
func TestAKilledAgentIsReplacedInMidRun(t *testing.T) {
	inEachSDK(t, onChatweir, func(t *testing.T, w world) {
		connector, agent := w.start("connector"), w.startAgent()
		text, open := w.gate()
		write(connector, rig.DM("m1", "ada", text))
		agent.Await("started " + text)
		w.awaitPing("ping.helper") // so its first heartbeat has left it
		agent.Signal(syscall.SIGKILL)
		killed := time.Now()
		w.start("agent").Await("started " + text)
		open()
		connector.Await("text ada before after")
		t.Logf("the answer came %v after the kill", time.Since(killed).Round(100*time.Millisecond))
	})
}
