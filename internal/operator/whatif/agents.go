package whatif

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/internal/text/replytext"
	"github.com/chatweir/chatweir/schemas"
)

// Sampler picks messages for [Ask]. It goes by a hash of their refs, so the same span gives the same sample each time.
type Sampler struct {
	Size    int
	samples []*Sample // by rank
}

// Sample is one message for an agent to answer again.
type Sample struct {
	// Row gets the replies of both sides from [Ask].
	Row *schemas.WhatIfRow
	// Caveats say, a sentence each, how the agent's run differs from what it would have been.
	Caveats []string

	rank      []byte
	from      reader
	then, now *record.Record
	// sessionID is the id that the session had then, unless it still has it.
	sessionID string
}

func (s *Sampler) offer(p *player, e *event, now *record.Record, row *schemas.WhatIfRow) {
	rank := sha256.Sum256([]byte(row.Ref))
	at, _ := slices.BinarySearchFunc(s.samples, rank[:], func(s *Sample, rank []byte) int { return bytes.Compare(s.rank, rank) })
	if at >= s.Size {
		return
	}
	sample := &Sample{Row: new(*row), rank: rank[:], from: p.from, then: e.then, now: new(*now)}
	sample.sessionID = p.sessionIDAt(sample.sessionKeyThen(), e.takenAt(record.Recording))
	s.samples = slices.Insert(s.samples, at, sample)
	s.samples = s.samples[:min(len(s.samples), s.Size)]
}

// Samples returns the messages that were picked, oldest first.
func (s *Sampler) Samples() []*Sample {
	return slices.SortedFunc(slices.Values(s.samples), func(a, b *Sample) int {
		return cmp.Or(a.Row.Time.Compare(b.Row.Time), cmp.Compare(a.Row.Ref, b.Row.Ref))
	})
}

// sessionKeyThen names the conversation that the person really had, also where the other config would have begun a new one.
func (s *Sample) sessionKeyThen() string { return cmp.Or(s.then.SessionKey, s.now.SessionKey) }

// parallelCalls is gentle on agents that also serve live traffic.
const parallelCalls = 4

// Ask has the agents of a roster answer each sample once, and fills in its row. done is called after each, one call at a time.
// Every request is marked observe_only, which keeps the built-in agent from calling its tools and tells other agents to do the same.
// An agent's error goes into its row; an error that is returned means that the service could not be read.
func Ask(ctx context.Context, with *roster.Roster, samples []*Sample, done func()) error {
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	var telling sync.Mutex
	for _, sample := range samples {
		calls.Go(func() error {
			err := cmp.Or(context.Cause(ctx), sample.ask(ctx, with))
			telling.Lock()
			defer telling.Unlock()
			done()
			return err
		})
	}
	return calls.Wait()
}

func (s *Sample) ask(ctx context.Context, with *roster.Roster) error {
	if err := s.readOldReplies(ctx); err != nil {
		return err
	}
	agent := with.Agent(s.now.Agent)
	if agent == nil {
		s.Row.After.Error = "the config has no agent " + s.now.Agent
		return nil
	}
	request, err := s.request(ctx, agent)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, agent.Timeout, errors.New("the agent gave no answer in "+agent.Timeout.String()))
	defer cancel()
	var attempt agents.Attempt
	var streamed strings.Builder
	var payloads []schemas.Payload
	failure := guard.Call(func() (err error) {
		payloads, err = agent.Runner.Run(agents.WithAttempt(ctx, &attempt), request, func(delta string) error {
			if streamed.Len()+len(delta) > schemas.MaxReplyBytes {
				return errors.New("the reply is over 512 KiB")
			}
			streamed.WriteString(delta)
			return nil
		})
		return err
	})
	s.noteRun(attempt.Report())
	if failure != nil {
		s.Row.After.Error = cmp.Or(context.Cause(ctx), failure).Error()
		return nil
	}
	if !slices.ContainsFunc(payloads, func(p schemas.Payload) bool { return p.Text != "" }) {
		payloads = slices.Insert(payloads, 0, schemas.Payload{Text: streamed.String()})
	}
	for _, payload := range payloads {
		payload.Text = replytext.Strip(payload.Text)
		if text := inWords(&payload); text != "" {
			s.Row.After.Replies = append(s.Row.After.Replies, text)
		}
	}
	return nil
}

