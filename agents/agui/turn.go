package agui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/endpoint"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// keptReplyIDs is how many of the agent's own message ids a session remembers.
const keptReplyIDs = 200

// pause is a run that the agent ended with interrupts, which are asked one after another.
// While buttons are showing it is the checkpoint; while words are awaited it is in the memo.
type pause struct {
	// FirstMessage is the id of the message that began it. Messages are that one and the agent's since.
	FirstMessage string    `json:"first_message"`
	Sender       string    `json:"sender"`
	Messages     []message `json:"messages"`

	Interrupts []interrupt   `json:"interrupts"`
	Answers    []resumeEntry `json:"answers,omitempty"`

	// AskedBy is the message whose run asks the next question, after the text Lead. If that run is repeated, it only asks again.
	AskedBy string `json:"asked_by"`
	Lead    string `json:"lead,omitempty"`
	// Resuming is true from just before the answers are posted. They may have set off what was approved.
	Resuming bool `json:"resuming,omitempty"`
}

// memo is what a session's runs leave for each other.
type memo struct {
	Pause *pause `json:"pause,omitempty"`
	// ReplyIDs lets an agent that stores its threads recognise its own replies among the messages that it is sent.
	ReplyIDs []replyID `json:"reply_ids,omitempty"`
}

type replyID struct {
	Answers string `json:"answers"`
	ID      string `json:"id"`
}

// turn is one attempt at one message.
type turn struct {
	agent   agent
	attempt *agents.Attempt
	request *schemas.Context
	stream  agents.Stream
	memo    memo
	// pause is the one that this message continues, or nil.
	pause *pause
}

func newTurn(a agent, attempt *agents.Attempt, request *schemas.Context, stream agents.Stream) *turn {
	// Either may be absent, or be that of another type of agent which had this name before.
	saved, left := web.Lenient[pause](attempt.Checkpoint), web.Lenient[memo](attempt.Memo)
	t := &turn{agent: a, attempt: attempt, request: request, stream: stream, memo: left}
	if waiting := t.memo.Pause; waiting != nil && waiting.Sender == request.Sender.ID && request.Interaction == nil && request.Reaction == nil {
		t.pause, t.memo.Pause = waiting, nil
	}
	if len(saved.Interrupts) > 0 {
		t.pause = &saved
	}
	return t
}

func (t *turn) take(ctx context.Context) ([]schemas.Payload, error) {
	p := t.pause
	switch {
	case p == nil && t.request.Interaction != nil && t.request.Interaction.Expired:
		return nil, nil // the question was not the agent's
	case p == nil:
		return t.begin(ctx)
	case p.Resuming:
		return nil, errors.New("the agent may have acted on the answer to its question before its run broke off, so it was not given that answer again")
	case p.AskedBy == t.request.MessageID:
		return t.ask(p)
	}
	answered, asked := *p, questionOf(&p.Interrupts[len(p.Answers)])
	answered.Answers = append(slices.Clone(p.Answers), asked.answer(t.request))
	if len(answered.Answers) < len(p.Interrupts) {
		answered.Lead = ""
		return t.ask(&answered)
	}
	return t.resume(ctx, &answered)
}

func (t *turn) begin(ctx context.Context) ([]schemas.Payload, error) {
	said, err := t.agent.Message(ctx, t.request)
	if err != nil {
		return nil, err
	}
	first := message{ID: t.request.MessageID, Role: roleUser, Content: contentOf(said)}
	sent := append(t.history(t.request.Transcript), first)
	// Files stay out of the stored state, which is small.
	first.Content = web.JSON(said.Text)
	return t.run(ctx, sent, &pause{FirstMessage: first.ID, Sender: t.request.Sender.ID, Messages: []message{first}})
}

