package examples_test

import (
	"os"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/program"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestExamples(t *testing.T) {
	program.Need(t, "node/connector.js", "node/node_modules")
	program.Need(t, "python/agent.py")
	config, err := os.ReadFile("chatweir.yaml")
	rig.Must(t, err)
	for _, agent := range []string{"node/agent.js", "python/agent.py"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			service := rig.Start(t, string(config))
			terminal := program.Start(t, service.URL, "node/connector.js")
			program.Start(t, service.URL, agent)
			terminal.Type("hello wide world")
			terminal.Await("bot: You said: hello wide world")
			terminal.Type("\x1b[2Jünï 🚀")
			terminal.Await("bot: You said: [2Jünï 🚀")
			program.Start(t, service.URL, "python/remind.py").Wait()
			terminal.Await("bot: Time for tea.")
		})
	}
}
