package sim

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Every word of a reply is unique: its author, a dot and a number. The author
// is one call of an agent, or one send request. So any text that shows up can
// be traced, and a call that is repeated says something else, as a model would.
const (
	callMark     = "c"
	observerMark = "o"
	requestMark  = "s"
)

// messageMark starts the id of every inbound event.
const messageMark = "m"

func author(word string) string {
	author, _, _ := strings.Cut(word, ".")
	return author
}

// isNotice reports whether a word is chatweir's own.
func isNotice(word string) bool {
	_, number, _ := strings.Cut(word, ".")
	_, err := strconv.Atoi(number)
	return err != nil
}

// words returns a message's words. Hooks rewrite by changing their case, which this undoes.
func words(text string, media []schemas.Media) []string {
	all := strings.Fields(strings.ToLower(text))
	for _, item := range media {
		all = append(all, item.Name)
	}
	return all
}

func payloadWords(p schemas.Payload) []string { return words(p.Text, p.Media) }

func (w *world) compose(author string) []schemas.Payload {
	payloads, count := make([]schemas.Payload, pick(w, 1, 1, 1, 2)), 0
	word := func() string {
		count++
		return author + "." + strconv.Itoa(count)
	}
	for i := range payloads {
		text := make([]string, pick(w, 1, 3, 8, 16))
		for j := range text {
			text[j] = word()
		}
		if payloads[i].Text = strings.Join(text, " "); w.chance(0.2) {
			payloads[i].Media = []schemas.Media{inlineFile(word())}
		}
		if w.questionsLeft > 0 && w.chance(0.3) {
			w.questionsLeft--
			w.ask(&payloads[i])
		}
	}
	return payloads
}

// agent is both the agent and the observer.
type agent struct{ *world }

func (a agent) Ping(context.Context) error { return a.ping(agentPeer) }

func (a agent) Run(_ context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
	w := a.world
	if err := w.agentOutage(); err != nil {
		return nil, err
	}
	w.written++
	id := callMark + strconv.Itoa(w.written)
	if request.Agent == observerAgent || request.Conversation.ID == watchedGroup {
		id = observerMark + id
		w.injected["observed run"]++
	}
	w.say("%s runs %s on %v as call %s (run %s, attempt %d)", w.current.node, request.Agent, request.MessageIDs, id, request.RunID, request.Attempt)
	call := w.called(id, request)
	w.files.checkStillStored("the call "+id, request.Media)
	call.stale = w.current.node.fenced()
	if err := w.sleep(w.between(0, pick(w, 10*time.Millisecond, time.Second))); err != nil {
		return nil, err
	}

	payloads := w.compose(id)
	streamed := w.chance(0.6)
	if streamed {
		for rest := strings.SplitAfter(payloads[0].Text, " "); len(rest) > 0; {
			n := min(len(rest), 2+w.random.IntN(6))
			if err := stream(strings.Join(rest[:n], "")); err != nil {
				return nil, err
			}
			if err := w.sleep(w.between(0, pick(w, 200*time.Millisecond, 1500*time.Millisecond))); err != nil {
				return nil, err
			}
			rest = rest[n:]
		}
	}
	if w.faulty(0.25) {
		fault := pick(w, "agent: error", "agent: retry", "agent: silence", "agent: panic")
		switch w.inject(fault, name(id)); fault {
		case "agent: retry":
			return nil, agents.Retry(errors.New("busy"))
		case "agent: silence":
			return nil, cmp.Or(w.hang(), errTimedOut)
		case "agent: panic":
			panic("the agent broke")
		}
		return nil, errors.New("broken")
	}

	switch {
	case streamed && w.chance(0.6):
		call.answer, payloads = words(payloads[0].Text, nil), nil
	case !streamed && w.chance(0.1):
		payloads = []schemas.Payload{{Text: "NO_REPLY"}}
	default:
		for _, p := range payloads {
			call.answer = append(call.answer, payloadWords(p)...)
		}
	}
	call.answered = true
	return payloads, nil
}

func (w *world) hooks() channel.Hooks {
	return channel.Hooks{
		ReplyPayloadSending: w.decider(schemas.HookReplyPayloadSending),
		MessageSending:      w.decider(schemas.HookMessageSending),
		MessageSent:         func(_ context.Context, sent schemas.MessageSent) { w.told(sent) },
	}
}

// decider returns a deciding hook. Asked again about a delivery, it says the same.
func (w *world) decider(hook schemas.Hook) func(context.Context, schemas.HookRequest) (schemas.HookAnswer, error) {
	return func(_ context.Context, request schemas.HookRequest) (answer schemas.HookAnswer, err error) {
		if err := w.sleep(w.between(0, 50*time.Millisecond)); err != nil {
			return answer, err
		}
		if w.symptomOf(hookPeer) != "" || w.faulty(0.2) {
			fault := pick(w, "hook: error", "hook: silence", "hook: nonsense")
			switch w.inject(fault, name(request.DeliveryID)); fault {
			case "hook: error":
				err = channel.ErrAbsent
			case "hook: silence":
				err = cmp.Or(w.hang(), errTimedOut)
			}
			return schemas.HookAnswer{Action: "maybe"}, err
		}
		d := w.delivery(request.DeliveryID)
		if d.verdicts[hook] == "" {
			d.verdicts[hook] = pick(w, schemas.HookAllow, schemas.HookAllow, schemas.HookAllow, schemas.HookRewrite, schemas.HookCancel, schemas.HookHold)
		}
		w.inject("hook: "+string(d.verdicts[hook]), name(d.id))
		return schemas.HookAnswer{Action: d.verdicts[hook], Text: strings.ToUpper(request.Text)}, nil
	}
}
