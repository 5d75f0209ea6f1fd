package wiring

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// world runs all ten machines, between a fake platform and a fake agent.
type world struct {
	*steptest.Rig
	live     roster.Live
	platform *platform
	requests []schemas.Context
	// held keeps the agent from answering the text "slow".
	held bool
	// prefix starts each answer.
	prefix string
	ids    int
	units  []step.Unit
}

type platform struct {
	posts, edits []schemas.Part
	clicks       []channel.ClickResult
	// losesAnswers makes a send show and still end in doubt.
	losesAnswers bool
	// busy makes a send show nothing, and be tried again.
	busy bool
}

func (p *platform) Send(_ context.Context, part schemas.Part) (channel.Result, error) {
	if p.busy {
		return channel.Result{}, channel.NotDispatched("busy", nil)
	}
	p.posts = append(p.posts, part)
	if p.losesAnswers {
		return channel.Result{}, errors.New("the connection broke")
	}
	return channel.Result{MessageIDs: []string{fmt.Sprint("p", len(p.posts))}}, nil
}

func (p *platform) Edit(_ context.Context, part schemas.Part) (channel.Result, error) {
	p.edits = append(p.edits, part)
	return channel.Result{MessageIDs: []string{part.MessageID}}, nil
}

func (p *platform) AnswerClick(_ context.Context, result channel.ClickResult) error {
	p.clicks = append(p.clicks, result)
	return nil
}

var yesOrNo = []schemas.Button{{ID: "y", Label: "Yes"}, {ID: "n", Label: "No way"}}

// Run asks a question for the text "ask", hands off for "help", and otherwise repeats the text.
func (w *world) Run(ctx context.Context, request *schemas.Context, _ agents.Stream) ([]schemas.Payload, error) {
	w.requests = append(w.requests, *request)
	switch request.BodyForAgent {
	case "ask":
		return []schemas.Payload{{Text: "Refund?", Buttons: yesOrNo, Ask: &schemas.Ask{ExpiresIn: "48h"}}}, nil
	case "help":
		agents.AttemptOf(ctx).HandOff("wants a person")
	case "fail":
		return nil, errors.New("no luck")
	case "NO_REPLY":
		return nil, nil
	case "slow":
		if err := steptest.Wait(ctx, func() bool { return !w.held }); err != nil {
			return nil, err
		}
	}
	agents.AttemptOf(ctx).AddUsage(schemas.Usage{InputTokens: 5, OutputTokens: 3})
	return []schemas.Payload{{Text: w.prefix + "re:" + request.BodyForAgent}}, nil
}

const (
	open        = "dm: {policy: open}, groups: {policy: open}"
	withButtons = open + ", delivery: {capabilities: [buttons, edit, thread]}"
	plainText   = open + ", delivery: {capabilities: []}"
)

// configOf has the account demo.main with the given keys, and more lines.
func configOf(account string, more ...string) string {
	return "agents: {helper: {type: fake}}\nchannels: {demo: {main: {connector: fake, " + account + "}}}\n" + strings.Join(more, "\n")
}

func (w *world) loadConfig(t testing.TB, yaml string) {
	steptest.Load(t, &w.live, roster.Registry{
		Connectors: map[string]channel.Connector{"fake": {Open: func(channel.Account) (channel.Adapter, error) { return w.platform, nil }}},
		Agents:     map[string]agents.Type{"fake": {Transcript: 20, Open: func(agents.Config) (agents.Agent, error) { return w, nil }}},
	}, yaml)
}

// load is a reload.
func (w *world) load(account string, more ...string) {
	w.loadConfig(w.T, configOf(account, more...))
	w.Rig.Run()
}

func start(t testing.TB, account string, more ...string) *world {
	w := &world{platform: new(platform), held: true}
	w.loadConfig(t, configOf(account, more...))
	w.Rig = steptest.New(t, func(store *commit.Store) []step.Unit {
		units := Units(&w.live, store)
		units[record.Recording].Commands["plant"] = func(tx step.Tx, call step.Call) (step.Page, error) {
			for i := 0; i < len(call.IDs); i += 2 {
				tx.Set(call.IDs[i], []byte(call.IDs[i+1]))
			}
			return step.Page{}, nil
		}
		w.units = units
		return units
	})
	return w
}

