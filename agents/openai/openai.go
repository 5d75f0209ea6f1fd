// Package openai is the agent that asks a server with OpenAI's chat-completions
// API. It takes nothing from the environment but the proxy settings, so that one
// provider's key never reaches another.
package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/schemas"
)

// Type returns the agent type "openai".
func Type() agents.Type {
	return agents.Type{Name: "openai", Open: open, Transcript: 20}
}

type options struct {
	BaseURL             string            `yaml:"base_url"`
	APIKey              string            `yaml:"api_key"`
	Model               string            `yaml:"model"`
	SystemPrompt        string            `yaml:"system_prompt"`
	Temperature         *float64          `yaml:"temperature"`
	MaxTokens           int               `yaml:"max_tokens"`
	MaxCompletionTokens int               `yaml:"max_completion_tokens"`
	ReasoningEffort     string            `yaml:"reasoning_effort"`
	Vision              bool              `yaml:"vision"`
	Headers             map[string]string `yaml:"headers"`
}

type agent struct {
	options
	client *http.Client
	log    *slog.Logger
}

func open(config agents.Config) (agents.Agent, error) {
	o := options{BaseURL: "https://api.openai.com/v1"}
	if err := config.Options.Decode(&o); err != nil {
		return nil, err
	}
	o.APIKey, o.Model = strings.TrimSpace(o.APIKey), strings.TrimSpace(o.Model)
	o.BaseURL = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(o.BaseURL), "/"), "/chat/completions")
	u, err := url.Parse(o.BaseURL)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(o.BaseURL, "?#"):
		return nil, errors.New("base_url: want an address such as https://host/v1, with no query")
	case o.Model == "":
		return nil, errors.New("model: want the name of the model to ask")
	case strings.ContainsFunc(o.APIKey, unicode.IsControl):
		return nil, errors.New("api_key: want one line")
	case o.APIKey == "" && u.Host == "api.openai.com":
		return nil, errors.New("api_key: want a key for OpenAI, or a base_url of a server that needs none")
	case o.MaxTokens < 0 || o.MaxCompletionTokens < 0:
		return nil, errors.New("max_tokens and max_completion_tokens can't be negative")
	}
	client := &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 64,
		},
		// A redirect would take the headers, and any key in them, elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &agent{options: o, client: client, log: config.Log}, nil
}

// Run has no time-out of its own: the service ends a run that streams nothing for too long.
func (a *agent) Run(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
	body, err := json.Marshal(a.completion(request))
	if err != nil {
		return nil, err
	}
	response, err := a.do(ctx, http.MethodPost, "/chat/completions", body)
	if err != nil {
		return nil, agents.Retry(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		err := a.refusal(response)
		if agents.IsRetry(err) {
			err = cmp.Or(pause(ctx, retryAfter(response.Header), stream), err)
		}
		return nil, err
	}
	return nil, (&reply{agent: a, stream: stream}).read(response)
}

// Check lists the models, which costs nothing.
func (a *agent) Check(ctx context.Context) error {
	response, err := a.do(ctx, http.MethodGet, "/models", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return a.refusal(response)
	}
	return nil
}

func (a *agent) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.BaseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "chatweir")
	if a.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+a.APIKey)
	}
	for name, value := range a.Headers {
		req.Header.Set(name, value)
	}
	response, err := a.client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok { // its text has the whole address, which can hold a secret
		err = fmt.Errorf("%s: %w", req.URL.Host, failure.Err)
	}
	return response, err
}

// problem is a server's `error`: an object, or with some servers only its message.
type problem struct {
	Message string          `json:"message"`
	Type    string          `json:"type"`
	Code    json.RawMessage `json:"code"`
}

func (p *problem) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &p.Message) == nil {
		return nil
	}
	type object problem
	return json.Unmarshal(data, (*object)(p))
}

func (a *agent) refusal(response *http.Response) error {
	var body struct {
		Error   problem `json:"error"`
		Message string  `json:"message"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&body) // a proxy's page has only its status to tell
	body.Error.Message = cmp.Or(body.Error.Message, body.Message)
	return a.failure(response.StatusCode, body.Error)
}

// failure makes an error of a problem. With status 0, it came inside a stream.
func (a *agent) failure(status int, p problem) error {
	code := strings.Trim(string(p.Code), `"`)
	if code == "null" {
		code = ""
	}
	what := fmt.Sprint("answered ", status)
	if status == 0 {
		what = "broke off"
		status, _ = strconv.Atoi(code)
	}
	hint := map[int]string{http.StatusUnauthorized: "; check api_key", http.StatusNotFound: "; check base_url and model"}[status]
	if code == "context_length_exceeded" {
		hint = "; lower transcript, or send /reset"
	}
	err := fmt.Errorf("the model's server %s, %.60q: %.400q%s", what, a.redact(cmp.Or(code, p.Type)), a.redact(p.Message), hint)
	switch {
	case code == "insufficient_quota" || p.Type == "insufficient_quota" || code == "context_length_exceeded":
	case status == 0 && p.Type != "invalid_request_error", status >= 500,
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		return agents.Retry(err)
	}
	return err
}

// redact takes out the secrets that a server may quote back. A value of a few letters is none.
func (a *agent) redact(text string) string {
	for _, secret := range append(slices.Collect(maps.Values(a.Headers)), a.APIKey) {
		if secret = strings.TrimPrefix(secret, "Bearer "); len(secret) > 4 {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// maxPause bounds how long a session waits for a rate limit in one attempt.
const maxPause = time.Minute

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), maxPause)
	}
	if seconds, _ := strconv.ParseFloat(value, 64); seconds > 0 {
		return time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second))
	}
	return 0
}

// pause sits out a wait that the server asked for, with heartbeats so that it doesn't count as silence.
func pause(ctx context.Context, wait time.Duration, stream agents.Stream) error {
	for ; wait > 0; wait -= time.Second {
		if err := stream(""); err != nil {
			return err
		}
		select {
		case <-time.After(min(wait, time.Second)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
