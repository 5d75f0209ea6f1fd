package openai

import (
	"encoding/json"
	"strings"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// handoffTool is the function by which the model asks for a person.
	handoffTool         = "ask_for_person"
	defaultHandoffWhen  = "the user asks for a person, or you can't help them"
	defaultHandoffReply = "I've asked a person to take over. They will answer you here."
	maxReasonBytes      = 500
)

type handoffOptions struct {
	// When tells the model in which cases to ask.
	When string `yaml:"when"`
	// Reply is sent if the model asks without saying anything itself.
	Reply string `yaml:"reply"`
}

func (o *handoffOptions) definition() functionDefinition {
	return functionDefinition{
		Name:        handoffTool,
		Description: "Hands the conversation over to a person, who answers from then on. Call it in these cases: " + o.When,
		Parameters: json.RawMessage(`{"type":"object","required":["reason"],` +
			`"properties":{"reason":{"type":"string","description":"What that person needs to know, in one sentence"}}}`),
	}
}

// handOff asks for a person, and returns the payloads that end the run.
func (r *run) handOff(call *toolCall) []schemas.Payload {
	var arguments struct {
		Reason string `json:"reason"`
	}
	_ = web.Unmarshal([]byte(call.Arguments), &arguments) // A person is needed even if the reason is unreadable.
	r.attempt.HandOff(shorten(strings.TrimSpace(arguments.Reason), maxReasonBytes))
	r.attempt.AddStep(schemas.RunStep{Kind: stepTool, Name: handoffTool, Status: stepOK})
	if len(r.said) > 0 {
		return r.answer()
	}
	return []schemas.Payload{{Text: r.Handoff.Reply}}
}
