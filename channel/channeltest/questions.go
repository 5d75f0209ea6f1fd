package channeltest

import (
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

func (s *suite) buttons() {
	question := s.newPart()
	question.Buttons = newButtons()
	id := s.send(question).id()
	if s.Visible != nil {
		sameButton := func(got, want schemas.PartButton) bool {
			return got.Token == want.Token && strings.HasPrefix(got.Label, want.Label[:len("Choice 1")])
		}
		shown := s.find(question.mark).Buttons
		failIf(!slices.EqualFunc(shown, question.Buttons, sameButton), "the part's %d buttons show as %.400s", len(question.Buttons), fmt.Sprint(shown))
	}
	if s.Click != nil {
		s.click(id, question.Buttons[1])
	}
	if s.can(schemas.CanEdit) && id != "" {
		answered := s.newPart()
		answered.DeliveryID, answered.MessageID = question.DeliveryID, id
		s.succeed("an edit without buttons", s.Adapter.(channel.Editor).Edit, answered)
		failIf(len(s.find(answered.mark).Buttons) > 0, "an edit without buttons left them in place")
	}
	s.needToSee()
	unverifiedIf(s.Click == nil, "the buttons show, but there is no way to click one")
}

func (s *suite) click(messageID string, button schemas.PartButton) {
	event, err := s.Click(s.ctx, messageID, button)
	failIf(err != nil, "click a button: %v", err)
	hasToken := event.Kind == schemas.KindInteraction && event.Interaction != nil && event.Interaction.Token == button.Token
	failIf(!hasToken, "a click is an event of the kind %q with %+v, not an interaction with the button's token", event.Kind, event.Interaction)
	failIf(event.ID == "" || event.ID == messageID, "a click has no id of its own, so a second one would pass as a duplicate")
	failIf(event.Sender.ID == "" || event.Sender.IsSelf, "a click's sender is not the person who clicked")
}

func (s *suite) react() {
	const thumbsUp = "👍"
	target, id := s.target()
	unverifiedIf(id == "", noID) // Inbound messages may still have ids to react to.
	p := s.newPart()
	p.MessageID, p.Emoji, p.Text = id, thumbsUp, ""
	react := withoutResult(s.Adapter.(channel.Reactor).React)
	s.succeed("react", react, p)
	s.succeed("a repeated react", react, p)
	s.mustSee("the message does not show the reaction once", func(shown []Message) bool {
		at := position(shown, target.mark)
		return at >= 0 && slices.Equal(shown[at].Reactions, []string{thumbsUp})
	})
}

func (s *suite) mention() {
	unverifiedIf(s.Person == "", "nobody was given to mention")
	// The last case could notify a whole room. A run that sees nothing ends at the first, and never takes that risk.
	cases := []struct {
		text     string
		mentions []string
	}{{"", []string{s.Person}}, {"@" + s.Person, []string{s.Person}}, {"@" + s.Person + " @everyone @here @room <!channel>", nil}}
	for _, c := range cases {
		p := s.newPart()
		p.Text, p.Mentions = s.render(p.mark+" "+c.text), c.mentions
		shown := s.post(p)
		failIf(!slices.Equal(shown.Mentions, c.mentions), "a part with the mentions %q and the text %q notified %q", c.mentions, c.text, shown.Mentions)
	}
}

func (s *suite) template() {
	unverifiedIf(s.Template == nil, "no template was given to send")
	p := s.newPart()
	p.Template = s.Template
	shown := s.shownDuring(func() { s.send(p) })
	failIf(len(shown) != 1 || shown[0].Template != s.Template.Name, "%d messages show, and not one made from the template %q", len(shown), s.Template.Name)
}
