package roster

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

// Agent is an agent with its settings.
type Agent struct {
	config.Agent
	Name   string
	Runner agents.Agent
	// Exchanges is how many earlier exchanges a run is given.
	Exchanges int
	// OnPreDispatchFailure is that of a dispatcher, or nil.
	OnPreDispatchFailure func(ctx context.Context, outcome schemas.Trace)

	// runs is shared by all the rosters that share Runner.
	runs *runs
}

// Use keeps the agent open until done is called. A run calls it, so that a
// reload which replaces the agent lets that run end first.
func (a *Agent) Use() (done func()) {
	a.runs.begin()
	return a.runs.end
}

// runs counts the calls that are using one agent.
type runs struct {
	mu    sync.Mutex
	count int
	// atLast is set while something waits for count to reach zero.
	atLast func()
}

func (r *runs) begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
}

func (r *runs) end() {
	r.mu.Lock()
	r.count--
	atLast := r.atLast
	r.mu.Unlock()
	if atLast != nil {
		r.whenIdle(nil)
	}
}

// whenIdle calls fn, or the function that waits already, once: now if no call is under way, else when the last one ends.
func (r *runs) whenIdle(fn func()) {
	r.mu.Lock()
	if fn != nil {
		r.atLast = fn
	}
	var due func()
	if r.count == 0 {
		due, r.atLast = r.atLast, nil
	}
	r.mu.Unlock()
	if due != nil {
		due()
	}
}

// DispatcherName is the name under which [Roster.Agent] finds a dispatcher. No configured agent can have it.
func DispatcherName(name string) string { return "dispatcher:" + name }

// Agent returns an agent by name, or nil.
func (r *Roster) Agent(name string) *Agent {
	if r == nil {
		return nil
	}
	return r.agents[name]
}

func (r *Roster) openAgent(name string, settings *config.Agent, before *Roster) error {
	kind, ok := r.Agents[settings.Type]
	if !ok {
		return missing("type", settings.Type, r.Agents)
	}
	agent := &Agent{Agent: *settings, Name: name, Exchanges: *cmp.Or(settings.Transcript, &kind.Transcript), runs: new(runs)}
	if old := before.Agent(name); old != nil && old.Type == agent.Type && config.SameOptions(old.Options, agent.Options) {
		agent.Runner, agent.runs = old.Runner, old.runs
		r.agents[name] = agent
		return nil
	}
	err := guard.Call(func() (err error) {
		agent.Runner, err = kind.Open(agents.Config{Name: name, Options: settings.Options, Files: r.Files, Log: r.Log.With("agent", name)})
		return err
	})
	if err == nil {
		r.agents[name] = agent
	}
	return err
}

// closeAgents closes each configured agent that other (which may be nil) doesn't share, once its runs have ended.
func (r *Roster) closeAgents(other *Roster) {
	for name := range r.Config.Agents {
		agent, successor := r.Agent(name), other.Agent(name)
		if agent == nil || (successor != nil && successor.runs == agent.runs) {
			continue
		}
		closer, ok := agent.Runner.(io.Closer)
		if !ok {
			continue
		}
		agent.runs.whenIdle(func() {
			if err := guard.Call(closer.Close); err != nil {
				r.Log.Warn("an agent did not close", "agent", name, "error", err)
			}
		})
	}
}
