package openai_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/agents/openai"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

// TestAnswers gives each status, error code and finish reason of the servers that we know a stated result.
func TestAnswers(t *testing.T) {
	const sse, whole = "text/event-stream", "application/json"
	event := func(data string) string { return "data: " + data + "\n\n" }
	errorCode := func(code string) string { return `{"error":{"message":"no","type":"t","code":"` + code + `"}}` }
	type answer struct {
		status            int
		contentType, body string
		class, text, err  string
	}
	answers := map[string]answer{
		"a stream":               {200, sse, ": wait\n\n" + delta("a") + says(" b"), "answered", "a b", ""},
		"BOM and CRLF":           {200, sse, "\uFEFF" + strings.ReplaceAll(says("a"), "\n", "\r\n"), "answered", "a", ""},
		"no blank lines":         {200, sse, strings.ReplaceAll(says("a"), "\n\n", "\n"), "answered", "a", ""},
		"an event on two lines":  {200, sse, strings.Replace(says("a"), ",", ",\ndata:", 1), "answered", "a", ""},
		"no stream":              {200, whole, `{"error":null,"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`, "answered", "a", ""},
		"a refusal":              {200, sse, event(`{"choices":[{"delta":{"refusal":"No."}}]}`) + finish("stop"), "answered", "No.", ""},
		"reasoning in its field": {200, sse, event(`{"choices":[{"delta":{"content":null,"reasoning_content":"hm","reasoning":"hm"}}]}`) + says("a"), "answered", "a", ""},
		"content in parts": {200, sse, event(`{"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},`+
			`{"type":"reasoning","text":"hm"},{"type":"text","text":"a"}]}}]}`) + says(" b"), "answered", "a b", ""},
		"junk after the end": {200, sse, delta("a") + event(`{"choices":[{"finish_reason":"stop"}]}`) + event(`{"error":"late"}`) + event("{"), "answered", "a", ""},

		"null content":          {200, sse, event(`{"choices":[{"delta":{"content":null}}]}`) + finish("stop"), "3 tries", "", "empty"},
		"only white space":      {200, sse, says(" \n"), "3 tries", "", "empty"},
		"only reasoning":        {200, sse, says("<think>hm</think>"), "3 tries", "", "empty"},
		"reasoning with no end": {200, sse, says("<think>hm"), "3 tries", "", "empty"},
		"a broken event":        {200, sse, delta("a") + event("{") + finish("stop"), "3 tries", "a", "not JSON"},
		"another API's answer":  {200, whole, `{"choices":"a"}`, "3 tries", "", "not a chat completion"},
		"no tokens for text":    {200, sse, delta("<think>hm") + finish("length"), "failed", "", "max_tokens"},
		"a tool call":           {200, sse, finish("tool_calls"), "failed", "", "called a tool"},

		"a stream that stops":    {200, sse, delta("a"), "passing", "a", "finish_reason"},
		"done and not finished":  {200, sse, delta("a") + event("[DONE]"), "passing", "a", "finish_reason"},
		"an error in the stream": {200, sse, delta("a") + event(`{"error":{"message":"overloaded"}}`), "passing", "a", "overloaded"},
		"a 400 in the stream":    {200, sse, event(`{"error":{"code":400,"message":"bad role"}}`), "failed", "", "bad role"},

		"a bad key":                      {401, whole, `{"error":{"message":"bad key ` + apiKey + `","code":null}}`, "failed", "", "check api_key"},
		"an error as text":               {404, whole, `{"error":"no such model"}`, "failed", "", "no such model"},
		"an error as detail":             {422, whole, `{"detail":"bad field"}`, "failed", "", "bad field"},
		"a long message":                 {400, whole, errorCode("context_length_exceeded"), "failed", "", "the message alone"},
		"a model that loads":             {503, whole, `{"error":{"message":"Loading model","type":"unavailable_error","code":503}}`, "passing", "", "Loading model"},
		"a rate limit that names tokens": {429, whole, `{"message":"Too many tokens, reduce the length or wait"}`, "passing", "", "429"},
		"no quota, by type":              {429, whole, `{"error":{"type":"insufficient_quota","code":null}}`, "failed", "", "no quota"},
	}
	for class, reasons := range map[string]string{
		"answered": "stop STOP end_turn stop_sequence eos eos_token",
		"cut off":  "length max_tokens model_length",
		"failed":   "content_filter",
		"3 tries":  "abort repetition cancelled made_up",
		"passing":  "error insufficient_system_resource",
	} {
		for reason := range strings.FieldsSeq(reasons) {
			answers["finish_reason "+reason] = answer{200, sse, delta("Do not") + finish(reason), class, "Do not", ""}
		}
	}
	for class, statuses := range map[string][]int{
		"failed":  {301, 307, 400, 401, 402, 403, 404, 405, 413, 422},
		"passing": {408, 409, 429, 500, 502, 503, 504, 529},
	} {
		for _, status := range statuses {
			answers[fmt.Sprint("a page with the status ", status)] = answer{status, "text/html", "<html>", class, "", fmt.Sprint(status)}
		}
	}
	for class, codes := range map[string]string{
		"failed":  "insufficient_quota credit_balance_exhausted organization_spend_limit_exceeded project_spend_limit_exceeded organization_usage_limit_exceeded",
		"passing": "rate_limit_exceeded slow_down",
	} {
		for code := range strings.FieldsSeq(codes) {
			answers["the code "+code] = answer{429, whole, errorCode(code), class, "", code}
		}
	}
	for name, want := range answers {
		t.Run(name, func(t *testing.T) {
			calls := 0
			got := run(t, serve(t, "api_key: "+apiKey, func(w http.ResponseWriter, _ *http.Request) {
				calls++
				w.Header().Set("Content-Type", want.contentType)
				w.Header().Set("Location", "/elsewhere")
				refuse(w, want.status, want.body)
			}), hello)
			said := fmt.Sprint(got.err)
			if got.class() != want.class || got.text != want.text || !strings.Contains(said, want.err) {
				t.Errorf("got %s, %q and %v; want %s, %q and %q", got.class(), got.text, got.err, want.class, want.text, want.err)
			}
			if calls != 1 || strings.Contains(said, apiKey) {
				t.Errorf("%d calls, and the error %q", calls, said)
			}
		})
	}
}

