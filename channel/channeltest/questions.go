package channeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// newButtons returns as many buttons as a question can have, with the longest tokens, and one label that no platform takes whole.
func newButtons() []schemas.PartButton {
	buttons := make([]schemas.PartButton, schemas.MaxButtons)
	for i := range buttons {
		buttons[i] = schemas.PartButton{Token: strings.Repeat(newMark(), 4)[:40], Label: fmt.Sprint("Choice ", i+1)}
	}
	buttons[0].Style, buttons[1].Style = schemas.ButtonPrimary, schemas.ButtonDanger
	buttons[2].Label += strings.Repeat(" and more", 100)
	return buttons
}

func (s *suite) buttons(ctx context.Context) error {
	question := s.newPart()
	question.Buttons = newButtons()
	a, err := s.send(ctx, question)
	if err != nil {
		return err
	}
	shown, blind := s.find(ctx, question.mark)
	if blind != nil && s.Visible != nil {
		return blind
	}
	sameButton := func(got, want schemas.PartButton) bool {
		return got.Token == want.Token && strings.HasPrefix(got.Label, want.Label[:len("Choice 1")])
	}
	if blind == nil && !slices.EqualFunc(shown.Buttons, question.Buttons, sameButton) {
		return fmt.Errorf("the part's %d buttons show as %.400s", len(question.Buttons), fmt.Sprint(shown.Buttons))
	}
	if s.Click != nil {
		if err := s.click(ctx, a.id(), question.Buttons[1]); err != nil {
			return err
		}
	}
	if s.can(schemas.CanEdit) && a.id() != "" {
		if err := s.removeButtons(ctx, question, a.id()); err != nil {
			return err
		}
	}
	if s.Click == nil {
		return cmp.Or(blind, error(unverified("the buttons show, but there is no way to click one")))
	}
	return blind
}

func (s *suite) click(ctx context.Context, messageID string, button schemas.PartButton) error {
	event, err := s.Click(ctx, messageID, button)
	switch {
	case err != nil:
		return fmt.Errorf("click a button: %w", err)
	case event.Kind != schemas.KindInteraction || event.Interaction == nil || event.Interaction.Token != button.Token:
		return fmt.Errorf("a click is an event of the kind %q with %+v, not an interaction with the button's token", event.Kind, event.Interaction)
	case event.ID == "" || event.ID == messageID:
		return errors.New("a click has no id of its own, so a second one would pass as a duplicate")
	case event.Sender.ID == "" || event.Sender.IsSelf:
		return errors.New("a click's sender is not the person who clicked")
	}
	return nil
}

func (s *suite) removeButtons(ctx context.Context, question markedPart, id string) error {
	answered := s.newPart()
	answered.DeliveryID, answered.MessageID = question.DeliveryID, id
	if _, err := succeed(ctx, "an edit without buttons", s.Adapter.(channel.Editor).Edit, answered.Part); err != nil {
		return err
	}
	shown, err := s.find(ctx, answered.mark)
	if err == nil && len(shown.Buttons) > 0 {
		return errors.New("an edit without buttons left them in place")
	}
	return err
}

func (s *suite) react(ctx context.Context) error {
	const thumbsUp = "👍"
	target, id, err := s.target(ctx)
	if err != nil {
		return err
	}
	if id == "" {
		return unverified(errNoID.Error()) // Inbound messages may still have ids to react to.
	}
	p := s.newPart()
	p.MessageID, p.Emoji, p.Text = id, thumbsUp, ""
	react := func(ctx context.Context, part schemas.Part) (channel.Result, error) {
		return channel.Result{}, s.Adapter.(channel.Reactor).React(ctx, part)
	}
	for _, name := range []string{"react", "a repeated react"} {
		if _, err := succeed(ctx, name, react, p.Part); err != nil {
			return err
		}
	}
	return s.see(ctx, func(shown []Message) error {
		if at := position(shown, target.mark); at < 0 || !slices.Equal(shown[at].Reactions, []string{thumbsUp}) {
			return errors.New("the message does not show the reaction once")
		}
		return nil
	})
}

func (s *suite) mention(ctx context.Context) error {
	if s.Person == "" {
		return unverified("nobody was given to mention")
	}
	// The last case could notify a whole room. A run that sees nothing ends at the first, and never takes that risk.
	cases := []struct {
		text     string
		mentions []string
	}{{"", []string{s.Person}}, {"@" + s.Person, []string{s.Person}}, {"@" + s.Person + " @everyone @here @room <!channel>", nil}}
	for _, c := range cases {
		p := s.newPart()
		p.Text, p.Mentions = s.render(p.mark+" "+c.text), c.mentions
		shown, err := s.post(ctx, p)
		if err != nil {
			return err
		}
		if !slices.Equal(shown.Mentions, c.mentions) {
			return fmt.Errorf("a part with the mentions %q and the text %q notified %q", c.mentions, c.text, shown.Mentions)
		}
	}
	return nil
}

func (s *suite) template(ctx context.Context) error {
	if s.Template == nil {
		return unverified("no template was given to send")
	}
	p := s.newPart()
	p.Template = s.Template
	shown, err := s.shownDuring(ctx, func() error {
		_, err := s.send(ctx, p)
		return err
	})
	if err == nil && (len(shown) != 1 || shown[0].Template != s.Template.Name) {
		return fmt.Errorf("%d messages show, and not one made from the template %q", len(shown), s.Template.Name)
	}
	return err
}
