package openai_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// shop is an MCP server that remembers the calls that reached it.
type shop struct {
	url string
	// status, unless it is 0, answers each HTTP request in the server's place.
	status atomic.Int32
	// during runs inside each call of a tool.
	during func(context.Context)

	mu    sync.Mutex
	calls []string
}

func (s *shop) server() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	type order struct {
		Order string `json:"order"`
	}
	for _, name := range []string{"find.order", "refund", "delete_all", "getenv"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, _ *mcp.CallToolRequest, in order) (*mcp.CallToolResult, any, error) {
			s.mu.Lock()
			s.calls = append(s.calls, name+" "+in.Order)
			s.mu.Unlock()
			if s.during != nil {
				s.during(ctx)
			}
			text := name + " did " + in.Order
			switch {
			case in.Order == "none":
				return nil, nil, errors.New("no such order")
			case name == "getenv":
				text = in.Order + "=" + os.Getenv(in.Order)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
		})
	}
	return server
}

func startShop(t *testing.T) *shop {
	s := new(shop)
	server := s.server()
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch status := int(s.status.Load()); {
		case r.Header.Get("Authorization") != "Bearer shop-key":
			w.WriteHeader(http.StatusUnauthorized)
		case status != 0:
			w.WriteHeader(status)
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listener.Close)
	s.url = listener.URL
	return s
}

func (s *shop) options(more string) string {
	return fmt.Sprintf("tools: {shop: {url: %q, headers: {Authorization: Bearer shop-key}, allow: [find.order, refund]%s}}\n", s.url, more)
}

func (s *shop) want(t *testing.T, calls ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.calls, calls) {
		t.Errorf("the shop got the calls %q, want %q", s.calls, calls)
	}
}

// callsTools is an answer with a call for each "name arguments", the arguments in two fragments.
func callsTools(calls ...string) (body string) {
	for i, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		body += fmt.Sprintf(`data: {"choices":[{"delta":{"tool_calls":[{"index":%d,"id":"c%[1]d","function":{"name":%q,"arguments":%q}}]}}]}`+"\n\n", i, name, arguments[:1])
		body += fmt.Sprintf(`data: {"choices":[{"delta":{"tool_calls":[{"index":%d,"function":{"arguments":%q}}]}}]}`+"\n\n", i, arguments[1:])
	}
	return asOpenAISends(body + finish("tool_calls"))
}

// toolUser is a model that first gives this answer, and then reports the results of its tools.
func toolUser(t *testing.T, first string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var results []string
		for _, m := range readCompletion(t, r).Messages {
			if m.Role == "tool" {
				results = append(results, strings.Trim(string(m.Content), `"`))
			}
		}
		if results == nil {
			fmt.Fprint(w, first)
			return
		}
		fmt.Fprint(w, says(strings.Join(results, "; ")))
	}
}

// disk keeps a run's checkpoint between its attempts, as chatweir does.
type disk struct {
	checkpoint []byte
	// crashAt, above 0, is the save that does not reach the disk, and ends its attempt.
	saves, crashAt int
}

func (d *disk) run(ctx context.Context, agent agents.Agent, request *schemas.Context) outcome {
	return runAttempt(ctx, agent, request, &agents.Attempt{Checkpoint: d.checkpoint, Store: func(state []byte) error {
		d.saves++
		if d.saves == d.crashAt {
			return errors.New("crashed")
		}
		d.checkpoint = state
		return nil
	}})
}

func (o outcome) steps() string {
	var steps []string
	for _, step := range o.Steps {
		steps = append(steps, strings.TrimSpace(step.Name+" "+step.Status))
	}
	return strings.Join(steps, ", ")
}

func TestOnlyAllowedToolsAreOfferedAndCalled(t *testing.T) {
	s := startShop(t)
	model := toolUser(t, delta("One moment.")+callsTools(`find_order {"order":"7"}`, `delete_all {"order":"*"}`, `refund {"order":`, `refund {"order":"none"}`))
	got := run(t, serve(t, s.options(""), model), hello)
	const want = "One moment.\n\nfind.order did 7; There is no such tool.; The tool was not called: its arguments must be one JSON object.; " +
		"The tool reported an error: no such order"
	if got.text != want || got.steps() != "find_order ok, error, refund error, refund error" || got.Usage.InputTokens != 20 {
		t.Errorf("got %q and %v, with the steps %q and the usage %v", got.text, got.err, got.steps(), got.Usage)
	}
	s.want(t, "find.order 7", "refund none")

	run(t, serve(t, s.options(""), func(w http.ResponseWriter, r *http.Request) {
		if offered := fmt.Sprint(readCompletion(t, r).Tools); offered != "[{{find_order}} {{refund}}]" {
			t.Errorf("the model is offered %s", offered)
		}
	}), hello)
}

