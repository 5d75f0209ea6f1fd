package openai_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

func TestRequests(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "from-the-environment")
	image := schemas.Media{Kind: "image", URL: "https://t.example/a.png"}
	ada, bo := schemas.Sender{ID: "1", Name: "Ada"}, schemas.Sender{ID: "2", Name: "Bo"}
	inThread := &schemas.Supplemental{ThreadStarter: &schemas.Excerpt{ID: "m0", Text: "report"}}
	const start = `{"model":"m","stream":true,"stream_options":{"include_usage":true},`
	for name, tc := range map[string]struct {
		options             string
		request             *schemas.Context
		authorization, want string
	}{
		"the least": {"", hello, "", start + `"messages":[{"role":"user","content":"hello"}]}`},
		"a group": {
			"api_key: k\nsystem_prompt: Be brief.\ntemperature: 0\nmax_tokens: 9\nvision: false",
			&schemas.Context{
				BodyForAgent: "why?", Sender: ada, Conversation: schemas.Conversation{Kind: schemas.Group}, Media: []schemas.Media{image},
				Transcript: []schemas.TranscriptEntry{
					{Role: "user", Text: "Bo: lunch?", Overheard: true, MessageID: "m1"},
					{Role: "user", Text: "Ada: a", Supplemental: &schemas.Supplemental{Forwarded: &schemas.Excerpt{Text: "news"}}},
					{Role: "assistant"}, {Role: "user", Text: "Ada: b"}, {Role: "assistant", Text: "c"},
				},
				History:      []schemas.HistoryEntry{{MessageID: "m5", Sender: bo, Text: "at noon"}},
				Supplemental: &schemas.Supplemental{Quote: &schemas.Excerpt{Text: "x\ny", Sender: bo}},
			},
			"Bearer k", start + `"temperature":0,"max_tokens":9,"messages":[
				{"role":"system","content":"Be brief."},
				{"role":"user","content":"[Said in the chat, not to you]\n> Bo: lunch?\n\n[A forwarded message]\n> news\n\nAda: a\n\nAda: b"},
				{"role":"assistant","content":"c"},
				{"role":"user","content":"[Said in the chat, not to you]\n> Bo: at noon\n\n[In reply to a message from \"Bo\"]\n> x\n> y\n\nAda: why?\n[An attachment that you can't open: image]"}]}`,
		},
		"a reminder and a person who took over": {
			"", &schemas.Context{BodyForAgent: "thanks", Transcript: []schemas.TranscriptEntry{
				{Role: "assistant", Text: "Renew?", Author: schemas.Author{Kind: schemas.AuthorSystem}},
				{Role: "user", Text: "no"},
				{Role: "assistant", Text: "I refunded you.", Author: schemas.Author{Kind: schemas.AuthorHuman, Name: "Sam"}},
			}},
			"", start + `"messages":[{"role":"user","content":"[The conversation begins]"},{"role":"assistant","content":"Renew?"},
				{"role":"user","content":"no\n\n[The next reply was written not by you but by a person on your side, \"Sam\"]"},
				{"role":"assistant","content":"I refunded you."},{"role":"user","content":"thanks"}]}`,
		},
		"a thread's first message, once": {
			"", &schemas.Context{BodyForAgent: "b", Supplemental: inThread, Transcript: []schemas.TranscriptEntry{{Role: "user", Text: "a", Supplemental: inThread}}}, "",
			start + `"messages":[{"role":"user","content":"a\n\n[In a thread that began with a message]\n> report\n\nb"}]}`,
		},
		"a forward whose words are the message's own": {
			"", &schemas.Context{BodyForAgent: "news", Supplemental: &schemas.Supplemental{Forwarded: &schemas.Excerpt{Text: "news", Sender: bo, Inline: true}}}, "",
			start + `"messages":[{"role":"user","content":"[A forwarded message from \"Bo\", which follows]\n\nnews"}]}`,
		},
		"a question that expired": {
			"", &schemas.Context{Interaction: &schemas.Choice{Expired: true}}, "",
			start + `"messages":[{"role":"user","content":"[Your question expired with no answer]"}]}`,
		},
		"an image by its address": {
			"headers: {Authorization: Token t}", &schemas.Context{Media: []schemas.Media{image}}, "Token t",
			start + `"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"https://t.example/a.png"}}]}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t, serve(t, tc.options, func(w http.ResponseWriter, r *http.Request) {
				var got, want any
				err := errors.Join(web.Unmarshal([]byte(readCompletion(t, r).body), &got), web.Unmarshal([]byte(tc.want), &want))
				if diff := cmp.Diff(want, got); err != nil || diff != "" || r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != tc.authorization {
					t.Errorf("%s with %q: %v\n%s", r.URL, r.Header.Get("Authorization"), err, diff)
				}
				fmt.Fprint(w, says("a"))
			}), tc.request)
			if got.err != nil {
				t.Error(got.err)
			}
		})
	}
}

// longChat has exchanges of about a kilobyte each, and then says "hi".
func longChat(exchanges int) *schemas.Context {
	request := &schemas.Context{BodyForAgent: "hi", Conversation: schemas.Conversation{Kind: schemas.Direct}}
	for i := range exchanges {
		request.Transcript = append(request.Transcript,
			schemas.TranscriptEntry{Role: schemas.RoleUser, Text: fmt.Sprintf("question %d.", i+1)},
			schemas.TranscriptEntry{Role: schemas.RoleAssistant, Text: strings.Repeat("word ", 200)})
	}
	return request
}

func TestAnOverflowLeavesOutTheOldestExchanges(t *testing.T) {
	for server, tc := range map[string]struct {
		status int
		body   string
	}{
		"OpenAI":                      {400, `{"error":{"message":"too much","type":"invalid_request_error","code":"context_length_exceeded"}}`},
		"OpenAI, by the minute":       {429, `{"error":{"message":"Request too large for gpt-4o on tokens per min","code":"rate_limit_exceeded"}}`},
		"vLLM":                        {400, `{"error":{"message":"This model's maximum context length is 512 tokens.","type":"BadRequestError","code":400}}`},
		"an older vLLM":               {400, `{"object":"error","message":"This model's maximum context length is 512 tokens.","code":400}`},
		"llama.cpp":                   {400, `{"error":{"code":400,"message":"too much","type":"exceed_context_size_error","n_prompt_tokens":931,"n_ctx":512}}`},
		"an older llama.cpp":          {500, `{"error":{"code":500,"message":"the request exceeds the available context size","type":"server_error"}}`},
		"llama.cpp, in a stream":      {200, `data: {"error":{"code":400,"message":"the request exceeds the available context size"}}` + "\n\n"},
		"llama.cpp, as an error line": {200, `error: {"code":400,"message":"the request exceeds the available context size"}` + "\n\n"},
		"Ollama":                      {400, `{"error":{"message":"the input length exceeds the context length","code":null}}`},
		"Anthropic":                   {400, `{"error":{"message":"prompt is too long: 300000 tokens > 200000 maximum"}}`},
		"Gemini":                      {400, `[{"error":{"code":400,"message":"The input token count exceeds the maximum number of tokens allowed"}}]`},
		"a proxy":                     {413, `<html>`},
		"one that leaves no room":     {200, `data: {"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":512,"completion_tokens":1}}` + "\n\n"},
	} {
		t.Run(server, func(t *testing.T) {
			var taken completion
			calls := 0
			got := run(t, serve(t, "system_prompt: rules", func(w http.ResponseWriter, r *http.Request) {
				calls++
				taken = readCompletion(t, r)
				if len(taken.body) > 2000 {
					refuse(w, tc.status, tc.body)
					return
				}
				fmt.Fprint(w, says("hello"))
			}), longChat(20))
			if got.text != "hello" || calls > 8 {
				t.Fatalf("got %q and %v after %d calls", got.text, got.err, calls)
			}
			if len(taken.Messages) != 4 || taken.Messages[0].Role != "system" || string(taken.Messages[1].Content) != `"question 20."` {
				t.Errorf("the model was asked with %s, want the rules, the last exchange and the message", taken.body)
			}
		})
	}
}

func TestAnOverflowThatGivesItsNumbersLeavesRoomForTheAnswer(t *testing.T) {
	const context = 12_000
	var sizes []int
	run(t, serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		size := len(readCompletion(t, r).body)
		sizes = append(sizes, size)
		if size > context {
			refuse(w, http.StatusBadRequest, fmt.Sprintf(`{"error":"request (%d tokens) exceeds the available context size (%d tokens)"}`, size, context))
			return
		}
		fmt.Fprint(w, says("hello"))
	}), longChat(50))
	if len(sizes) != 2 || sizes[1] < context/2 || sizes[1] > context*3/4 {
		t.Errorf("the requests had %v bytes", sizes)
	}
}

func TestAnOverflowCutsAQuoteAndNeverTheMessage(t *testing.T) {
	request := longChat(2)
	request.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{Text: strings.Repeat("é", 50_000)}}
	var asked string
	got := run(t, serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		c := readCompletion(t, r)
		if len(c.body) > 2000 {
			refuse(w, http.StatusBadRequest, `{"error":{"code":"context_length_exceeded"}}`)
			return
		}
		_, asked = c.last()
		fmt.Fprint(w, says("hello"))
	}), request)
	if got.text != "hello" || !strings.HasSuffix(asked, "éé\n> [The rest is left out]\n\nhi") || len(got.Remarks) != 2 {
		t.Errorf("got %q and %v with the remarks %q, for %q", got.text, got.err, got.Remarks, asked)
	}
}