// dm is a direct message. A sender's chat has an id of its own, as on most platforms.
func dm(sender, text string) schemas.Event {
	return schemas.Event{
		Text: text, Sender: schemas.Sender{ID: sender, Name: strings.ToUpper(sender) + " Smith"},
		Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "chat-" + sender},
	}
}

func inGroup(sender, text string, mentioned bool) schemas.Event {
	event := dm(sender, text)
	event.Conversation, event.Mentions.Mentioned = schemas.Conversation{Kind: schemas.Group, ID: "g1", Label: "Ops"}, mentioned
	return event
}

func keyOf(sender string) string { return "agent:helper:demo:main:direct:" + sender }

const groupKey = "agent:helper:demo:main:group:g1"

// publish returns the event's id, which it makes up if there is none.
func (w *world) publish(event schemas.Event) string {
	w.T.Helper()
	if event.ID == "" {
		w.ids++
		event.ID = fmt.Sprint("m", w.ids)
	}
	w.Publish("demo", "main", codec.Marshal(&event))
	return event.ID
}

// ends publishes an event, and checks its admission and reason.
func (w *world) ends(event schemas.Event, outcome string) string {
	w.T.Helper()
	id := w.publish(event)
	traces := w.traces(schemas.Filter{MessageID: id})
	if len(traces) == 0 {
		w.T.Fatalf("%s has no trace", id)
	}
	last := traces[len(traces)-1]
	want(w.T, "the outcome of "+id, strings.TrimSpace(string(last.Admission)+" "+last.Reason), outcome)
	return id
}

func (w *world) traces(filter schemas.Filter) []schemas.Trace {
	return steptest.Rows[schemas.Trace](w.Rig, ops.Trace, schemas.OpRequest{Filter: filter})
}

func (w *world) send(request string) {
	w.T.Helper()
	call := step.Call{Op: ops.Send, Body: []byte(request)}
	call.Channel, call.Account = "demo", "main"
	if answers, err := steptest.Try[schemas.SendAnswer](w.Rig, call); err != nil || answers[0].Error != "" {
		w.T.Fatalf("send: %v, %+v", err, answers)
	}
	w.Rig.Run()
}

func (w *world) change(op string, request schemas.OpRequest, keys ...string) []schemas.Change {
	w.T.Helper()
	request.IDs = keys
	defer w.Rig.Run()
	return steptest.Rows[schemas.Change](w.Rig, op, request)
}

func (w *world) session(key string) schemas.Session {
	w.T.Helper()
	rows := steptest.Rows[schemas.Session](w.Rig, ops.SessionsShow, schemas.OpRequest{IDs: []string{key}})
	if len(rows) != 1 {
		w.T.Fatalf("%s has %d rows", key, len(rows))
	}
	return rows[0]
}

// listed returns the last part of each session key that a filter selects, newest first.
func (w *world) listed(filter schemas.Filter) (peers []string) {
	for _, row := range steptest.Rows[schemas.Session](w.Rig, ops.SessionsList, schemas.OpRequest{Filter: filter, NewestFirst: true}) {
		peers = append(peers, row.SessionKey[strings.LastIndex(row.SessionKey, ":")+1:])
	}
	return peers
}

func said(entries []schemas.TranscriptEntry) (lines []string) {
	for _, entry := range entries {
		lines = append(lines, string(entry.Author.Kind)+" "+entry.Text)
	}
	return lines
}

func (w *world) shown() (texts []string) {
	for _, part := range w.platform.posts {
		texts = append(texts, part.Text)
	}
	return texts
}

func (w *world) lastRequest() schemas.Context { return w.requests[len(w.requests)-1] }

// sessionEvents returns what the stage record has reported apart from messages.
func (w *world) sessionEvents() (events []string) {
	for _, event := range w.Events(record.Recording) {
		if event.Ref == "" {
			events = append(events, event.Event)
		}
	}
	return events
}

func want[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
