package rig

import (
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// ScriptedAgent is an agent over NATS that keeps its requests. It answers the text "ask" with
// a question, whose buttons have the ids yes and no, "back" with the files that
// it was given, and anything else with "re:" and the text's first 40 bytes.
type ScriptedAgent struct {
	node *Node

	mu       sync.Mutex
	requests []schemas.Context
	taken    int
}

// ScriptedAgent serves the agent with this name.
func (n *Node) ScriptedAgent(name string) *ScriptedAgent {
	n.T.Helper()
	a := &ScriptedAgent{node: n}
	serve(n, "chatweir.agent."+name, func(_ string, request schemas.Context) *schemas.AgentAnswer {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.requests = append(a.requests, request)
		text := request.BodyForAgent
		answer := &schemas.AgentAnswer{Text: new("re:" + text[:min(len(text), 40)])}
		switch {
		case strings.HasSuffix(text, "ask"):
			answer.Buttons = []schemas.Button{{ID: "yes", Label: "Yes"}, {ID: "no", Label: "No"}}
		case strings.HasSuffix(text, "back"):
			for _, file := range request.Media {
				answer.Media = append(answer.Media, schemas.Media{ID: file.ID})
			}
		}
		return answer
	})
	serve(n, "chatweir.ping."+name, func(string, struct{}) *pong { return &pong{"ok"} })
	return a
}

// Next waits for the request after the one that it returned last.
func (a *ScriptedAgent) Next() (request schemas.Context) {
	a.node.T.Helper()
	wait.Until(a.node.T, "the agent's next request", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.taken == len(a.requests) {
			return false
		}
		request = a.requests[a.taken]
		a.taken++
		return true
	})
	return request
}

// Download returns the content of each file as an agent gets it, or its error.
func (a *ScriptedAgent) Download(files []schemas.Media) (contents []string) {
	t := a.node.T
	t.Helper()
	for _, file := range files {
		if file.DownloadURL == "" {
			contents = append(contents, "error:"+file.Error)
			continue
		}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, file.DownloadURL, nil)
		Must(t, err)
		answer, err := http.DefaultClient.Do(req)
		Must(t, err)
		content, err := io.ReadAll(answer.Body)
		answer.Body.Close()
		Must(t, err)
		contents = append(contents, string(content))
	}
	return contents
}
