package openai

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxEventBytes = 4 << 20
	// maxContentBytes bounds one generation, reasoning included.
	maxContentBytes = 8 << 20
	// maxCallBytes bounds the tool calls of one generation, which have to fit in a checkpoint.
	maxCallBytes, maxCalls = 128 << 10, 32
	// maxStall is how long comments alone keep a run alive. A gateway sends them even if the model is dead.
	maxStall = 10 * time.Minute
	// usageWait is how long the count of tokens may take to follow the finish_reason.
	usageWait = time.Second
)

// chunk is an event of a stream, or the whole answer of a server that doesn't stream.
type chunk struct {
	Error   json.RawMessage `json:"error"`
	Choices []struct {
		Delta        *delta `json:"delta"`
		Message      *delta `json:"message"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		PromptTokens     int64 `json:"prompt_tokens"`
		CompletionTokens int64 `json:"completion_tokens"`
	} `json:"usage"`
}

type delta struct {
	Content          answerText     `json:"content"`
	Refusal          string         `json:"refusal"`
	ReasoningContent answerText     `json:"reasoning_content"`
	ToolCalls        []callFragment `json:"tool_calls"`
}

// answerText is a content that is a string or a list of parts. Of a list it keeps the text, and not the thinking.
type answerText string

func (t *answerText) UnmarshalJSON(data []byte) error {
	if !startsWith(data, '[') {
		return web.Unmarshal(data, (*string)(t))
	}
	var parts []struct {
		Type    string `json:"type"`
		Text    string `json:"text"`
		Refusal string `json:"refusal"`
		Thought bool   `json:"thought"`
	}
	err := web.Unmarshal(data, &parts)
	for _, part := range parts {
		if slices.Contains([]string{"", "text", "output_text", "refusal"}, part.Type) && !part.Thought {
			*t += answerText(part.Text + part.Refusal)
		}
	}
	return err
}

// callFragment is a piece of a tool call, or with some servers all of it.
type callFragment struct {
	Index    int    `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name string `json:"name"`
		// Arguments is a piece of JSON in a string, or with some servers the object itself.
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content"`
}

// generation reads one answer of the model.
type generation struct {
	server *server
	// stream takes the answer's text as it comes, and heartbeats in between.
	stream agents.Stream
	// holdText keeps the text from the stream, since its start may turn out to be reasoning.
	holdText bool
	filter   reasoningFilter

	text, reasoning strings.Builder
	// answer is the text without any reasoning, once the generation has been concluded.
	answer string
	calls  []toolCall
	// callAt finds a call by the index that its fragments bear.
	callAt                  map[int]int
	contentBytes, callBytes int
	finishReason            string
	usage                   schemas.Usage
}

// read reads the answer to its end. stop makes a read of the body that is under way return.
func (g *generation) read(answer *http.Response, stop func()) error {
	if strings.HasPrefix(answer.Header.Get("Content-Type"), "application/json") {
		response, err := web.Read(answer, g.server.secrets...)
		if err != nil {
			return err
		}
		return g.take(response.Body)
	}
	events := newEventReader(answer.Body)
	for g.finishReason == "" {
		data, err := events.next(func() error { return g.stream("") })
		if err != nil || data == nil {
			return err
		}
		if err := g.take(data); err != nil {
			return err
		}
	}
	// The answer is whole now, so nothing that follows can spoil it.
	defer time.AfterFunc(usageWait, stop).Stop()
	for g.usage.OutputTokens == 0 {
		data, _ := events.next(func() error { return nil })
		var c chunk
		if web.Unmarshal(data, &c) != nil {
			break
		}
		g.takeUsage(c)
	}
	return nil
}

func (g *generation) take(data []byte) error {
	var c chunk
	if err := web.Unmarshal(data, &c); err != nil { // The error may quote the answer, so it is left out.
		return agents.RetryAtMost(triesForABadAnswer, errors.New("the model's answer is not a chat completion"))
	}
	if startsWith(c.Error, '{') || startsWith(c.Error, '"') {
		return g.server.refusalInStream(c.Error)
	}
	g.takeUsage(c)
	if len(c.Choices) == 0 {
		return g.stream("")
	}
	choice := c.Choices[0]
	d := cmp.Or(choice.Delta, choice.Message, &delta{})
	g.finishReason = strings.ToLower(choice.FinishReason)
	content := cmp.Or(string(d.Content), d.Refusal)
	g.contentBytes += len(content) + len(d.ReasoningContent)
	g.reasoning.WriteString(string(d.ReasoningContent))
	for _, fragment := range d.ToolCalls {
		g.takeCall(fragment)
	}
	if g.contentBytes > maxContentBytes || g.callBytes > maxCallBytes || len(g.calls) > maxCalls {
		return errors.New("the model's answer is too large")
	}
	return g.write(g.filter.write(content))
}

// write adds to the answer's text. An empty piece is a heartbeat.
func (g *generation) write(piece string) error {
	g.text.WriteString(piece)
	if g.holdText {
		piece = ""
	}
	return g.stream(piece)
}

// takeUsage keeps the last count, since a server that gives one with each event gives the total so far.
func (g *generation) takeUsage(c chunk) {
	if c.Usage != nil {
		g.usage = schemas.Usage{InputTokens: c.Usage.PromptTokens, OutputTokens: c.Usage.CompletionTokens}
	}
}

func (g *generation) takeCall(fragment callFragment) {
	arguments := string(fragment.Function.Arguments)
	if !startsWith(fragment.Function.Arguments, '{') {
		arguments = web.Lenient[string](fragment.Function.Arguments) // Absent arguments stay empty.
	}
	at, isKnown := g.callAt[fragment.Index]
	if isKnown && fragment.Function.Name != "" && g.calls[at].Name != "" {
		// Some servers give every call the index 0, and others repeat the name in every fragment.
		known := &g.calls[at]
		hasNewID := fragment.ID != "" && fragment.ID != known.ID
		isKnown = !hasNewID && (arguments == "" || !json.Valid([]byte(known.Arguments)))
	}
	if !isKnown {
		if g.callAt == nil {
			g.callAt = map[int]int{}
		}
		at, g.callAt[fragment.Index] = len(g.calls), len(g.calls)
		g.calls = append(g.calls, toolCall{})
	}
	call := &g.calls[at]
	call.ID, call.Name = cmp.Or(call.ID, fragment.ID), cmp.Or(call.Name, fragment.Function.Name)
	call.Arguments += arguments
	if len(fragment.ExtraContent) > 0 {
		call.ExtraContent = fragment.ExtraContent
	}
	g.callBytes += len(arguments) + len(fragment.ExtraContent)
}

// eventReader reads server-sent events whose data is JSON.
type eventReader struct {
	lines *bufio.Scanner
	data  []byte
}

func newEventReader(body io.Reader) *eventReader {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventBytes)
	return &eventReader{lines: lines}
}

