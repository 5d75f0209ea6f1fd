package whatsapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// ingester reads the webhooks of one phone number, or of any if it names none.
type ingester struct{ phoneNumberID string }

// Ingest also notes who has written, since that opens their window, and takes off a reaction that a new one replaces.
func (a *adapter) Ingest(ctx context.Context, raw channel.Raw) (events []schemas.Event, _ error) {
	read, err := ingester{a.PhoneNumberID}.Ingest(ctx, raw)
	for _, event := range read {
		if event.Kind != schemas.KindLifecycle {
			a.chats.heard(event.Conversation.ID, event.ID, cmp.Or(event.Timestamp, time.Now()))
		}
		if replaced := a.reactions.replacedBy(event); replaced != "" {
			removal := event
			removal.ID += "-replaces"
			removal.Reaction = &schemas.Reaction{Emoji: replaced, MessageID: event.Reaction.MessageID, Removed: true}
			events = append(events, removal)
		}
		events = append(events, event)
	}
	return events, err
}

func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	var batch webhook
	if web.Unmarshal(raw.Data, &batch) != nil {
		return nil, errors.New("the body is not a webhook of WhatsApp")
	}
	var events []schemas.Event
	for _, e := range batch.Entry {
		for _, c := range e.Changes {
			if !c.isAboutMessages() {
				continue
			}
			for _, single := range c.Value.singles() {
				event, err := in.read(&single)
				if err != nil {
					return nil, err
				}
				events = append(events, event)
			}
		}
	}
	return events, nil
}

// read returns the event of a value that has one message or one status.
func (in ingester) read(single *value) (event schemas.Event, err error) {
	var person contact
	if len(single.Contacts) == 1 {
		person = single.Contacts[0]
	}
	if len(single.Statuses) > 0 {
		var s status
		if web.Unmarshal(single.Statuses[0], &s) != nil {
			return event, errors.New("a status has a field of the wrong type")
		}
		event = s.event(person)
	} else {
		var m message
		if web.Unmarshal(single.Messages[0], &m) != nil {
			return event, errors.New("a message has a field of the wrong type")
		}
		event = m.event(person, single.Metadata.DisplayNumber)
	}
	if number := string(single.Metadata.PhoneNumberID); in.phoneNumberID != "" && number != in.phoneNumberID {
		verdict := &schemas.Verdict{Kind: schemas.Drop, Reason: "other_number"}
		return schemas.Event{ID: event.ID, Kind: schemas.KindLifecycle, Conversation: event.Conversation, Admission: verdict}, nil
	}
	return event, nil
}

func conversationOf(personID, groupID string) schemas.Conversation {
	if groupID != "" {
		return schemas.Conversation{Kind: schemas.Group, ID: groupPrefix + groupID}
	}
	return schemas.Conversation{Kind: schemas.Direct, ID: personID}
}

// status is Meta's word on a message that the business sent.
type status struct {
	ID              string       `json:"id"`
	Status          string       `json:"status"`
	RecipientID     schemas.ID   `json:"recipient_id"`
	RecipientUserID string       `json:"recipient_user_id"`
	RecipientType   string       `json:"recipient_type"`
	GroupID         string       `json:"group_id"`
	Key             string       `json:"biz_opaque_callback_data"`
	Errors          []graphError `json:"errors"`
}

var reachStates = map[string]schemas.ReachState{
	"sent": schemas.ReachSent, "delivered": schemas.ReachDelivered, "read": schemas.ReachRead, "played": schemas.ReachRead, "failed": schemas.ReachFailed,
}

// event has no timestamp: however late a status comes, it still counts.
func (s *status) event(person contact) schemas.Event {
	if s.RecipientType == "group" {
		s.GroupID = cmp.Or(s.GroupID, string(s.RecipientID))
	}
	// A status with only a key still settles its send, so the recipient is not required.
	recipient := cmp.Or(s.RecipientUserID, person.UserID, string(s.RecipientID), string(person.Phone), "unknown")
	event := schemas.Event{ID: s.ID, Kind: schemas.KindLifecycle, Conversation: conversationOf(recipient, s.GroupID)}
	state, known := reachStates[s.Status]
	if !known {
		return event
	}
	event.Status = &schemas.ReachReport{MessageID: s.ID, Key: s.Key, State: state}
	if len(s.Errors) > 0 && s.Errors[0].Code != nil {
		event.Status.Code, event.Status.Error = strconv.Itoa(*s.Errors[0].Code), s.Errors[0].Error()
	}
	return event
}

