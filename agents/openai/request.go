package openai

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// completion is the request. What the user did not set is left out, since models refuse keys that they don't take.
type completion struct {
	Model               string           `json:"model"`
	Messages            []message        `json:"messages"`
	Stream              bool             `json:"stream"`
	StreamOptions       streamOptions    `json:"stream_options,omitzero"`
	Temperature         *float64         `json:"temperature,omitzero"`
	MaxTokens           int              `json:"max_tokens,omitzero"`
	MaxCompletionTokens int              `json:"max_completion_tokens,omitzero"`
	ReasoningEffort     string           `json:"reasoning_effort,omitempty"`
	Tools               []toolDefinition `json:"tools,omitempty"`
	ToolChoice          string           `json:"tool_choice,omitempty"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

type message struct {
	Role string `json:"role"`
	// Content is a string, or a list of [contentPart].
	Content          any          `json:"content"`
	ReasoningContent string       `json:"reasoning_content,omitempty"`
	ToolCalls        []calledTool `json:"tool_calls,omitempty"`
	ToolCallID       string       `json:"tool_call_id,omitempty"`
}

type content struct {
	text  string
	files []contentPart
}

// value is a plain string where it can be, as some servers take nothing else.
func (c content) value() any {
	switch {
	case len(c.files) == 0:
		return c.text
	case c.text == "":
		return c.files
	}
	return append([]contentPart{{Type: "text", Text: c.text}}, c.files...)
}

type contentPart struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	File struct {
		Name string `json:"filename"`
		Data string `json:"file_data"`
	} `json:"file,omitzero"`
}

type toolDefinition struct {
	Type     string             `json:"type"`
	Function functionDefinition `json:"function"`
}

type functionDefinition struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

type calledTool struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

// inlineFiles are the stored files of one request. Its JSON is written with a
// gap for each, and the bytes are encoded into the gaps as the request is sent.
// So no file is ever whole in memory.
type inlineFiles struct {
	store channel.Files
	// gap is random, so that no message can hold it.
	gap   string
	files []schemas.Media
}

// dataURL returns the text that stands for a file. Files must be named in the order in which the JSON has them.
func (in *inlineFiles) dataURL(file schemas.Media) string {
	if in.gap == "" {
		in.gap = rand.Text()
	}
	in.files = append(in.files, file)
	return "data:" + file.ContentType + ";base64," + in.gap
}

// newRequest returns the POST of body. Sending it, or closing its Body, ends the goroutine that writes the files.
func (in *inlineFiles) newRequest(ctx context.Context, address string, body completion) (*http.Request, error) {
	data, err := web.Marshal(body)
	if err != nil {
		return nil, err
	}
	if len(in.files) == 0 {
		return web.NewRequest(ctx, http.MethodPost, address, "application/json", bytes.NewReader(data))
	}
	reader, writer := io.Pipe()
	req, err := web.NewRequest(ctx, http.MethodPost, address, "application/json", reader)
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(len(data))
	for _, file := range in.files {
		req.ContentLength += int64(base64.StdEncoding.EncodedLen(int(file.Size)) - len(in.gap))
	}
	go func() { writer.CloseWithError(in.write(ctx, writer, data)) }()
	return req, nil
}

func (in *inlineFiles) write(ctx context.Context, to io.Writer, data []byte) error {
	for _, file := range in.files {
		before, after, _ := bytes.Cut(data, []byte(in.gap))
		if _, err := to.Write(before); err != nil {
			return err
		}
		if err := in.writeFile(ctx, to, file.ID); err != nil {
			return err
		}
		data = after
	}
	_, err := to.Write(data)
	return err
}

func (in *inlineFiles) writeFile(ctx context.Context, to io.Writer, id string) error {
	file, err := in.store.Open(ctx, id)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewWriterSize(to, 64<<10) // The encoder writes a kilobyte at a time.
	encoder := base64.NewEncoder(base64.StdEncoding, buffered)
	_, err = io.Copy(encoder, file)
	return errors.Join(err, encoder.Close(), buffered.Flush())
}
