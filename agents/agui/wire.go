package agui

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/chatweir/chatweir/agents/endpoint"
	"github.com/chatweir/chatweir/channel/web"
)

// The roles of a message.
const (
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

type message struct {
	ID   string `json:"id"`
	Role string `json:"role"`
	// Content is a string, or a list of parts.
	Content    json.RawMessage `json:"content,omitempty"`
	ToolCalls  []toolCall      `json:"toolCalls,omitempty"`
	ToolCallID string          `json:"toolCallId,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// contentOf returns a message's content: its text alone, or parts if it has files.
func contentOf(said endpoint.Message) json.RawMessage {
	if len(said.Files) == 0 {
		return web.JSON(said.Text)
	}
	var parts []web.Object
	if said.Text != "" {
		parts = append(parts, web.Object{"type": "text", "text": said.Text})
	}
	for _, file := range said.Files {
		kind, source := "document", web.Object{"type": "url", "value": file.URL, "mimeType": file.ContentType}
		if slices.Contains([]string{"image", "audio", "video"}, file.Kind) {
			kind = file.Kind
		}
		if file.Content != nil {
			source["type"], source["value"] = "data", base64.StdEncoding.EncodeToString(file.Content)
		}
		parts = append(parts, web.Object{"type": kind, "source": source})
	}
	return web.JSON(parts)
}

// event has the fields that chatweir reads of any type of event.
type event struct {
	Type string `json:"type"`
	// SubagentRunID is set on what an agent's own helper says, which is not for the chat.
	SubagentRunID string `json:"subagentRunId"`

	MessageID string `json:"messageId"`
	Role      string `json:"role"`
	// Delta is a string for texts and arguments, and a patch for state.
	Delta json.RawMessage `json:"delta"`

	ToolCallID      string          `json:"toolCallId"`
	ToolCallName    string          `json:"toolCallName"`
	ParentMessageID string          `json:"parentMessageId"`
	Content         json.RawMessage `json:"content"`

	Messages []message `json:"messages"`
	Outcome  struct {
		Type       string      `json:"type"`
		Interrupts []interrupt `json:"interrupts"`
	} `json:"outcome"`
	Usage []struct {
		InputTokens  int64 `json:"inputTokens"`
		OutputTokens int64 `json:"outputTokens"`
	} `json:"usage"`
	// Message says what went wrong in RUN_ERROR.
	Message string `json:"message"`
}

type interrupt struct {
	ID         string `json:"id"`
	Reason     string `json:"reason,omitempty"`
	Message    string `json:"message,omitempty"`
	ToolCallID string `json:"toolCallId,omitempty"`
	// ResponseSchema is a JSON Schema of the answer.
	ResponseSchema json.RawMessage `json:"responseSchema,omitempty"`
	ExpiresAt      string          `json:"expiresAt,omitempty"`
}

// timeLeft returns how long the interrupt may still be answered, or 0 if it doesn't say.
func (i *interrupt) timeLeft() time.Duration {
	expires, err := time.Parse(time.RFC3339, i.ExpiresAt)
	if err != nil {
		return 0
	}
	return max(time.Until(expires).Round(time.Second), time.Second)
}

type resumeEntry struct {
	InterruptID string `json:"interruptId"`
	// Status is resolved or cancelled.
	Status  string          `json:"status"`
	Payload json.RawMessage `json:"payload,omitempty"`
}
