package agui

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// answerSchema is as much of a JSON Schema as decides how a question is put.
type answerSchema struct {
	Type       json.RawMessage         `json:"type"`
	Enum       []json.RawMessage       `json:"enum"`
	Properties map[string]answerSchema `json:"properties"`
	Required   []string                `json:"required"`
}

// question is how one interrupt is put to a person, and how the answer is read.
type question struct {
	*interrupt
	// field names the property that takes the answer. With none, the answer is the whole payload.
	field string
	// buttons is empty for a question that is answered in words. values has what each button answers.
	buttons []schemas.Button
	values  []json.RawMessage
	// takesJSON is true if a typed answer is meant as JSON, such as a number.
	takesJSON bool
}

func questionOf(i *interrupt) question {
	q := question{interrupt: i}
	schema := web.Lenient[answerSchema](i.ResponseSchema) // it may be absent, or of a form that says nothing here
	saysNothing := schema.Type == nil && schema.Enum == nil && schema.Properties == nil
	if saysNothing && (i.Reason == "tool_call" || i.Reason == "confirmation") {
		schema = answerSchema{Properties: map[string]answerSchema{"approved": {Type: web.JSON("boolean")}}}
	}
	fields := schema.Required
	if len(fields) == 0 {
		fields = slices.Collect(maps.Keys(schema.Properties))
	}
	if _, isApproval := schema.Properties["approved"]; isApproval {
		fields = []string{"approved"}
	}
	if len(fields) == 1 {
		q.field, schema = fields[0], schema.Properties[fields[0]]
	}

	switch kind := string(schema.Type); {
	case kind == `"boolean"` && q.field == "approved":
		q.offer(web.JSON(true), schemas.Button{Label: "Approve", Style: schemas.ButtonPrimary})
		q.offer(web.JSON(false), schemas.Button{Label: "Deny", Style: schemas.ButtonDanger})
	case kind == `"boolean"`:
		q.offer(web.JSON(true), schemas.Button{Label: "Yes"})
		q.offer(web.JSON(false), schemas.Button{Label: "No"})
	case len(schema.Enum) > 0 && len(schema.Enum) <= schemas.MaxButtons:
		for _, value := range schema.Enum {
			label := string(value)
			_ = web.Unmarshal(value, &label) // any other value than a string shows as its JSON
			q.offer(value, schemas.Button{Label: label})
		}
	default:
		q.takesJSON = kind != "" && kind != `"string"`
	}
	return q
}

func (q *question) offer(value json.RawMessage, button schemas.Button) {
	button.ID = strconv.Itoa(len(q.buttons) + 1)
	q.buttons, q.values = append(q.buttons, button), append(q.values, value)
}

// payload asks the question after lead. An approval always shows what would be called, found among messages.
func (q *question) payload(lead string, messages []message) schemas.Payload {
	lines := []string{lead, cmp.Or(q.Message, "May I go on?")}
	if call := findCall(messages, q.ToolCallID); call != nil {
		// With no backquote left in them, the arguments can't end their block and pose as other text.
		lines = append(lines, "```\n"+strings.ReplaceAll(call.Function.Name+" "+call.Function.Arguments, "`", `\u0060`)+"\n```")
	}
	payload := schemas.Payload{Text: strings.TrimSpace(strings.Join(lines, "\n\n")), Buttons: q.buttons}
	if left := q.timeLeft(); left > 0 && len(q.buttons) > 0 {
		payload.Ask = &schemas.Ask{ExpiresIn: left.String()}
	}
	return payload
}

// answer reads a person's click or words.
func (q *question) answer(request *schemas.Context) resumeEntry {
	words := strings.TrimSpace(request.BodyForAgent)
	value := web.JSON(words)
	if choice := request.Interaction; choice != nil {
		chosen := slices.IndexFunc(q.buttons, func(b schemas.Button) bool { return b.ID == choice.ID })
		if chosen < 0 { // it expired
			return resumeEntry{InterruptID: q.ID, Status: "cancelled"}
		}
		value = q.values[chosen]
	} else if q.takesJSON && json.Valid([]byte(words)) {
		value = json.RawMessage(words)
	}
	if q.field != "" {
		value = web.JSON(map[string]json.RawMessage{q.field: value})
	}
	return resumeEntry{InterruptID: q.ID, Status: "resolved", Payload: value}
}