// resume posts the answers with the conversation as it was when the agent asked.
func (t *turn) resume(ctx context.Context, p *pause) ([]schemas.Payload, error) {
	began := slices.IndexFunc(t.request.Transcript, func(e schemas.TranscriptEntry) bool {
		return e.Role == schemas.RoleUser && e.MessageID == p.FirstMessage
	})
	sent := append(t.history(t.request.Transcript[:max(0, began)]), p.Messages...)
	p.Resuming = true
	if err := endpoint.Save(t.attempt.SaveCheckpoint, p); err != nil {
		return nil, err
	}
	payloads, err := t.run(ctx, sent, p)
	if web.Failure(err).Status == schemas.AttemptNotDispatched { // the agent never had them, so they can be posted again
		return nil, cmp.Or(endpoint.Save(t.attempt.SaveCheckpoint, t.pause), err)
	}
	return payloads, err
}

// run makes one run of the agent. soFar has the messages since the person's own, and the answers if it resumes.
func (t *turn) run(ctx context.Context, sent []message, soFar *pause) ([]schemas.Payload, error) {
	// This is the protocol's RunAgentInput.
	input := web.Object{
		"threadId": t.request.SessionID, "runId": fmt.Sprint(t.request.RunID, "-", t.request.Attempt), "protocolVersion": "1.0",
		"messages": sent, "forwardedProps": web.Object{"chatweir": endpoint.OriginOf(t.request)},
		// chatweir offers no tools and keeps no shared state, but older servers require the fields.
		"tools": []any{}, "context": []any{}, "state": web.Object{},
	}
	if len(soFar.Answers) > 0 {
		input["resume"] = soFar.Answers
	}
	result := newResult(t.attempt, t.stream)
	if err := t.agent.run(ctx, input, result); err != nil {
		return nil, err
	}
	added, text := result.added(sent)
	if len(result.interrupts) > 0 {
		return t.ask(&pause{
			FirstMessage: soFar.FirstMessage, Sender: soFar.Sender, Messages: append(soFar.Messages, added...),
			Interrupts: result.interrupts, Lead: text,
		})
	}
	if len(added) > 0 {
		ids := append(t.memo.ReplyIDs, replyID{Answers: t.request.MessageID, ID: added[len(added)-1].ID})
		t.memo.ReplyIDs = ids[max(0, len(ids)-keptReplyIDs):]
	}
	return []schemas.Payload{{Text: text}}, endpoint.Save(t.attempt.SetMemo, t.memo)
}

// ask stores a pause, and returns its next question.
func (t *turn) ask(p *pause) ([]schemas.Payload, error) {
	p.AskedBy = t.request.MessageID
	next := questionOf(&p.Interrupts[len(p.Answers)])
	if len(next.buttons) == 0 {
		t.memo.Pause = p
	}
	if call := findCall(p.Messages, next.ToolCallID); call != nil {
		t.attempt.AddStep(schemas.RunStep{Kind: "tool", Name: call.Function.Name, Status: "asked"})
	}
	err := errors.Join(endpoint.Save(t.attempt.SaveCheckpoint, p), endpoint.Save(t.attempt.SetMemo, t.memo))
	return []schemas.Payload{next.payload(p.Lead, p.Messages)}, err
}

// history returns a transcript as messages, whose ids are the same in every run.
func (t *turn) history(transcript []schemas.TranscriptEntry) (messages []message) {
	var lastAsked string
	for _, entry := range transcript {
		m := message{ID: fmt.Sprint("entry-", entry.Seq), Role: string(entry.Role), Content: web.JSON(endpoint.WithExcerpts(entry.Text, entry.Supplemental))}
		if entry.Role == schemas.RoleUser {
			m.ID, lastAsked = cmp.Or(entry.MessageID, m.ID), entry.MessageID
		} else if known := slices.IndexFunc(t.memo.ReplyIDs, func(r replyID) bool { return r.Answers == lastAsked }); known >= 0 {
			m.ID, lastAsked = t.memo.ReplyIDs[known].ID, ""
		}
		messages = append(messages, m)
	}
	return messages
}