// message is what a person sent. The field that Type names is set.
type message struct {
	ID string `json:"id"`
	// From is the phone number, which someone who has a username may hide.
	From       schemas.ID `json:"from"`
	FromUserID string     `json:"from_user_id"`
	GroupID    string     `json:"group_id"`
	Timestamp  schemas.ID `json:"timestamp"`
	Context    struct {
		ID                  string     `json:"id"`
		From                schemas.ID `json:"from"`
		Forwarded           bool       `json:"forwarded"`
		FrequentlyForwarded bool       `json:"frequently_forwarded"`
		Product             struct {
			ID string `json:"product_retailer_id"`
		} `json:"referred_product"`
	} `json:"context"`
	Referral *struct {
		Headline string `json:"headline"`
		Body     string `json:"body"`
	} `json:"referral"`

	content
	Reaction struct {
		MessageID string `json:"message_id"`
		// Emoji is empty when a reaction is taken off.
		Emoji string `json:"emoji"`
	} `json:"reaction"`
	Edit struct {
		OriginalID string  `json:"original_message_id"`
		Message    content `json:"message"`
	} `json:"edit"`
	Revoke struct {
		OriginalID string `json:"original_message_id"`
	} `json:"revoke"`
}

func (m *message) event(person contact, ownNumber schemas.ID) schemas.Event {
	phone := string(cmp.Or(m.From, person.Phone))
	sender := schemas.Sender{ID: cmp.Or(m.FromUserID, person.UserID, phone), Name: person.Profile.Name, Username: person.Profile.Username}
	event := schemas.Event{ID: m.ID, Kind: schemas.KindMessage, Sender: sender, Conversation: conversationOf(sender.ID, m.GroupID)}
	event.Timestamp, _ = channel.ParseTime(string(m.Timestamp)) // without one, the time of arrival stands in
	if phone != "" {
		event.ChannelContext = web.JSON(web.Object{"phone_number": phone})
	}
	token := cmp.Or(m.Interactive.Button.ID, m.Interactive.Row.ID)
	switch {
	case m.Type == "interactive" && token != "":
		event.Kind, event.Interaction = schemas.KindInteraction, &schemas.Interaction{Token: token}
	case m.Type == "reaction":
		event.Kind = schemas.KindReaction
		event.Reaction = &schemas.Reaction{Emoji: m.Reaction.Emoji, MessageID: m.Reaction.MessageID, Removed: m.Reaction.Emoji == ""}
	case m.Type == "revoke":
		event.Kind, event.Deleted = schemas.KindLifecycle, &schemas.Deletion{MessageID: m.Revoke.OriginalID}
	case m.Type == "system" || m.Type == "request_welcome":
		event.Kind = schemas.KindLifecycle
	case m.Type == "edit":
		event.ID, event.Revision, event.Edited = m.Edit.OriginalID, m.ID, true
		event.Text, event.Media = m.Edit.Message.shown()
	default:
		event.Text, event.Media = m.shown()
		m.addContext(&event, ownNumber)
	}
	return event
}

// addContext adds what a message refers to. WhatsApp names a quoted message, and does not repeat its text.
func (m *message) addContext(event *schemas.Event, ownNumber schemas.ID) {
	var notes []string
	if m.Context.Forwarded || m.Context.FrequentlyForwarded {
		notes = append(notes, "[forwarded]")
	}
	if m.Context.Product.ID != "" {
		notes = append(notes, fmt.Sprintf("[about the product %s]", m.Context.Product.ID))
	}
	if m.Referral != nil {
		notes = append(notes, placeholder("from an ad", m.Referral.Headline, m.Referral.Body))
	}
	if len(notes) > 0 {
		event.Text = strings.TrimSpace(strings.Join(notes, " ") + " " + event.Text)
	}
	if m.Context.ID != "" {
		isSelf := m.Context.From != "" && m.Context.From == ownNumber
		event.Mentions.Implicit = isSelf
		quote := &schemas.Excerpt{ID: m.Context.ID, Sender: schemas.Sender{ID: string(m.Context.From), IsSelf: isSelf}}
		event.Supplemental = &schemas.Supplemental{Quote: quote}
	}
	if m.GroupID != "" && ownNumber != "" {
		event.Mentions.Mentioned = strings.Contains(event.Text, "@"+string(ownNumber))
	}
}
