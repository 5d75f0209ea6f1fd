package agui_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/agui"
	"github.com/chatweir/chatweir/internal/testkit/agenttest"
	"github.com/chatweir/chatweir/schemas"
)

// server answers each run with the next of its scripts: events, one a line, or an HTTP status.
type server struct {
	mu      sync.Mutex
	scripts []string
	inputs  []map[string]json.RawMessage
}

func start(t *testing.T, scripts ...string) (*server, *agenttest.Session) {
	s := &server{scripts: scripts}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		var input map[string]json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&input); err != nil || len(s.inputs) == len(s.scripts) {
			t.Errorf("a run too many, or a bad one: %v", err)
			return
		}
		script := s.scripts[len(s.inputs)]
		s.inputs = append(s.inputs, input)
		if script == "429" {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for line := range strings.Lines(script) {
			fmt.Fprintf(w, ": ping\r\ndata: %s\r\n\r\n", strings.TrimSpace(line))
		}
	}))
	t.Cleanup(listening.Close)
	return s, agenttest.Open(t, agui.Type(), "url: "+listening.URL)
}

// want checks a field of the last run's input.
func (s *server) want(t *testing.T, field, want string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := string(s.inputs[len(s.inputs)-1][field]); got != want {
		t.Errorf("%s is\n%s, want\n%s", field, got, want)
	}
}

const finished = `{"type":"RUN_FINISHED"}`

func says(id, text string) string {
	return fmt.Sprintf(`{"type":"TEXT_MESSAGE_CONTENT","messageId":%q,"delta":%q}`+"\n", id, text)
}

func interrupts(list string) string {
	return `{"type":"RUN_FINISHED","outcome":{"type":"interrupt","interrupts":[` + list + `]}}`
}

const (
	refundCall = `{"type":"TOOL_CALL_START","toolCallId":"c1","toolCallName":"refund","parentMessageId":"a1"}
{"type":"TOOL_CALL_ARGS","toolCallId":"c1","delta":"{\"order\":"}
{"type":"TOOL_CALL_CHUNK","delta":"7}"}
`
	refundApproval = `{"id":"i1","reason":"tool_call","toolCallId":"c1"}`
)

func TestOnlyTheAssistantsTextIsTheAnswer(t *testing.T) {
	s, chat := start(t, `{"type":"RUN_STARTED"}
{"type":"REASONING_MESSAGE_CONTENT","messageId":"r1","delta":"private"}
{"type":"TEXT_MESSAGE_START","messageId":"s1","role":"system"}
`+says("s1", "private")+`{"type":"TEXT_MESSAGE_CONTENT","messageId":"h1","subagentRunId":"sub","delta":"private"}
{"type":"STATE_DELTA","delta":[{"op":"add","path":"/a","value":1}]}
{"type":"TEXT_MESSAGE_CHUNK","messageId":"a1","delta":"Let me "}
{"type":"TEXT_MESSAGE_CHUNK","delta":"look."}
`+refundCall+`{"type":"TOOL_CALL_RESULT","messageId":"t1","toolCallId":"c1","content":"ok"}
`+says("a2", "Done.")+`{"type":"RUN_FINISHED","usage":[{"inputTokens":5,"outputTokens":2}]}`,
		`{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"x","role":"user","content":"again"},{"id":"a3","role":"assistant","content":"From a snapshot."}]}`+"\n"+finished)
	var streamed string
	chat.OnDelta = func(delta string) { streamed += delta }
	chat.Want(chat.Message("hi"), "Let me look.\n\nDone.")
	report := chat.Attempt.Report()
	if streamed != "Let me look.\n\nDone." || report.Usage.Total() != 7 || len(report.Steps) != 1 || report.Steps[0].Name != "refund" {
		t.Errorf("streamed %q, and reported %+v", streamed, report)
	}
	chat.Want(chat.Message("again"), "From a snapshot.")
	s.want(t, "threadId", `"session1"`)
	s.want(t, "messages", `[{"id":"m1","role":"user","content":"hi"},{"id":"a2","role":"assistant","content":"Let me look.\n\nDone."},{"id":"m2","role":"user","content":"again"}]`)
}

func TestFilesAndQuotesReachTheAgent(t *testing.T) {
	s, chat := start(t, finished)
	photo, err := chat.Files.For("chat", "main").Put(t.Context(), schemas.Media{Kind: "image", ContentType: "image/png"}, strings.NewReader("png"))
	if err != nil {
		t.Fatal(err)
	}
	request := chat.Message("What is this?")
	request.Media = []schemas.Media{{Name: "big.zip", URL: "mxc://home/1", Error: schemas.MediaTooLarge}}
	request.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{Text: "look", Sender: schemas.Sender{Name: "Bob"}, Media: []schemas.Media{photo}}}
	chat.Answer(request)
	s.want(t, "messages", `[{"id":"m1","role":"user","content":[{"text":"[In reply to a message from \"Bob\": \"look\"]\nWhat is this?\n`+
		`[The attachment \"big.zip\" could not be had: too_large]","type":"text"},{"source":{"mimeType":"image/png","type":"data","value":"cG5n"},"type":"image"}]}]`)
}