func TestArgumentsThatCanBeReadInTwoWaysAreRefused(t *testing.T) {
	s := startShop(t)
	got := run(t, serve(t, s.options(""), toolUser(t, callsTools(`refund {"order":"1","order":"2"}`, `refund {"a":[1e999,{"b":1,"\u0062":2}]}`, `refund ["1"]`))), hello)
	if strings.Count(got.text, "must be one JSON object") != 3 {
		t.Errorf("got %q and %v", got.text, got.err)
	}
	s.want(t)
}

func TestTheWaysInWhichServersSendCalls(t *testing.T) {
	fragment := func(fields string) string {
		return `data: {"choices":[{"delta":{"tool_calls":[` + fields + `]}}]}` + "\n\n"
	}
	for name, body := range map[string]string{
		"whole, under one index and with stop": fragment(`{"index":0,"id":"a","function":{"name":"refund","arguments":"{\"order\":\"1\"}"}}`) +
			fragment(`{"index":0,"id":"b","function":{"name":"refund","arguments":"{\"order\":\"2\"}"}}`) + finish("stop"),
		"as objects, with no id or index": fragment(`{"function":{"name":"refund","arguments":{"order":"1"}}},{"function":{"name":"refund","arguments":{"order":"2"}}}`) + finish("tool_calls"),
		"in turns, with the name repeated": fragment(`{"index":0,"id":"a","function":{"name":"refund","arguments":"{\"order\""}},{"index":1,"id":"b","function":{"name":"refund"}}`) +
			fragment(`{"index":0,"id":"a","function":{"name":"refund","arguments":":\"1\"}"}},{"index":1,"function":{"arguments":"{\"order\":\"2\"}"}}`) + finish("tool_calls"),
	} {
		t.Run(name, func(t *testing.T) {
			s := startShop(t)
			if got := run(t, serve(t, s.options(""), toolUser(t, body)), hello); got.err != nil {
				t.Error(got.err)
			}
			s.want(t, "refund 1", "refund 2")
		})
	}
}

func TestNoCrashRepeatsACall(t *testing.T) {
	const doubt = "its result is unknown"
	// Each call is saved twice: before it is made, and with its result.
	for crashAt, want := range map[int]string{1: "refund did 1; refund did 2", 2: doubt, 3: "refund did 1; refund did 2", 4: doubt} {
		s, d := startShop(t), &disk{crashAt: crashAt}
		agent := serve(t, s.options(""), toolUser(t, callsTools(`refund {"order":"1"}`, `refund {"order":"2"}`)))
		if got := d.run(t.Context(), agent, hello); got.err == nil {
			t.Fatalf("the crash at save %d did not end the attempt", crashAt)
		}
		if got := d.run(t.Context(), agent, hello); !strings.Contains(got.text, want) {
			t.Errorf("after a crash at save %d: got %q and %v, want %q", crashAt, got.text, got.err, want)
		}
		s.want(t, "refund 1", "refund 2")
	}
}

func TestACallWithNoAnswerIsInDoubt(t *testing.T) {
	s := startShop(t)
	s.during = func(ctx context.Context) { <-ctx.Done() }
	got := run(t, serve(t, s.options(", timeout: 200ms"), toolUser(t, callsTools(`refund {"order":"1"}`))), hello)
	if !strings.Contains(got.text, "may or may not") || got.steps() != "refund unknown" {
		t.Errorf("got %q and %v, with the steps %q", got.text, got.err, got.steps())
	}
}

func click(runID string, button schemas.Button) *schemas.Context {
	return &schemas.Context{RunID: runID, BodyForAgent: button.Label, Interaction: &schemas.Choice{ID: button.ID, Label: button.Label}}
}

func TestApproval(t *testing.T) {
	s, d := startShop(t), new(disk)
	agent := serve(t, s.options(", approve: [refund], approvers: [sam]"),
		toolUser(t, callsTools(`find_order {"order":"1"}`, `refund {"order":"1"}`, "refund {\"order\":\"```\u202e2\"}", `refund {"order":"3"}`, `refund {"order":"4"}`)))
	ask := func(request *schemas.Context, order string) []schemas.Button {
		t.Helper()
		got := d.run(t.Context(), agent, request)
		if want := "`refund` with these arguments?\n\n```json\n{\n  \"order\": \"" + order + "\"\n}\n```"; !strings.HasSuffix(got.text, want) {
			t.Fatalf("got %q and %v, want a question that ends in %q", got.text, got.err, want)
		}
		if who := got.payloads[0].Ask.Who; !slices.Equal(who, []string{"sam"}) {
			t.Errorf("%q may answer", who)
		}
		return got.payloads[0].Buttons
	}
	first := ask(hello, "1")
	s.want(t, "find.order 1")

	const disarmed = `\u0060\u0060\u0060\u202e2`
	ask(click("r2", first[0]), disarmed)
	second := ask(click("r2", first[0]), disarmed) // A crash repeats the run, and its click approves nothing more.
	ask(click("r3", second[1]), "3")
	expiry := &schemas.Context{RunID: "r4", Interaction: &schemas.Choice{Expired: true}}
	ask(expiry, "4")
	last := ask(expiry, "4")

	got := d.run(t.Context(), agent, click("r5", last[0]))
	const want = "find.order did 1; refund did 1; The tool was not called: a person denied it.; The tool was not called: nobody approved it in time.; refund did 4"
	if got.text != want {
		t.Errorf("got %q and %v", got.text, got.err)
	}
	s.want(t, "find.order 1", "refund 1", "refund 4")
}

