package agui

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// maxResultBytes bounds the texts, arguments and tool results that one run's events add up to.
const maxResultBytes = 32 << 20

// runResult is what a run's events add up to.
type runResult struct {
	attempt *agents.Attempt
	stream  agents.Stream

	started, finished bool
	interrupts        []interrupt
	// messages are those that the run added, and texts what each of them says so far.
	messages []message
	texts    map[string]*strings.Builder
	// hidden holds the ids of the text messages that are not the assistant's.
	hidden map[string]bool
	// lastText and lastCall are the ids that a chunk with no id continues.
	lastText, lastCall string
	// streamedFrom is the message whose text was streamed last.
	streamedFrom string
	snapshot     []message
	size         int
}

func newResult(attempt *agents.Attempt, stream agents.Stream) *runResult {
	return &runResult{attempt: attempt, stream: stream, texts: map[string]*strings.Builder{}, hidden: map[string]bool{}}
}

// apply takes in an event. One of a type that the chat has no use for, such as reasoning, is only a sign of life.
func (r *runResult) apply(e *event) error {
	r.started = true
	r.size += len(e.Delta) + len(e.Content) + len(e.MessageID) + len(e.ToolCallID)
	if r.size > maxResultBytes {
		return errors.New("the agent's events are over 32 MiB")
	}
	if e.SubagentRunID != "" {
		return r.stream("")
	}
	delta := web.Lenient[string](e.Delta) // only texts and arguments have a string there
	for _, usage := range e.Usage {
		r.attempt.AddUsage(schemas.Usage{InputTokens: usage.InputTokens, OutputTokens: usage.OutputTokens})
	}

	switch e.Type {
	case "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK":
		return r.addText(e, delta)
	case "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK":
		r.addToCall(e, delta)
	case "TOOL_CALL_RESULT":
		r.messages = append(r.messages, message{ID: e.MessageID, Role: roleTool, ToolCallID: e.ToolCallID, Content: e.Content})
		if call := findCall(r.messages, e.ToolCallID); call != nil {
			r.attempt.AddStep(schemas.RunStep{Kind: "tool", Name: call.Function.Name, Status: "ok"})
		}
	case "MESSAGES_SNAPSHOT":
		r.snapshot = e.Messages
	case "RUN_ERROR":
		return fmt.Errorf("the agent's run failed: %.400q", e.Message)
	case "RUN_FINISHED":
		if e.Outcome.Type == "cancelled" {
			return errors.New("the agent cancelled its run")
		}
		r.finished, r.interrupts = true, e.Outcome.Interrupts
		return nil
	}
	return r.stream("")
}

// assistantMessage returns the message with an id, after adding it if it is new.
func (r *runResult) assistantMessage(id string) *message {
	if r.texts[id] == nil {
		r.texts[id] = new(strings.Builder)
		r.messages = append(r.messages, message{ID: id, Role: roleAssistant})
	}
	return &r.messages[slices.IndexFunc(r.messages, func(m message) bool { return m.ID == id && m.Role == roleAssistant })]
}

func (r *runResult) addText(e *event, delta string) error {
	id := cmp.Or(e.MessageID, r.lastText, "text")
	r.lastText = id
	if e.Role != "" && e.Role != roleAssistant {
		r.hidden[id] = true
	}
	if r.hidden[id] || delta == "" {
		return r.stream("")
	}
	r.assistantMessage(id)
	r.texts[id].WriteString(delta)
	if r.streamedFrom != "" && r.streamedFrom != id {
		delta = "\n\n" + delta
	}
	r.streamedFrom = id
	return r.stream(delta)
}

func (r *runResult) addToCall(e *event, arguments string) {
	r.lastCall = cmp.Or(e.ToolCallID, r.lastCall)
	call := findCall(r.messages, r.lastCall)
	if call == nil {
		parent := r.assistantMessage(cmp.Or(e.ParentMessageID, r.lastCall))
		parent.ToolCalls = append(parent.ToolCalls, toolCall{ID: r.lastCall, Type: "function"})
		call = &parent.ToolCalls[len(parent.ToolCalls)-1]
	}
	call.Function.Name = cmp.Or(call.Function.Name, e.ToolCallName)
	call.Function.Arguments += arguments
}

func findCall(messages []message, id string) *toolCall {
	for _, m := range messages {
		if at := slices.IndexFunc(m.ToolCalls, func(c toolCall) bool { return c.ID == id }); at >= 0 {
			return &m.ToolCalls[at]
		}
	}
	return nil
}

// added returns the messages that a finished run added to sent, and the text among them that is for the chat.
// An agent that streams no message is taken by its last snapshot.
func (r *runResult) added(sent []message) (messages []message, text string) {
	messages = r.messages
	for i, m := range messages {
		if said := r.texts[m.ID]; m.Role == roleAssistant && said.Len() > 0 {
			messages[i].Content = web.JSON(said.String())
		}
	}
	if len(messages) == 0 {
		first := len(r.snapshot)
		for first > 0 && r.snapshot[first-1].Role != roleUser && !slices.ContainsFunc(sent, func(m message) bool { return m.ID == r.snapshot[first-1].ID }) {
			first--
		}
		messages = r.snapshot[first:]
	}
	var texts []string
	for _, m := range messages {
		var said string
		if m.Role == roleAssistant && web.Unmarshal(m.Content, &said) == nil && said != "" {
			texts = append(texts, said)
		}
	}
	return messages, strings.Join(texts, "\n\n")
}
