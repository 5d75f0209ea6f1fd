package sandbox

import (
	"context"
	"regexp"
	"strings"
	"sync"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/schemas"
)

var (
	trailingChoices = regexp.MustCompile(`(?s)^(.*?\S)((?:\s*\[[^\[\]\n]*[^\[\]\s][^\[\]\n]*\]){2,10})\s*$`)
	oneChoice       = regexp.MustCompile(`\[([^\]]*)\]`)
)

// Echo repeats what it is told. A text that ends in choices, as "Refund? [Yes] [No]" does, comes back as a question.
func Echo(request *schemas.Context) schemas.Payload {
	if choice := request.Interaction; choice != nil && choice.Expired {
		return schemas.Payload{Text: "Nobody chose in time."}
	} else if choice != nil {
		return schemas.Payload{Text: "You chose " + choice.Label + "."}
	}
	match := trailingChoices.FindStringSubmatch(request.BodyForAgent)
	if match == nil {
		return schemas.Payload{Text: request.BodyForAgent}
	}
	question := schemas.Payload{Text: match[1]}
	for _, choice := range oneChoice.FindAllStringSubmatch(match[2], -1) {
		label := strings.TrimSpace(choice[1])
		question.Buttons = append(question.Buttons, schemas.Button{ID: label, Label: label})
	}
	return question
}

type echoAgent struct{}

func (echoAgent) Run(_ context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
	return []schemas.Payload{Echo(request)}, nil
}

// Questions lets someone who chats with a throw-away service ask a question and click its buttons.
type Questions struct {
	mu sync.Mutex
	// deliveryID and buttons are those of the last question that was shown with buttons.
	deliveryID string
	buttons    []schemas.PartButton
}

// World returns one whose agents answer with [Echo], and in which q notes the buttons that are sent.
func (q *Questions) World() World { return World{Agent: echoAgent{}, Sent: q.note} }

func (q *Questions) note(part schemas.Part) {
	if len(part.Buttons) > 0 {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.deliveryID, q.buttons = part.DeliveryID, part.Buttons
	}
}

// Buttons returns those of a delivery that has just been sent. It has none if its choices were a numbered list.
func (q *Questions) Buttons(deliveryID string) []schemas.PartButton {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deliveryID != deliveryID {
		return nil
	}
	return q.buttons
}
