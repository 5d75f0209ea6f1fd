package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

// noText stands for an empty message, which servers refuse.
const noText = "[A message without text]"

// completion is the request. What the user did not set is left out, since models refuse keys that they don't take.
type completion struct {
	Model               string    `json:"model"`
	Messages            []message `json:"messages"`
	Stream              bool      `json:"stream"`
	Temperature         *float64  `json:"temperature,omitempty"`
	MaxTokens           int       `json:"max_tokens,omitempty"`
	MaxCompletionTokens int       `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string    `json:"reasoning_effort,omitempty"`
}

type message struct {
	Role    schemas.Role `json:"role"`
	Content content      `json:"content"`
}

type content struct {
	text   string
	images []string
}

// MarshalJSON writes a plain string where it can, as some servers take nothing else.
func (c content) MarshalJSON() ([]byte, error) {
	if len(c.images) == 0 {
		return json.Marshal(c.text)
	}
	type piece struct {
		Type  string            `json:"type"`
		Text  string            `json:"text,omitempty"`
		Image map[string]string `json:"image_url,omitempty"`
	}
	var pieces []piece
	if c.text != "" {
		pieces = append(pieces, piece{Type: "text", Text: c.text})
	}
	for _, address := range c.images {
		pieces = append(pieces, piece{Type: "image_url", Image: map[string]string{"url": address}})
	}
	return json.Marshal(pieces)
}

func (a *agent) completion(request *schemas.Context) completion {
	var messages []message
	add := func(role schemas.Role, c content) {
		// Many chat templates demand that roles alternate, which a silent reply would break.
		switch last := len(messages) - 1; {
		case c.text == "" && c.images == nil:
		case last >= 0 && messages[last].Role == role:
			messages[last].Content = content{strings.TrimSpace(messages[last].Content.text + "\n\n" + c.text), c.images}
		default:
			messages = append(messages, message{role, c})
		}
	}
	add("system", content{text: a.SystemPrompt})
	for _, entry := range request.Transcript {
		if entry.Role == schemas.RoleUser {
			entry.Text = cmp.Or(entry.Text, noText)
		}
		add(entry.Role, content{text: entry.Text})
	}
	add(schemas.RoleUser, a.question(request))
	return completion{
		Model: a.Model, Messages: messages, Stream: true, Temperature: a.Temperature,
		MaxTokens: a.MaxTokens, MaxCompletionTokens: a.MaxCompletionTokens, ReasoningEffort: a.ReasoningEffort,
	}
}

// question is the message to answer, with what it refers to.
func (a *agent) question(request *schemas.Context) (c content) {
	var lines []string
	excerpt := func(what string, e *schemas.Excerpt) {
		if e != nil && e.Text != "" {
			if name := cmp.Or(e.Sender.Name, e.Sender.Username, e.Sender.ID); name != "" {
				what += fmt.Sprintf(" from %q", name)
			}
			lines = append(lines, "["+what+"]\n> "+strings.ReplaceAll(e.Text, "\n", "\n> ")+"\n")
		}
	}
	if s := request.Supplemental; s != nil {
		excerpt("In a thread that began with a message", s.ThreadStarter)
		excerpt("In reply to a message", s.Quote)
		excerpt("A forwarded message", s.Forwarded)
	}
	// In a group the model has to know who speaks, and what was said since its last reply.
	text := request.BodyForAgent
	if request.Conversation.Kind != schemas.Direct {
		text = cmp.Or(request.Body, text)
	}
	lines = append(lines, text)
	for _, media := range request.Media {
		isImage := media.Kind == "image" || strings.HasPrefix(media.ContentType, "image/")
		if a.Vision && isImage && (strings.HasPrefix(media.URL, "https://") || strings.HasPrefix(media.URL, "http://") || strings.HasPrefix(media.URL, "data:image/")) {
			c.images = append(c.images, media.URL)
		} else {
			lines = append(lines, fmt.Sprintf("[An attachment that you can't open: %s]", cmp.Or(media.Kind, media.ContentType, "file")))
		}
	}
	if c.text = strings.Trim(strings.Join(lines, "\n"), "\n"); c.text == "" && c.images == nil {
		c.text = noText
	}
	return c
}
