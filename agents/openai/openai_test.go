package openai_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/openai"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/schemas"
)

const apiKey = "sk-s3cret-key"

func open(t *testing.T, options string) (agents.Agent, error) {
	account := channeltest.Account(t, options)
	return openai.Type().Open(agents.Config{Name: "helper", Options: account.Options, Log: account.Log})
}

// serve returns an agent whose server is handler.
func serve(t *testing.T, options string, handler http.HandlerFunc) agents.Agent {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	agent, err := open(t, fmt.Sprintf("base_url: %s/v1/\nmodel: m\n%s", server.URL, options))
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

func delta(text string) string {
	return fmt.Sprintf(`data: {"choices":[{"index":0,"delta":{"content":%q},"finish_reason":null}]}`+"\n\n", text)
}

func finish(reason string) string {
	return `data: {"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}` + "\n\n" + `data: {"choices":[],"usage":{}}` + "\n\ndata: [DONE]\n\n"
}

var hello = &schemas.Context{BodyForAgent: "hello", Body: "[irc Ada] Ada: hello", Conversation: schemas.Conversation{Kind: schemas.Direct}}

func run(t *testing.T, agent agents.Agent, request *schemas.Context) (text string, err error) {
	_, err = agent.Run(t.Context(), request, func(delta string) error {
		text += delta
		return nil
	})
	return text, err
}

func TestAnswers(t *testing.T) {
	const sse, whole = "text/event-stream", "application/json"
	for name, tc := range map[string]struct {
		status            int
		contentType, body string
		text, err         string
		retry             bool
	}{
		"a stream":               {200, sse, ": wait\n\n" + delta("a") + delta(" b") + finish("stop"), "a b", "", false},
		"BOM and CRLF":           {200, sse, "\uFEFF" + strings.ReplaceAll(delta("a")+finish("stop"), "\n", "\r\n"), "a", "", false},
		"no blank lines":         {200, sse, strings.ReplaceAll(delta("a")+finish("stop"), "\n\n", "\n"), "a", "", false},
		"an event on two lines":  {200, sse, strings.Replace(delta("a"), ",", ",\ndata:", 1) + finish("stop"), "a", "", false},
		"no stream":              {200, whole, `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`, "a", "", false},
		"a refusal":              {200, sse, `data: {"choices":[{"delta":{"refusal":"No."}}]}` + "\n\n" + finish("stop"), "No.", "", false},
		"the token limit":        {200, sse, delta("a") + finish("length"), "a", "", false},
		"no tokens for text":     {200, sse, finish("length"), "", "max_tokens", false},
		"the filter":             {200, sse, delta("a") + finish("content_filter"), "a", "content filter", false},
		"a tool call":            {200, sse, finish("tool_calls"), "", "called a tool", false},
		"a stream that stops":    {200, sse, delta("a"), "a", "finish_reason", true},
		"done and not finished":  {200, sse, delta("a") + "data: [DONE]\n\n", "a", "finish_reason", true},
		"a broken event":         {200, sse, delta("a") + "data: {\n\n" + finish("stop"), "a", "not JSON", true},
		"an error in the stream": {200, sse, delta("a") + `data: {"error":{"message":"overloaded"}}` + "\n\n", "a", "overloaded", true},
		"a 400 in the stream":    {200, sse, `data: {"error":{"code":400,"message":"too long"}}` + "\n\n", "", "too long", false},
		"a rate limit":           {429, whole, `{"error":{"code":"rate_limit_exceeded"}}`, "", "429", true},
		"no quota":               {429, whole, `{"error":{"code":"insufficient_quota"}}`, "", "insufficient_quota", false},
		"a bad key":              {401, whole, `{"error":{"message":"bad key ` + apiKey + `","code":null}}`, "", "check api_key", false},
		"a long context":         {400, whole, `{"error":{"code":"context_length_exceeded"}}`, "", "lower transcript", false},
		"an error as text":       {404, whole, `{"error":"no such model"}`, "", "no such model", false},
		"a proxy's page":         {502, "text/html", `<html>`, "", "502", true},
		"a redirect":             {307, "text/html", ``, "", "307", false},
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			text, err := run(t, serve(t, "api_key: "+apiKey, func(w http.ResponseWriter, _ *http.Request) {
				calls++
				w.Header().Set("Content-Type", tc.contentType)
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(tc.status)
				fmt.Fprint(w, tc.body)
			}), hello)
			said := fmt.Sprint(err)
			if text != tc.text || (err == nil) != (tc.err == "") || !strings.Contains(said, tc.err) || agents.IsRetry(err) != tc.retry {
				t.Errorf("got %q and %v (retry %v), want %q and %q (retry %v)", text, err, agents.IsRetry(err), tc.text, tc.err, tc.retry)
			}
			if calls != 1 || strings.Contains(said, apiKey) {
				t.Errorf("%d calls, and the error %q", calls, said)
			}
		})
	}
}

