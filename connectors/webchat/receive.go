package webchat

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// message is what a visitor sends: a text with files, or a click.
type message struct {
	// Nonce is made up by the browser, and is the same when it sends the message again.
	Nonce string `json:"nonce"`
	Text  string `json:"text"`
	// Files are ids from uploads.
	Files []string `json:"files"`
	// Token is that of a button.
	Token string `json:"token"`
}

var nonceForm = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// A message's id is the browser's nonce after a digest of the visitor. So no visitor can take another's id.
func messageID(visitor, nonce string) string { return digest(visitor)[:12] + "-" + nonce }

func eventFrom(who visitor, id string, kind schemas.EventKind) schemas.Event {
	return schemas.Event{
		ID: id, Kind: kind, Sender: schemas.Sender{ID: who.id, Name: who.name},
		Conversation: schemas.Conversation{Kind: schemas.Direct, ID: who.id},
	}
}

func (s *site) serveMessage(w http.ResponseWriter, r *http.Request, who visitor) error {
	m, err := readJSON[message](r)
	switch {
	case err != nil:
		return err
	case !nonceForm.MatchString(m.Nonce):
		return refusal{http.StatusBadRequest, "nonce: want 1 to 64 letters and digits"}
	case markup.Length(m.Text) > maxTextUnits || len(m.Files) > maxFiles || len(m.Token) > 64:
		return refusal{http.StatusRequestEntityTooLarge, "the message is too long, or has too many files"}
	case strings.TrimSpace(m.Text+m.Token) == "" && len(m.Files) == 0:
		return refusal{http.StatusBadRequest, "the message is empty"}
	}
	if err := s.admit(r, who, &s.messages, 1); err != nil {
		return err
	}

	event := eventFrom(who, messageID(who.id, m.Nonce), schemas.KindMessage)
	if m.Token != "" {
		event.Kind, event.Interaction = schemas.KindInteraction, &schemas.Interaction{Token: m.Token}
		return s.accept(w, r, event)
	}
	event.Text = m.Text
	for _, id := range m.Files {
		media, err := s.files.Stat(r.Context(), id)
		if errors.Is(err, channel.ErrNoFile) {
			return refusal{http.StatusGone, "a file of the message has expired"}
		} else if err != nil {
			return err
		}
		event.Media = append(event.Media, media)
	}
	return s.accept(w, r, event)
}

// accept answers once the events are on disk.
func (s *site) accept(w http.ResponseWriter, r *http.Request, events ...schemas.Event) error {
	raws := make([]channel.Raw, len(events))
	for i, event := range events {
		raws[i] = channel.Raw{Data: web.JSON(event)}
	}
	if err := s.port.Accept(r.Context(), raws...); err != nil {
		return err
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

// receipt says which replies a visitor has just seen, oldest first.
type receipt struct {
	IDs []string `json:"ids"`
}

var replyIDForm = regexp.MustCompile(`^r[0-9a-f]{24}$`)

const maxReceipts = 50

func (s *site) serveReceipt(w http.ResponseWriter, r *http.Request, who visitor) error {
	read, err := readJSON[receipt](r)
	if err != nil {
		return err
	}
	if len(read.IDs) == 0 || len(read.IDs) > maxReceipts {
		return refusal{http.StatusBadRequest, "ids: want 1 to 50 ids of replies"}
	}
	if err := s.admit(r, who, &s.receipts, 1); err != nil {
		return err
	}
	var events []schemas.Event
	for _, id := range read.IDs {
		if !replyIDForm.MatchString(id) {
			return refusal{http.StatusBadRequest, "ids: want the ids of replies"}
		}
		event := eventFrom(who, messageID(who.id, "read-"+id), schemas.KindLifecycle)
		event.Status = &schemas.ReachReport{MessageID: id, State: schemas.ReachRead}
		events = append(events, event)
	}
	if err := s.add(r.Context(), who.id, entry{Kind: seen, ID: read.IDs[len(read.IDs)-1]}); err != nil {
		return err
	}
	return s.accept(w, r, events...)
}

// Preflight implements [channel.Preflighter]. It is here that a visitor's message enters the chat log: after it is
// safe on the pipeline's own log, in order, and before any reply to it. A crash repeats this, and can't skip it.
func (a *adapter) Preflight(ctx context.Context, event schemas.Event) (schemas.Event, error) {
	site := a.site.Load()
	if site == nil || (event.Kind != "" && event.Kind != schemas.KindMessage && event.Kind != schemas.KindCommand) {
		return event, nil
	}
	_, nonce, _ := strings.Cut(event.ID, "-")
	e := entry{Kind: said, ID: event.ID, Nonce: nonce, Text: event.Text}
	for _, media := range event.Media {
		e.Files = append(e.Files, storedFile(media))
	}
	pauses := web.NewBackoff(50*time.Millisecond, time.Second)
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, site.add(ctx, event.Conversation.ID, e) }, backoff.WithBackOff(pauses))
	return event, err
}