func (s *Sample) noteRun(run agents.Report) {
	s.Row.After.Usage = run.Usage
	var skipped []string
	for _, step := range run.Steps {
		if step.Kind == "tool" && step.Status == "skipped" && !slices.Contains(skipped, step.Name) {
			skipped = append(skipped, step.Name)
		}
	}
	if len(skipped) > 0 {
		s.Caveats = append(s.Caveats, "The agent wanted to call "+nameSome(skipped)+", and had to answer without: whatif calls no tool.")
	}
}

// request returns what the agent would have been sent, with the conversation as it then was.
func (s *Sample) request(ctx context.Context, agent *roster.Agent) (*schemas.Context, error) {
	request, err := s.now.FullContext()
	if err != nil {
		return nil, err
	}
	if agent.Exchanges > 0 {
		asked := journal.ConversationRequest{Ref: s.Row.Ref, Time: s.Row.Time, Exchanges: agent.Exchanges, Request: schemas.Context{
			SessionKey: s.sessionKeyThen(), SessionID: s.sessionID, Channel: request.Channel, Account: request.Account,
			Conversation: request.Conversation, MessageIDs: request.MessageIDs, History: request.History,
		}}
		then, err := one[journal.Conversation](ctx, s.from, record.Recording, step.Call{Op: journal.OpConversation, Body: codec.Marshal(&asked)})
		if err != nil {
			return nil, err
		}
		request.Transcript = then.Transcript
		if then.Partial {
			s.Caveats = append(s.Caveats, "The session no longer keeps all of the conversation before this message.")
		}
	}
	// Ids of its own keep an agent that remembers from adding this run to the real session.
	request.RunID, request.SessionID, request.Attempt, request.Admission = uuid.NewString(), uuid.NewString(), 1, schemas.ObserveOnly

	media := fit.MediaLists(&schemas.Event{Media: request.Media, Supplemental: request.Supplemental})
	for i := range request.Transcript {
		media = append(media, &request.Transcript[i].Media)
	}
	withheld := false
	for _, list := range media {
		for i := range *list {
			if file := &(*list)[i]; file.ID != "" || file.Handle != "" {
				file.ID, file.Handle, file.Error, withheld = "", "", schemas.MediaUnavailable, true
			}
		}
	}
	if withheld {
		s.Caveats = append(s.Caveats, "The message or its conversation has files. The agent was told of them, and could not open them.")
	}
	return request, nil
}

func (s *Sample) readOldReplies(ctx context.Context) error {
	if run, err := s.then.Run.Get(); err == nil {
		s.Row.Before.Usage = run.Usage
	}
	if len(s.then.Deliveries) == 0 {
		return nil
	}
	deliveries, err := all[schemas.Delivery](ctx, s.from, record.Outbox, step.Call{Op: ops.OutboxList, OpRequest: schemas.OpRequest{IDs: s.then.Deliveries}})
	for _, delivery := range deliveries {
		delivery.Payload.Text = delivery.Text
		if text := inWords(&delivery.Payload); text != "" {
			s.Row.Before.Replies = append(s.Row.Before.Replies, text)
		}
	}
	if len(deliveries) < len(s.then.Deliveries) {
		s.Caveats = append(s.Caveats, "The outbox no longer keeps all of the old reply.")
	}
	return err
}

// inWords returns a payload's text, with placeholders for the rest of it.
func inWords(p *schemas.Payload) string {
	text := fit.Join("\n", strings.TrimSpace(p.Text), channel.MediaPlaceholder(p.Media))
	for _, button := range p.Buttons {
		text = fit.Join(" ", text, "["+cmp.Or(button.Label, button.ID)+"]")
	}
	return text
}
