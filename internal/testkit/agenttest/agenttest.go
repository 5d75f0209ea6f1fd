// Package agenttest plays the stage dispatch for the tests of a type of agent:
// it carries the transcript, the memo and the checkpoint from run to run.
package agenttest

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
)

// Session is one direct chat with one agent.
type Session struct {
	T     testing.TB
	Agent agents.Agent
	Files *filetest.Store
	// Transcript grows with each run that is answered.
	Transcript []schemas.TranscriptEntry
	// OnDelta, unless nil, is called for each piece of text that the agent streams.
	OnDelta func(delta string)
	// Attempt is the one under way, or the last.
	Attempt *agents.Attempt
	// Asked is the checkpoint of the last run that ended with buttons, which Choice passes on.
	Asked []byte

	messages         int
	memo, checkpoint []byte
}

// Open returns a session with an agent that has these options, as YAML in flow style.
func Open(t testing.TB, kind agents.Type, options string) *Session {
	t.Helper()
	cfg, err := config.Parse("test.yaml", fmt.Appendf(nil, "channels: {chat: {main: {}}}\nagents: {a: {%s}}", options))
	if err != nil {
		t.Fatal(err)
	}
	s := &Session{T: t, Files: new(filetest.Store)}
	s.Agent, err = kind.Open(agents.Config{Name: "a", Options: cfg.Agents["a"].Options, Log: slog.New(slog.DiscardHandler), Files: s.Files})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Message returns the request of a new message from ada.
func (s *Session) Message(text string) *schemas.Context {
	s.messages++
	s.checkpoint = nil
	return &schemas.Context{
		RunID: fmt.Sprint("run", s.messages), MessageID: fmt.Sprint("m", s.messages), Kind: schemas.KindMessage,
		SessionID: "session1", Channel: "chat", Account: "main", Sender: schemas.Sender{ID: "ada"},
		Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "ada"}, BodyForAgent: text,
	}
}

// Choice returns the request that answers the last question. With a zero button, the question has expired.
func (s *Session) Choice(button schemas.Button) *schemas.Context {
	request := s.Message(button.Label)
	request.Kind, request.Interaction = schemas.KindInteraction, &schemas.Choice{ID: button.ID, Label: button.Label, Expired: button.ID == ""}
	s.checkpoint = s.Asked
	return request
}

// Try makes one attempt at a request, and commits nothing but its checkpoints.
func (s *Session) Try(ctx context.Context, request *schemas.Context) ([]schemas.Payload, error) {
	request.Attempt++
	request.Transcript = s.Transcript
	s.Attempt = &agents.Attempt{Checkpoint: s.checkpoint, Memo: s.memo, Store: func(state []byte) error {
		s.checkpoint = state
		return nil
	}}
	return s.Agent.Run(agents.WithAttempt(ctx, s.Attempt), request, func(delta string) error {
		if s.OnDelta != nil && delta != "" {
			s.OnDelta(delta)
		}
		return ctx.Err()
	})
}

// Answer makes an attempt that must succeed, commits it, and returns its one payload, if any.
func (s *Session) Answer(request *schemas.Context) (payload schemas.Payload) {
	s.T.Helper()
	payloads, err := s.Try(s.T.Context(), request)
	if err != nil || len(payloads) > 1 {
		s.T.Fatalf("the run of %q gave %+v, %v", request.BodyForAgent, payloads, err)
	}
	if memo := s.Attempt.Report().Memo; memo != nil {
		s.memo = *memo
	}
	s.Record(schemas.AuthorUser, request.MessageID, request.BodyForAgent)
	for _, payload = range payloads {
		s.Record(schemas.AuthorAgent, "", payload.Text)
	}
	if len(payload.Buttons) > 0 {
		s.Asked = s.checkpoint
	}
	return payload
}

// Record adds an entry to the transcript.
func (s *Session) Record(author schemas.AuthorKind, messageID, text string) {
	entry := schemas.TranscriptEntry{Role: schemas.RoleAssistant, Author: schemas.Author{Kind: author}, MessageID: messageID, Text: text, Seq: uint64(len(s.Transcript) + 1)}
	if author == schemas.AuthorUser {
		entry.Role = schemas.RoleUser
	}
	s.Transcript = append(s.Transcript, entry)
}

// Want requires that a request is answered with a text, and returns the payload.
func (s *Session) Want(request *schemas.Context, text string) schemas.Payload {
	s.T.Helper()
	payload := s.Answer(request)
	if payload.Text != text {
		s.T.Fatalf("%q was answered with %q, want %q", request.BodyForAgent, payload.Text, text)
	}
	return payload
}
