package standin

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/node/sandbox"
	"github.com/chatweir/chatweir/schemas"
)

// echoAgent answers as [sandbox.Echo] does, and remembers whom it asked a question. It hands the one word "human" off to a person.
type echoAgent struct{ platform *Platform }

func (e echoAgent) Run(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
	if request.Interaction == nil && strings.EqualFold(strings.Trim(request.BodyForAgent, " .!"), "human") {
		agents.AttemptOf(ctx).HandOff("They asked for a person.")
		return []schemas.Payload{{Text: "I'll get a person for you."}}, nil
	}
	answer := sandbox.Echo(request)
	if len(answer.Buttons) > 0 {
		asker := Asker{MessageID: request.MessageID, Sender: request.Sender, Conversation: request.Conversation}
		for _, button := range answer.Buttons {
			asker.Labels = append(asker.Labels, button.Label)
		}
		e.platform.mu.Lock()
		defer e.platform.mu.Unlock()
		e.platform.askers = append(e.platform.askers, asker)
	}
	return []schemas.Payload{answer}, nil
}

// Asker is a message that was answered with a question.
type Asker struct {
	MessageID    string
	Sender       schemas.Sender
	Conversation schemas.Conversation
	// Labels are the question's choices.
	Labels []string
}

// Askers returns the messages that were answered with a question so far.
func (p *Platform) Askers() []Asker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.askers)
}

// clickPrefix starts a raw event that holds a native event, on an account whose
// own format is a platform's. No file could hold such a click, since its token is random.
const clickPrefix = `{"chatweir_stand_in":`

// Answer returns the raw event by which the asker picks a choice, counted from 0.
// That is a click if the question's last part had buttons, and otherwise the choice's number.
func (p *Platform) Answer(a Asker, choice int, last schemas.Part) ([]byte, error) {
	event := schemas.Event{ID: a.MessageID + "-answer", Sender: a.Sender, Conversation: a.Conversation}
	if choice < len(last.Buttons) {
		event.Kind, event.Interaction = schemas.KindInteraction, &schemas.Interaction{Token: last.Buttons[choice].Token}
	} else {
		event.Text = strconv.Itoa(choice + 1)
	}
	data, err := json.Marshal(event)
	if !p.ingested.Load() {
		return data, err
	}
	return slices.Concat([]byte(clickPrefix), data, []byte("}")), err
}