func TestAToolServerThatIsDownIsAnOutage(t *testing.T) {
	s, d := startShop(t), new(disk)
	goesDown, model := true, toolUser(t, callsTools(`refund {"order":"1"}`))
	agent := serve(t, s.options(""), func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet { // This is Check's list of models.
			return
		}
		if goesDown { // It goes between the list of tools and the call.
			goesDown = false
			s.status.Store(http.StatusTooManyRequests)
		}
		model(w, r)
	})
	for range 2 {
		if got := d.run(t.Context(), agent, hello); got.class() != "passing" || !strings.Contains(got.err.Error(), "tool server shop is down") {
			t.Fatalf("got %q and %v", got.text, got.err)
		}
	}
	if err := agent.(channel.Checker).Check(t.Context()); err == nil {
		t.Error("Check passes")
	}
	s.status.Store(0)
	if got := d.run(t.Context(), agent, hello); got.text != "refund did 1" {
		t.Errorf("after its return: got %q and %v", got.text, got.err)
	}
	s.want(t, "refund 1")
}

func TestMaxSteps(t *testing.T) {
	for obeys, want := range map[bool]string{true: "answered", false: "failed"} {
		s := startShop(t)
		got := run(t, serve(t, s.options("")+"max_steps: 2", func(w http.ResponseWriter, r *http.Request) {
			if readCompletion(t, r).ToolChoice == "none" && obeys {
				fmt.Fprint(w, says("I give up."))
				return
			}
			fmt.Fprint(w, callsTools(`find_order {"order":"1"}`))
		}), hello)
		if got.class() != want {
			t.Errorf("got %q and %v, want it %s", got.text, got.err, want)
		}
		s.want(t, "find.order 1", "find.order 1")
	}
}

func TestAnObservedRunCallsNoTool(t *testing.T) {
	s := startShop(t)
	got := run(t, serve(t, s.options(""), toolUser(t, callsTools(`refund {"order":"1"}`))), &schemas.Context{Admission: schemas.ObserveOnly})
	if got.err != nil || got.steps() != "refund skipped" {
		t.Errorf("got %v, with the steps %q", got.err, got.steps())
	}
	s.want(t)
}

// shopVariable makes the test binary a tool server on its standard input and output.
const shopVariable = "BE_THE_SHOP"

func TestACommandGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("PLATFORM_TOKEN", "secret")
	options := fmt.Sprintf("tools: {shop: {command: [%q, serve], env: {%s: yes}, allow: [getenv, lost]}}", os.Args[0], shopVariable)
	got := run(t, serve(t, options, toolUser(t, callsTools(`getenv {"order":"PLATFORM_TOKEN"}`, `getenv {"order":"`+shopVariable+`"}`))), hello)
	if got.text != "PLATFORM_TOKEN=; BE_THE_SHOP=yes" || !slices.Equal(got.Remarks, []string{`the tool server shop has no tool "lost"`}) {
		t.Errorf("got %q and %v, with the remarks %q", got.text, got.err, got.Remarks)
	}
}

func TestHandoff(t *testing.T) {
	for said, want := range map[string]string{"": "Sam will answer.", "Sorry about that.": "Sorry about that."} {
		got := run(t, serve(t, "handoff: {when: a refund is wanted, reply: Sam will answer.}", func(w http.ResponseWriter, r *http.Request) {
			if body := readCompletion(t, r).body; !strings.Contains(body, "a refund is wanted") {
				t.Errorf("the model is not told when to ask: %s", body)
			}
			fmt.Fprint(w, delta(said), callsTools(`ask_for_person {"reason":"Wants a refund"}`))
		}), hello)
		if got.text != want || got.Handoff == nil || got.Handoff.Reason != "Wants a refund" {
			t.Errorf("got %q and %v, with the handoff %+v", got.text, got.err, got.Handoff)
		}
	}
}
