package schemas

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Payload is one reply. It becomes one delivery, of one or more parts. It is
// stored and passed on as one value, so no stage copies it field by field.
type Payload struct {
	Text  string  `json:"text,omitempty"`
	Media []Media `json:"media,omitempty"`
	// Silent asks the platform not to notify.
	Silent bool `json:"silent,omitempty"`
	// Buttons make the payload a question, and Ask says who may answer it and for how long.
	Buttons []Button `json:"buttons,omitempty"`
	Ask     *Ask     `json:"ask,omitempty"`
	// React is an emoji to put on the message that is answered, or on a send request's reply_to_id.
	React string `json:"react,omitempty"`
	// Mentions are the ids of the people whom the text may notify.
	Mentions IDs `json:"mentions,omitempty"`
	// Template is sent in place of the text on a platform that has templates.
	Template *Template `json:"template,omitempty"`
}

// Limits of a payload. [Payload.Check] refuses what is past them.
const (
	MaxButtons  = 10
	MaxMentions = 50
	// MaxLabelBytes bounds a button's label and id, a mention and an emoji.
	MaxLabelBytes = 1024
)

// Button is one choice of a question.
type Button struct {
	// ID is what the agent gets back for a click. By default it is the label, and the label the ID.
	ID    string      `json:"id,omitempty" jsonschema:"oneof_type=string;number"`
	Label string      `json:"label,omitempty"`
	Style ButtonStyle `json:"style,omitempty"`
}

// UnmarshalJSON also takes a number for the id, and a bare label for the whole button.
func (b *Button) UnmarshalJSON(data []byte) error {
	var loose struct {
		ID, Label ID
		Style     ButtonStyle
	}
	var err error
	if len(data) > 0 && data[0] == '{' {
		err = json.Unmarshal(data, &loose)
	} else {
		err = loose.Label.UnmarshalJSON(data)
	}
	if err != nil {
		return errors.New("a button must be a label, or an object with id, label and style")
	}
	*b = Button{ID: string(loose.ID), Label: string(loose.Label), Style: ButtonStyle(strings.ToLower(string(loose.Style)))}
	return nil
}

// IDs is a list of ids that other programs may write as strings or as numbers.
type IDs []string

// UnmarshalJSON also takes one id for a list of one.
func (ids *IDs) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var loose []ID
	if err := json.Unmarshal(data, &loose); err != nil {
		return err
	}
	*ids = nil
	for _, id := range loose {
		if id != "" {
			*ids = append(*ids, string(id))
		}
	}
	return nil
}

// ButtonStyle is how a button looks on a platform that has styles.
type ButtonStyle string

// The styles of a button. Any other value is the platform's plain style.
const (
	ButtonPrimary ButtonStyle = "primary"
	ButtonDanger  ButtonStyle = "danger"
)

// DefaultAskExpiry is how long a question stays open unless [Ask] says otherwise.
const DefaultAskExpiry = 24 * time.Hour

// Ask holds the terms of a question.
type Ask struct {
	// Who lists the senders who may answer. By default that is the sender whose message
	// is answered, and for a send request anyone whom the account admits.
	Who IDs `json:"who,omitempty"`
	// ExpiresIn is a duration such as "90m" or "24h".
	ExpiresIn string `json:"expires_in,omitempty"`
}

// Expiry returns how long the question stays open. The receiver may be nil.
func (a *Ask) Expiry() time.Duration {
	if a != nil {
		if expiry, err := time.ParseDuration(a.ExpiresIn); err == nil && expiry > 0 {
			return expiry
		}
	}
	return DefaultAskExpiry
}

// Template is a message that the platform has approved beforehand. It is WhatsApp's way to write first.
type Template struct {
	Name     string `json:"name" jsonschema:"required"`
	Language string `json:"language" jsonschema:"required"`
	// Components fill the template's variables, in the platform's own form.
	Components json.RawMessage `json:"components,omitempty"`
}

// Empty reports whether the payload would show nothing.
func (p *Payload) Empty() bool {
	return strings.TrimSpace(p.Text) == "" && len(p.Media) == 0 && len(p.Buttons) == 0 && p.React == "" && p.Template == nil
}

// OnlyText reports whether no field but Text is set.
func (p *Payload) OnlyText() bool {
	rest := *p
	rest.Text = ""
	return reflect.ValueOf(&rest).Elem().IsZero()
}

// Size returns about how many bytes the payload takes to store.
func (p *Payload) Size() int {
	if p.OnlyText() {
		return len(p.Text)
	}
	rest := *p
	rest.Text = ""
	data, _ := json.Marshal(&rest) // only a template's components can fail, and Check refuses those
	return len(p.Text) + len(data)
}

// Needs returns the capabilities that a connector must have to show all of the payload as it was meant.
func (p *Payload) Needs() (needs []Capability) {
	need := func(used bool, capability Capability) {
		if used {
			needs = append(needs, capability)
		}
	}
	need(len(p.Media) > 0, CanMedia)
	need(p.Silent, CanSilent)
	need(len(p.Buttons) > 0, CanButtons)
	need(p.React != "", CanReact)
	need(len(p.Mentions) > 0, CanMention)
	need(p.Template != nil, CanTemplate)
	return needs
}

// Erase removes everything that the payload says, whichever field holds it.
func (p *Payload) Erase() { *p = Payload{} }

// Check returns what is wrong with the payload, in words for its sender. The error quotes none of its content.
func (p *Payload) Check() error {
	tooLong := func(text string) bool { return len(text) > MaxLabelBytes }
	switch {
	case len(p.Buttons) > MaxButtons:
		return fmt.Errorf("buttons has more than %d entries", MaxButtons)
	case len(p.Mentions) > MaxMentions:
		return fmt.Errorf("mentions has more than %d entries", MaxMentions)
	case tooLong(p.React) || slices.ContainsFunc(p.Mentions, tooLong):
		return fmt.Errorf("react or a mention is over %d bytes", MaxLabelBytes)
	}
	for i, button := range p.Buttons {
		switch {
		case strings.TrimSpace(button.ID+button.Label) == "":
			return fmt.Errorf("buttons[%d] needs a label", i)
		case tooLong(button.ID):
			return fmt.Errorf("buttons[%d].id is over %d bytes", i, MaxLabelBytes)
		}
	}
	if p.Ask != nil && p.Ask.ExpiresIn != "" {
		if expiry, err := time.ParseDuration(p.Ask.ExpiresIn); err != nil || expiry <= 0 {
			return errors.New("ask.expires_in must be a duration such as 90m or 24h")
		}
	}
	if t := p.Template; t != nil {
		if t.Name == "" || t.Language == "" || (len(t.Components) > 0 && !json.Valid(t.Components)) {
			return errors.New("template needs a name and a language, and components in JSON")
		}
	}
	return nil
}
