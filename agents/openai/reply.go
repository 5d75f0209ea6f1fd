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
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
)

const (
	maxEvent = 4 << 20
	// beatEvery spaces the heartbeats of a model that is reasoning.
	beatEvery = 100 * time.Millisecond
	// maxStall is how long comments alone keep a run alive. A gateway sends them even if the model is dead.
	maxStall = 10 * time.Minute
	// drainFor is how long a finished stream may take to end, so that its connection can be used again.
	drainFor = 250 * time.Millisecond
)

type text struct {
	Content string `json:"content"`
	Refusal string `json:"refusal"`
}

// chunk is an event of a stream, or the whole answer of a server that doesn't stream.
type chunk struct {
	Error   *problem `json:"error"`
	Choices []struct {
		Delta        text   `json:"delta"`
		Message      text   `json:"message"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
}

// reply passes one answer on to the stream.
type reply struct {
	*agent
	stream   agents.Stream
	lastBeat time.Time
	hasText  bool
	finish   string
}

func (r *reply) read(response *http.Response) error {
	if strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		data, err := io.ReadAll(io.LimitReader(response.Body, maxEvent))
		if err != nil {
			return agents.Retry(fmt.Errorf("read the model's answer: %w", err))
		}
		return cmp.Or(r.take(data), r.outcome())
	}
	if err := r.readEvents(response.Body); err != nil {
		return err
	}
	if r.finish != "" {
		defer time.AfterFunc(drainFor, func() { response.Body.Close() }).Stop()
		_, _ = io.Copy(io.Discard, response.Body)
	}
	return r.outcome()
}

// readEvents reads server-sent events until the one that finishes the reply.
func (r *reply) readEvents(body io.Reader) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	var data []byte
	for lastData := time.Now(); r.finish == "" && lines.Scan(); {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))
		more, isData := bytes.CutPrefix(line, []byte("data:"))
		var err error
		switch {
		case isData && string(bytes.TrimSpace(more)) == "[DONE]":
			return nil
		case isData && len(data) > maxEvent:
			err = errors.New("an event of the model's stream is too large")
		case isData:
			// An event may span lines, and some servers leave out the blank line that ends it.
			if data, lastData = append(append(data, more...), '\n'), time.Now(); json.Valid(data) {
				err, data = r.take(data), data[:0]
			}
		case len(line) == 0 && len(bytes.TrimSpace(data)) > 0:
			err = agents.Retry(errors.New("an event of the model's stream is not JSON"))
		case len(line) > 0 && time.Since(lastData) < maxStall:
			err = r.beat()
		}
		if err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil && r.finish == "" {
		return agents.Retry(fmt.Errorf("read the model's stream: %w", err))
	}
	return nil
}

func (r *reply) take(data []byte) error {
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return agents.Retry(fmt.Errorf("the model's answer is not a chat completion: %w", err))
	}
	if c.Error != nil {
		return r.failure(0, *c.Error)
	}
	delta := ""
	if len(c.Choices) > 0 {
		choice := c.Choices[0]
		delta, r.finish = cmp.Or(choice.Delta.Content, choice.Delta.Refusal, choice.Message.Content, choice.Message.Refusal), choice.FinishReason
	}
	if delta == "" {
		return r.beat()
	}
	r.hasText = r.hasText || strings.TrimSpace(delta) != ""
	return r.stream(delta)
}

func (r *reply) beat() error {
	if time.Since(r.lastBeat) < beatEvery {
		return nil
	}
	r.lastBeat = time.Now()
	return r.stream("")
}

// outcome keeps a reply that was cut off, or that never came, from passing as complete or as chosen silence.
func (r *reply) outcome() error {
	switch r.finish {
	case "":
		return agents.Retry(errors.New("the model's answer ended without a finish_reason"))
	case "error":
		return agents.Retry(errors.New("the model's answer ended in an error"))
	case "content_filter":
		return errors.New("the server's content filter stopped the reply")
	case "tool_calls", "function_call":
		return errors.New("the model called a tool, and this agent has none")
	case "length":
		if !r.hasText {
			return errors.New("the model used up its tokens before it wrote anything: raise max_tokens or max_completion_tokens")
		}
		r.log.Warn("a reply was cut short by the model's token limit", "model", r.Model)
	}
	return nil
}
