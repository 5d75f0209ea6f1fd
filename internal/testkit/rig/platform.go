package rig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/schemas"
)

// serve answers requests on a subject, each on its own goroutine. A nil answer is withheld.
// The node need not have started yet.
func serve[Request, Answer any](n *Node, subject string, answer func(subject string, request Request) *Answer) {
	n.T.Helper()
	n.dial()
	_, err := n.Conn.QueueSubscribe(subject, "chatweir", func(message *nats.Msg) {
		go func() {
			var request Request
			_ = json.Unmarshal(message.Data, &request) // a ping has no body
			if result := answer(message.Subject, request); result != nil {
				data, _ := json.Marshal(result)
				_ = message.Respond(data) // lost if the service is down, as in life
			}
		}()
	})
	Must(n.T, err)
	if n.Conn.IsConnected() {
		Must(n.T, n.Conn.Flush())
	}
}

type pong struct {
	Status string `json:"status"`
}

// Agent serves an agent over NATS that answers "re:" and the text.
func (n *Node) Agent(name string) {
	n.T.Helper()
	n.AgentFunc(name, func(run schemas.Context) string { return "re:" + run.BodyForAgent })
}

// AgentFunc serves an agent over NATS that answers what reply returns.
func (n *Node) AgentFunc(name string, reply func(schemas.Context) string) {
	n.T.Helper()
	serve(n, "chatweir.agent."+name, func(_ string, run schemas.Context) *schemas.AgentAnswer {
		return &schemas.AgentAnswer{Text: new(reply(run))}
	})
	serve(n, "chatweir.ping."+name, func(string, struct{}) *pong { return &pong{"ok"} })
}

// Platform is a connector over NATS for every account, and the chat behind it. It can send and reconcile.
type Platform struct {
	mu     sync.Mutex
	posts  []schemas.Part
	byKey  map[string]*schemas.ConnectorAnswer
	script func(schemas.Part) *schemas.ConnectorAnswer
}

// Platform starts a platform that posts every send.
func (n *Node) Platform() *Platform {
	n.T.Helper()
	p := &Platform{byKey: map[string]*schemas.ConnectorAnswer{}}
	p.Script(p.Post)
	serve(n, "chatweir.out.*.*.*", func(subject string, part schemas.Part) *schemas.ConnectorAnswer {
		p.mu.Lock()
		script, posted := p.script, p.byKey[part.Key]
		p.mu.Unlock()
		switch op := subject[strings.LastIndex(subject, ".")+1:]; {
		case op == "send":
			return script(part)
		case op == "edit":
			return &schemas.ConnectorAnswer{Status: schemas.AttemptSent, MessageID: part.MessageID}
		case op == "reconcile" && posted != nil:
			return posted
		case op == "reconcile":
			return &schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched}
		}
		return &schemas.ConnectorAnswer{Status: "ok"}
	})
	return p
}

// Script sets what handles later sends. A nil answer is withheld.
func (p *Platform) Script(script func(schemas.Part) *schemas.ConnectorAnswer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.script = script
}

// Post makes a part visible, unless its deadline has passed, and returns the honest answer.
func (p *Platform) Post(part schemas.Part) *schemas.ConnectorAnswer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(part.Deadline) {
		return &schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched, Code: "past_deadline"}
	}
	p.byKey[part.Key] = &schemas.ConnectorAnswer{Status: schemas.AttemptSent, MessageID: fmt.Sprint("p", len(p.posts))}
	p.posts = append(p.posts, part)
	return p.byKey[part.Key]
}

// Posts returns what is visible, oldest first.
func (p *Platform) Posts() []schemas.Part {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.posts)
}

// Texts returns the texts that one conversation shows.
func (p *Platform) Texts(to string) (texts []string) {
	for _, post := range p.Posts() {
		if post.To == to {
			texts = append(texts, post.Text)
		}
	}
	return texts
}
