package openai_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/openai"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

const apiKey = "sk-s3cret-key"

func open(t testing.TB, files channel.FileStore, options string) (agents.Agent, error) {
	account := channeltest.Account(t, options)
	agent, err := openai.Type().Open(agents.Config{Name: "helper", Options: account.Options, Log: account.Log, Files: files})
	if err == nil {
		t.Cleanup(func() { agent.(io.Closer).Close() })
	}
	return agent, err
}

// serve returns an agent whose server is handler.
func serve(t *testing.T, options string, handler http.HandlerFunc) agents.Agent {
	t.Helper()
	return serveWithFiles(t, nil, options, handler)
}

func serveWithFiles(t *testing.T, files channel.FileStore, options string, handler http.HandlerFunc) agents.Agent {
	t.Helper()
	agent, err := open(t, files, fmt.Sprintf("base_url: %s/v1/\nmodel: m\n%s", startModel(t, handler), options))
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

// startModel returns the address of a model's server.
func startModel(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func delta(text string) string {
	quoted, _ := web.Marshal(text)
	return fmt.Sprintf(`data: {"choices":[{"index":0,"delta":{"content":%s},"finish_reason":null}]}`+"\n\n", quoted)
}

// finish ends a stream, which then counts 10 tokens read and 2 written.
func finish(reason string) string {
	return `data: {"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}` + "\n\n" +
		`data: {"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":2}}` + "\n\ndata: [DONE]\n\n"
}

func says(text string) string { return asOpenAISends(delta(text) + finish("stop")) }

// published begins the name of one of OpenAI's published types.
const published = `import("openai").OpenAI.`

// asOpenAISends records a stream's events, for .ci/real to check against the published type.
func asOpenAISends(stream string) string {
	for line := range strings.Lines(stream) {
		if strings.HasPrefix(line, "data: {") {
			wirelog.JSON(published+"ChatCompletionChunk", []byte(strings.TrimPrefix(line, "data: ")))
		}
	}
	return stream
}

var hello = &schemas.Context{BodyForAgent: "hello", Body: "[irc Ada] Ada: hello", Conversation: schemas.Conversation{Kind: schemas.Direct}}

// outcome is all that came of one attempt.
type outcome struct {
	// streamed is what was streamed, and text the reply that the chat would get.
	streamed, text string
	payloads       []schemas.Payload
	agents.Report
	err error
}

// class says what chatweir does after an attempt.
func (o outcome) class() string {
	retry, isRetry := errors.AsType[*agents.RetryError](o.err)
	switch {
	case o.err == nil && o.CutOff:
		return "cut off"
	case o.err == nil:
		return "answered"
	case !isRetry:
		return "failed"
	case retry.Tries > 0:
		return fmt.Sprint(retry.Tries, " tries")
	}
	return "passing"
}

func run(t *testing.T, agent agents.Agent, request *schemas.Context) outcome {
	return runAttempt(t.Context(), agent, request, new(agents.Attempt))
}

func runAttempt(ctx context.Context, agent agents.Agent, request *schemas.Context, attempt *agents.Attempt) (o outcome) {
	o.payloads, o.err = agent.Run(agents.WithAttempt(ctx, attempt), request, func(delta string) error {
		o.streamed += delta
		return nil
	})
	o.text, o.Report = o.streamed, attempt.Report()
	if len(o.payloads) > 0 {
		o.text = o.payloads[0].Text
	}
	return o
}

// completion is a request as the server reads it.
type completion struct {
	Messages []struct {
		Role       string          `json:"role"`
		Content    json.RawMessage `json:"content"`
		ToolCallID string          `json:"tool_call_id"`
	} `json:"messages"`
	Tools []struct {
		Function struct {
			Name string `json:"name"`
		} `json:"function"`
	} `json:"tools"`
	ToolChoice string `json:"tool_choice"`
	body       string
}

func readCompletion(t *testing.T, r *http.Request) (c completion) {
	body, err := io.ReadAll(r.Body)
	if err := errors.Join(err, web.Unmarshal(body, &c)); err != nil {
		t.Error(err)
	}
	c.body = string(body)
	wirelog.JSON("Omit<"+published+`ChatCompletionCreateParamsStreaming, "model"> & {model: string}`, body)
	return c
}

// last returns the role and the text of the last message.
func (c completion) last() (role, text string) {
	m := c.Messages[len(c.Messages)-1]
	if web.Unmarshal(m.Content, &text) != nil {
		text = string(m.Content)
	}
	return m.Role, text
}

func refuse(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	fmt.Fprint(w, body)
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
		"so is reasoning in tags":  {200, delta("<think>hm"), ""},
	} {
		agent := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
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
		cancel()
		if got != tc.want || !errors.Is(err, context.Canceled) {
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

func TestAServerThatIsDownIsPassing(t *testing.T) {
	hangsUp := serve(t, "", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	gone := httptest.NewServer(nil)
	gone.Close()
	refuses, err := open(t, nil, "model: m\nbase_url: "+gone.URL)
	if err != nil {
		t.Fatal(err)
	}
	for _, agent := range []agents.Agent{hangsUp, refuses} {
		if got := run(t, agent, hello); got.class() != "passing" {
			t.Errorf("Run = %v", got.err)
		}
	}
}

func TestRetryAfterIsPassedOn(t *testing.T) {
	got := run(t, serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "90")
		refuse(w, http.StatusTooManyRequests, "{}")
	}), hello)
	if retry, ok := errors.AsType[*agents.RetryError](got.err); !ok || retry.After != 90*time.Second {
		t.Errorf("Run = %#v", got.err)
	}
}

func TestUsage(t *testing.T) {
	got := run(t, serve(t, "", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, says("a")) }), hello)
	if got.Usage != (schemas.Usage{InputTokens: 10, OutputTokens: 2}) {
		t.Errorf("the usage is %+v", got.Usage)
	}

	refusals := 0
	strict := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(readCompletion(t, r).body, "stream_options") {
			refusals++
			refuse(w, http.StatusUnprocessableEntity, `{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}`)
			return
		}
		fmt.Fprint(w, says("a"))
	})
	for range 2 {
		if got := run(t, strict, hello); got.text != "a" || refusals != 1 {
			t.Errorf("a server that refuses stream_options gave %q and %v, after %d refusals", got.text, got.err, refusals)
		}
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
	const good = "model: m\napi_key: k\n"
	for options, want := range map[string]string{
		`{api_key: k}`: "model:", `{model: m}`: "api_key:", `{model: m, base_url: localhost}`: "base_url:",
		good + `headers: {"X Y": z}`:                      "headers:",
		good + `max_steps: 0`:                             "max_steps:",
		good + `transcribe: {base_url: whisper}`:          "transcribe.base_url:",
		good + `tools: {shop: {allow: [a]}}`:              "tools.shop.url:",
		good + `tools: {shop: {url: "http://t.example"}}`: "tools.shop.allow:",
		good + `tools: {shop: {url: "http://t.example", allow: [refund], approve: [refnud]}}`: "tools.shop.approve:",
	} {
		if _, err := open(t, nil, options); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Open(%s) = %v, want %q", options, err, want)
		}
	}
}