// next returns the data of the next event, or nil at the stream's end. It calls alive for each comment.
func (r *eventReader) next(alive func() error) ([]byte, error) {
	r.data = r.data[:0]
	for began := time.Now(); r.lines.Scan(); {
		line := bytes.TrimPrefix(r.lines.Bytes(), []byte("\uFEFF"))
		if problem, isError := bytes.CutPrefix(line, []byte("error:")); isError { // Older builds of llama.cpp write this.
			return fmt.Appendf(nil, `{"error":%s}`, problem), nil
		}
		more, isData := bytes.CutPrefix(line, []byte("data:"))
		switch {
		case isData && string(bytes.TrimSpace(more)) == "[DONE]":
			return nil, nil
		case isData && len(r.data) > maxEventBytes:
			return nil, errors.New("an event of the model's stream is too large")
		case isData:
			// An event may span lines, and some servers leave out the blank line that ends it.
			r.data = append(append(r.data, more...), '\n')
			if json.Valid(r.data) {
				return r.data, nil
			}
		case len(line) == 0 && len(bytes.TrimSpace(r.data)) > 0:
			return nil, agents.RetryAtMost(triesForABadAnswer, errors.New("an event of the model's stream is not JSON"))
		case len(line) > 0 && time.Since(began) < maxStall:
			if err := alive(); err != nil {
				return nil, err
			}
		}
	}
	if err := r.lines.Err(); err != nil {
		return nil, agents.Retry(fmt.Errorf("read the model's stream: %w", err))
	}
	return nil, nil
}