func TestReasoningIsNeverStreamedHoweverTheDeltasCutIt(t *testing.T) {
	const kept = ""
	answers := [][2]string{
		{"<think>keep it simple</think>Sow in March.", "Sow in March."},
		{"\n<think>\n<b>a</b> </thin k>\n</think>\n\nSow.", "Sow."},
		{"<think></think> <thinking>more</thinking>Sow.", "Sow."},
		{"[THINK]hm[/THINK]Sow.", "Sow."},
		{"◁think▷hm◁/think▷Sow.", "Sow."},
		{"<think>hm</think>Models write <think>…</think> first.", "Models write <think>…</think> first."},
		{"Models write <think>this</think> first.", kept},
		{"`<think>` opens it and `</think>` closes it.", kept},
		{"Close it with </think> at the end.", kept},
		{"Like this:\n```\n</think>\n```", kept},
		{"<think> is a tag.", kept},
		{"<thinker> and [THE END]", kept},
		{"<", kept},
	}
	var body string
	agent := serve(t, "", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	for _, answer := range answers {
		want := cmp.Or(answer[1], answer[0])
		for _, pieces := range [][]string{{answer[0]}, strings.Split(answer[0], "")} {
			body = ""
			for _, piece := range pieces {
				body += delta(piece)
			}
			body += finish("stop")
			if got := run(t, agent, hello); got.streamed != want || got.text != want {
				t.Errorf("%q is streamed as %q and ends as %q, %v", pieces, got.streamed, got.text, got.err)
			}
		}
	}
	// Only the filter sees the cuts, so the others are tried on it alone.
	property.Check(t, func(rt *rapid.T) {
		for _, answer := range answers {
			var pieces []string
			for rest := []rune(answer[0]); len(rest) > 0; {
				length := rapid.IntRange(1, len(rest)).Draw(rt, "length")
				pieces, rest = append(pieces, string(rest[:length])), rest[length:]
			}
			if got := openai.WithoutReasoning(pieces); got != cmp.Or(answer[1], answer[0]) {
				rt.Fatalf("%q is streamed as %q", pieces, got)
			}
		}
	})
}

// Such a model gives itself away only by the closing mark. From then on its text is held back until it is whole.
func TestReasoningThatTheChatTemplateOpened(t *testing.T) {
	body := delta("Keep it simple.\n</thi") + says("nk>\n\nSow in March.")
	agent := serve(t, "", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	if got := run(t, agent, hello); got.text != "Sow in March." {
		t.Errorf("the first reply is %q", got.text)
	}
	if got := run(t, agent, hello); got.streamed != "Sow in March." || got.text != got.streamed {
		t.Errorf("the second reply is streamed as %q", got.streamed)
	}
	body = delta("Keep it") + finish("length")
	if got := run(t, agent, hello); got.text != "" || got.class() != "failed" {
		t.Errorf("reasoning that was cut off is %s, with %q", got.class(), got.text)
	}
	body = says("Sow.")
	run(t, agent, hello)
	body = delta("Sow in") + finish("length")
	if got := run(t, agent, hello); got.text != "Sow in" {
		t.Errorf("after an answer without reasoning, one that is cut off is %s, with %q", got.class(), got.text)
	}
}