func TestAForwardsWordsAndFilesReachTheAgentOnce(t *testing.T) {
	s, chat := start(t, finished)
	request := chat.Message("news")
	request.Media = []schemas.Media{{Name: "big.zip", Error: schemas.MediaTooLarge}}
	request.Supplemental = &schemas.Supplemental{Forwarded: &schemas.Excerpt{Text: "news", Sender: schemas.Sender{Name: "Bob"}, Media: request.Media, Inline: true}}
	chat.Answer(request)
	s.want(t, "messages", `[{"id":"m1","role":"user","content":"[A forwarded message from \"Bob\", which follows]\nnews\n[The attachment \"big.zip\" could not be had: too_large]"}]`)
}

func TestAnApprovalIsAskedOnceAndResumesItsRun(t *testing.T) {
	s, chat := start(t, refundCall+interrupts(refundApproval), says("a5", "Sunny.")+finished, "429", says("a2", "Refunded.")+finished)
	request := chat.Message("refund 7")
	if _, err := chat.Try(t.Context(), request); err != nil { // a crash follows, before the answer is committed
		t.Fatal(err)
	}
	question := chat.Want(request, "May I go on?\n\n```\nrefund {\"order\":7}\n```")
	chat.Want(chat.Message("the weather?"), "Sunny.")

	click := chat.Choice(question.Buttons[0])
	if _, err := chat.Try(t.Context(), click); !agents.IsRetry(err) {
		t.Fatalf("error = %v", err)
	}
	chat.Want(click, "Refunded.")
	s.want(t, "resume", `[{"interruptId":"i1","status":"resolved","payload":{"approved":true}}]`)
	s.want(t, "messages", `[{"id":"m1","role":"user","content":"refund 7"},`+
		`{"id":"a1","role":"assistant","toolCalls":[{"id":"c1","type":"function","function":{"name":"refund","arguments":"{\"order\":7}"}}]}]`)
}

func TestAnApprovalThatMayHaveBeenActedOnIsNotPostedAgain(t *testing.T) {
	_, chat := start(t, refundCall+interrupts(refundApproval), `{"type":"RUN_STARTED"}`)
	click := chat.Choice(chat.Answer(chat.Message("refund 7")).Buttons[0])
	if _, err := chat.Try(t.Context(), click); err == nil {
		t.Fatal("a stream that broke off was taken for an answer")
	}
	if _, err := chat.Try(t.Context(), click); err == nil || agents.IsRetry(err) || !strings.Contains(err.Error(), "may have acted") {
		t.Errorf("error = %v", err)
	}
}

func TestSeveralInterruptsAreAskedInTurn(t *testing.T) {
	s, chat := start(t, interrupts(`{"id":"i1","reason":"input_required","message":"Size?","responseSchema":{"enum":["S","L"]}},`+
		`{"id":"i2","reason":"input_required","message":"How many?","responseSchema":{"properties":{"count":{"type":"integer"}}}},`+
		`{"id":"i3","reason":"confirmation","message":"Sure?","responseSchema":null}`), finished)
	size := chat.Want(chat.Message("shirts"), "Size?")
	chat.Want(chat.Choice(size.Buttons[1]), "How many?")
	if sure := chat.Want(chat.Message(" 3 "), "Sure?"); len(sure.Buttons) != 2 {
		t.Errorf("buttons = %+v", sure.Buttons)
	}
	chat.Answer(chat.Choice(schemas.Button{}))
	s.want(t, "resume", `[{"interruptId":"i1","status":"resolved","payload":"L"},{"interruptId":"i2","status":"resolved","payload":{"count":3}},{"interruptId":"i3","status":"cancelled"}]`)
}

func TestAnIncompleteRunPassesAndAnErrorIsFinal(t *testing.T) {
	for script, passes := range map[string]bool{
		says("a1", "Do not"): true, "": true, `{"type":"RUN_ERROR","message":"boom"}`: false, "<html>": false,
		`{"type":"RUN_FINISHED","outcome":{"type":"cancelled"}}`: false,
	} {
		_, chat := start(t, script)
		if _, err := chat.Try(t.Context(), chat.Message("hi")); err == nil || agents.IsRetry(err) != passes {
			t.Errorf("%s: %v, passing %t", script, err, agents.IsRetry(err))
		}
	}
}