func TestRequests(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "from-the-environment")
	image := schemas.Media{Kind: "image", URL: "https://t.example/a.png"}
	for name, tc := range map[string]struct {
		options             string
		request             *schemas.Context
		authorization, want string
	}{
		"the least": {"", hello, "", `{"model":"m","stream":true,"messages":[{"role":"user","content":"hello"}]}`},
		"a session": {
			"api_key: k\nsystem_prompt: Be brief.\ntemperature: 0\nmax_tokens: 9",
			&schemas.Context{
				Body: "Ada: why?", BodyForAgent: "why?", Conversation: schemas.Conversation{Kind: schemas.Group}, Media: []schemas.Media{image},
				Transcript:   []schemas.TranscriptEntry{{Role: "user", Text: "a"}, {Role: "assistant"}, {Role: "user", Text: "b"}, {Role: "assistant", Text: "c"}},
				Supplemental: &schemas.Supplemental{Quote: &schemas.Excerpt{Text: "x\ny", Sender: schemas.Sender{Name: "Bo"}}},
			},
			"Bearer k", `{"model":"m","stream":true,"temperature":0,"max_tokens":9,"messages":[
				{"role":"system","content":"Be brief."},{"role":"user","content":"a\n\nb"},{"role":"assistant","content":"c"},
				{"role":"user","content":"[In reply to a message from \"Bo\"]\n> x\n> y\n\nAda: why?\n[An attachment that you can't open: image]"}]}`,
		},
		"vision": {
			"vision: true\nheaders: {Authorization: Token t}", &schemas.Context{Media: []schemas.Media{image}}, "Token t",
			`{"model":"m","stream":true,"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"https://t.example/a.png"}}]}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := run(t, serve(t, tc.options, func(w http.ResponseWriter, r *http.Request) {
				var got, want any
				err := errors.Join(json.NewDecoder(r.Body).Decode(&got), json.Unmarshal([]byte(tc.want), &want))
				if diff := cmp.Diff(want, got); err != nil || diff != "" || r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != tc.authorization {
					t.Errorf("%s with %q: %v\n%s", r.URL, r.Header.Get("Authorization"), err, diff)
				}
				fmt.Fprint(w, finish("stop"))
			}), tc.request)
			if err != nil {
				t.Error(err)
			}
		})
	}
}

// Each server here never ends its answer, so only the agent can end the run.
func TestPiecesArriveAsTheyAreWritten(t *testing.T) {
	for name, tc := range map[string]struct {
		status     int
		body, want string
	}{
		"text":                     {200, delta("a"), "a"},
		"reasoning is a heartbeat": {200, `data: {"choices":[{"delta":{"reasoning_content":"hm"}}]}` + "\n\n", ""},
		"so is a comment":          {200, ": working\n\n", ""},
		"so is a Retry-After":      {429, "{}", ""},
	} {
		agent := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		ctx, cancel := context.WithCancel(t.Context())
		got := "nothing"
		_, err := agent.Run(ctx, hello, func(delta string) error {
			got = delta
			cancel()
			return nil
		})
		if cancel(); got != tc.want || !errors.Is(err, context.Canceled) {
			t.Errorf("%s: streamed %q, then %v", name, got, err)
		}
	}
}

func TestAStreamErrorEndsTheRun(t *testing.T) {
	agent := serve(t, "", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, delta("a"), finish("stop")) })
	full := errors.New("the reply is too long")
	if _, err := agent.Run(t.Context(), hello, func(string) error { return full }); !errors.Is(err, full) || agents.IsRetry(err) {
		t.Errorf("Run = %v", err)
	}
}

func TestALostAnswerIsWorthARetry(t *testing.T) {
	if _, err := run(t, serve(t, "", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), hello); !agents.IsRetry(err) {
		t.Errorf("Run = %v", err)
	}
}

func TestCheck(t *testing.T) {
	for key, wantErr := range map[string]bool{apiKey: false, "wrong": true} {
		err := serve(t, "api_key: "+key, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v1/models" || r.Header.Get("Authorization") != "Bearer "+apiKey {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}).(channel.Checker).Check(t.Context())
		if (err != nil) != wantErr {
			t.Errorf("Check with %s = %v", key, err)
		}
	}
}

func TestOptions(t *testing.T) {
	for options, want := range map[string]string{`{api_key: k}`: "model:", `{model: m}`: "api_key:", `{model: m, base_url: localhost}`: "base_url:"} {
		if _, err := open(t, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%s) = %v, want %q", options, err, want)
		}
	}
}
