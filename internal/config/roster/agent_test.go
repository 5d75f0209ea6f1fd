package roster

import (
	"log/slog"
	"testing"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
)

type model struct {
	agents.Func `yaml:"-"`
	Key         string `yaml:"key"`
	closed      int
}

func (m *model) Close() error { m.closed++; return nil }

// modelFactory opens rosters, and remembers the newest model that was opened with each key.
type modelFactory map[string]*model

func (opened modelFactory) roster(t *testing.T, agentsYAML string, before *Roster) (*Roster, error) {
	t.Helper()
	cfg, err := config.Parse("c.yaml", []byte("channels: {chat: {main: {}}}\ndefault_agent: same\nagents: "+agentsYAML))
	if err != nil {
		t.Fatal(err)
	}
	return New(cfg, Registry{
		Log:        slog.New(slog.DiscardHandler),
		Connectors: map[string]channel.Connector{"nats": channel.NewConnector("nats", new(socket))},
		Agents: map[string]agents.Type{"nats": {Open: func(c agents.Config) (agents.Agent, error) {
			m := new(model)
			err := c.Options.Decode(m)
			opened[m.Key] = m
			return m, err
		}}},
	}, before)
}

func (opened modelFactory) wantClosed(t *testing.T, want map[string]int) {
	t.Helper()
	for key, times := range want {
		if opened[key].closed != times {
			t.Errorf("the agent with the key %s was closed %d times, want %d", key, opened[key].closed, times)
		}
	}
}

func TestAReloadClosesTheAgentsThatItReplacesAfterTheirRuns(t *testing.T) {
	opened := modelFactory{}
	old, err := opened.roster(t, "{same: {key: a}, rotated: {key: b}, removed: {key: c}, busy: {key: d}}", nil)
	if err != nil {
		t.Fatal(err)
	}
	endRun := old.Agent("busy").Use()
	next, err := opened.roster(t, "{same: {key: a, timeout: 5s}, rotated: {key: e}, busy: {key: f}}", old)
	if err != nil {
		t.Fatal(err)
	}
	old.Close(next)
	opened.wantClosed(t, map[string]int{"a": 0, "b": 1, "c": 1, "d": 0, "e": 0})
	if next.Agent("same").Runner != old.Agent("same").Runner {
		t.Error("an agent whose own options are the same was opened again")
	}
	endRun()
	next.Close(nil)
	opened.wantClosed(t, map[string]int{"a": 1, "b": 1, "d": 1, "e": 1, "f": 1})
}

func TestARefusedReloadClosesOnlyWhatItOpened(t *testing.T) {
	opened := modelFactory{}
	old, err := opened.roster(t, "{same: {key: a}}", nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := opened.roster(t, "{added: {key: b}, same: {key: a}, wrong: {kye: c}}", old); err == nil {
		t.Fatal("an unknown key was accepted")
	}
	opened.wantClosed(t, map[string]int{"a": 0, "b": 1})
}
