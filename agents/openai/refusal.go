package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// problem is what a server says of an error.
type problem struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	// Code is a word at OpenAI, and the HTTP status at vLLM and llama.cpp.
	Code schemas.ID `json:"code"`
}

// readProblem reads an error object, or the bare message that some servers give in its place.
func readProblem(data json.RawMessage) (p problem) {
	if web.Unmarshal(data, &p.Message) != nil {
		_ = web.Unmarshal(data, &p) // What can be read is enough.
	}
	return p
}

// refusal is an error that a server reported, by its status or inside a stream.
type refusal struct {
	problem
	// status is 0 for an error in a stream that names none.
	status     int
	retryAfter time.Duration
	// wording is all that the server said, in lower case. Servers differ too much for anything but a search in it.
	wording string
	text    string
}

func (r *refusal) Error() string { return r.text }

// maxWording bounds what is searched of an error's body.
const maxWording = 16 << 10

func (s *server) refusalIn(response *web.Response) *refusal {
	var body struct {
		problem
		Error  json.RawMessage `json:"error"`
		Detail json.RawMessage `json:"detail"`
	}
	_ = web.Unmarshal(response.Body, &body) // A proxy's page has only its status to tell.
	p := readProblem(body.Error)
	if p == (problem{}) {
		p = body.problem
		p.Message = cmp.Or(p.Message, readProblem(body.Detail).Message)
	}
	r := s.newRefusal(fmt.Sprint("answered ", response.Status), response.Status, p, response.Body)
	r.retryAfter = web.RetryAfter(response.Header)
	return r
}

func (s *server) refusalInStream(data json.RawMessage) *refusal {
	p := readProblem(data)
	status, _ := strconv.Atoi(string(p.Code))
	if status < 400 || status > 599 {
		status = 0
	}
	if status == 0 && p.Type == "invalid_request_error" {
		status = http.StatusBadRequest
	}
	return s.newRefusal("broke off", status, p, data)
}

func (s *server) newRefusal(what string, status int, p problem, body []byte) *refusal {
	r := &refusal{problem: p, status: status, wording: strings.ToLower(string(body[:min(len(body), maxWording)]))}
	hint := ""
	switch {
	case r.isOutOfQuota():
		hint = "; the account has no quota left"
	case status == http.StatusUnauthorized:
		hint = "; check api_key"
	case status == http.StatusNotFound:
		hint = "; check base_url and model"
	}
	// The secrets go before the text is cut, so that no half of one is left.
	redact := func(text string) error { return web.Redact(errors.New(text), s.secrets...) }
	r.text = fmt.Sprintf("the model's server %s, %.60q: %.400q%s", what, redact(cmp.Or(string(p.Code), p.Type)), redact(p.Message), hint)
	return r
}

func (r *refusal) says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.wording, phrase) })
}

var quotaCodes = []string{
	"insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached", "billing_not_active",
	"organization_spend_limit_exceeded", "project_spend_limit_exceeded", "organization_usage_limit_exceeded",
}

// isOutOfQuota tells an empty account, which waiting does not cure, from a rate limit. OpenAI gives both as 429.
func (r *refusal) isOutOfQuota() bool {
	return r.status == http.StatusPaymentRequired || slices.Contains(quotaCodes, string(r.Code)) || slices.Contains(quotaCodes, r.Type)
}

// isOverflow reports whether the request was more than the model takes at once.
func (r *refusal) isOverflow() bool {
	if r.status == http.StatusTooManyRequests { // One request alone is over the account's tokens a minute.
		return r.says("request too large")
	}
	return r.status == http.StatusRequestEntityTooLarge || r.says(
		"context_length_exceeded", "context length", "context window", "context size", "exceed_context_size", "context limit",
		"prompt is too long", "input is too long", "maximum model length", "maximum prompt length", "reduce the length",
		"exceeds the maximum number of tokens", "`inputs` tokens", "string_above_max_length",
	)
}

// tokenCounts finds the numbers in "maximum context length is 512 tokens. However, you requested 931 tokens".
var tokenCounts = regexp.MustCompile(`(\d+) (?:input )?tokens`)

// shareThatFits returns how much of a request that overflowed the model takes, or 1 if the server does not say.
func (r *refusal) shareThatFits() float64 {
	counts := tokenCounts.FindAllStringSubmatch(r.Message, -1)
	if len(counts) != 2 {
		return 1
	}
	first, _ := strconv.ParseFloat(counts[0][1], 64)
	second, _ := strconv.ParseFloat(counts[1][1], 64)
	return min(first, second) / max(first, second, 1)
}

// mayRefuseFiles reports whether a request could work without the files in it. llama.cpp refuses an image with a 500.
func (r *refusal) mayRefuseFiles() bool {
	switch r.status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return true
	case 0, http.StatusNotFound, http.StatusInternalServerError, http.StatusNotImplemented:
		return r.says("image", "multimodal", "multi-modal", "vision", "pdf")
	}
	return false
}

// isPassing reports whether the same request may work later.
func (r *refusal) isPassing() bool {
	switch {
	case r.isOutOfQuota(), r.isOverflow(), r.status/100 == 3:
		return false
	case r.status == 0, r.status == http.StatusConflict:
		return true
	case r.status == http.StatusUnauthorized, r.status == http.StatusProxyAuthRequired:
		return false // Failing the run tells the person, or starts the fallback, at once.
	}
	return !web.IsRejected(web.Classify(&web.Response{Status: r.status}, r))
}

// markPassing makes the error of a call to a model's server one that chatweir tries again, if that may help.
func markPassing(err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok && refused.isPassing() {
		return agents.RetryAfter(refused.retryAfter, err)
	}
	if web.Failure(err).Status != "" && !web.IsRejected(err) { // There was no connection, or it broke.
		return agents.Retry(err)
	}
	return err
}
