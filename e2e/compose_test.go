package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// composed is a service of docker-compose.yml.
type composed struct {
	Command     []string
	Environment map[string]string
	Volumes     []string
	Ports       []string
	Healthcheck struct{ Test []string }
}

// composition runs those services as plain processes. Each address in a container
// becomes a free one on loopback, and each volume a folder; all else is as the file says.
type composition struct {
	t        *testing.T
	services map[string]composed
	addrs    map[string]string
	dir      string
}

// composeSecret starts with a digit, which NATS would misread if it came unquoted.
func composeSecret(variable string) string {
	return "0k" + strings.ReplaceAll(variable, "_", "") + "0123456789"
}

func readComposition(t *testing.T) *composition {
	file, err := os.ReadFile("../docker-compose.yml")
	rig.Must(t, err)
	example, err := os.ReadFile("../deploy/compose/env.example")
	rig.Must(t, err)
	text := regexp.MustCompile(`\$\{\w+:\?[^}]*\}`).ReplaceAllStringFunc(string(file), func(reference string) string {
		variable, _, _ := strings.Cut(reference[2:], ":")
		if !bytes.Contains(example, []byte("\n"+variable+"=\n")) {
			t.Errorf("env.example lacks %s", variable)
		}
		return composeSecret(variable)
	})
	// By way of JSON, so that the anchors are merged before the types are.
	data, err := yaml.YAMLToJSON([]byte(text))
	rig.Must(t, err)
	var parsed struct{ Services map[string]composed }
	rig.Must(t, json.Unmarshal(data, &parsed))
	return &composition{t: t, services: parsed.Services, addrs: map[string]string{}, dir: t.TempDir()}
}

var containerAddr = regexp.MustCompile(`(0\.0\.0\.0|127\.0\.0\.1|nats-\d):\d{4}`)

// local turns a value in a service's container into one for this machine.
func (c *composition) local(service, value string) string {
	for _, volume := range c.services[service].Volumes {
		parts := strings.Split(volume, ":")
		source := filepath.Join(c.dir, parts[0])
		if strings.HasPrefix(parts[0], "./") {
			source = filepath.Join("..", parts[0])
		}
		value = strings.ReplaceAll(value, parts[1], source)
	}
	return containerAddr.ReplaceAllStringFunc(value, func(addr string) string {
		if host, port, _ := strings.Cut(addr, ":"); c.services[host].Command == nil {
			addr = service + ":" + port
		}
		if c.addrs[addr] == "" {
			c.addrs[addr] = rig.FreeAddr()
		}
		return c.addrs[addr]
	})
}

func (c *composition) command(service, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), binary)
	cmd.Env = rig.BareEnv()
	for _, arg := range args {
		cmd.Args = append(cmd.Args, c.local(service, arg))
	}
	for key, value := range c.services[service].Environment {
		cmd.Env = append(cmd.Env, key+"="+c.local(service, value))
	}
	return cmd
}

func (c *composition) up(service, binary string) (kill func()) {
	cmd, log := c.command(service, binary, c.services[service].Command...), new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr = log, log
	rig.Must(c.t, cmd.Start())
	c.t.Cleanup(func() {
		if _ = cmd.Wait(); c.t.Failed() { // the test's context has killed it
			c.t.Logf("the log of %s ends:\n%s", service, log.Bytes()[max(0, log.Len()-3000):])
		}
	})
	return func() { rig.Must(c.t, cmd.Process.Kill()) }
}

func (c *composition) healthy(service string) bool {
	check := c.services[service].Healthcheck.Test
	if check[1] != "wget" {
		return c.command(service, rig.Binary(c.t), check[2:]...).Run() == nil
	}
	response, err := http.Get(c.local(service, check[len(check)-1]))
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (c *composition) login(user string) (*nats.Conn, jetstream.JetStream) {
	conn, err := nats.Connect(c.local("", "nats-2:4222,nats-3:4222"), nats.UserInfo(user, composeSecret(strings.ToUpper(user)+"_PASSWORD")),
		nats.CustomInboxPrefix("_INBOX_"+user), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	rig.Must(c.t, err)
	c.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	rig.Must(c.t, err)
	return conn, js
}

func TestComposeFilesAsPlainProcesses(t *testing.T) {
	if t.Parallel(); testing.Short() {
		t.Skip("it builds nats-server")
	}
	c := readComposition(t)
	natsServer := filepath.Join(c.dir, "nats-server")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", natsServer, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	// The nodes come first and together, which is the worst order that compose can give.
	killNode := c.up("chatweir-1", rig.Binary(t))
	c.up("chatweir-2", rig.Binary(t))
	killServer := c.up("nats-1", natsServer)
	c.up("nats-2", natsServer)
	c.up("nats-3", natsServer)
	for name, service := range c.services {
		wait.Until(t, name+" to be healthy", func() bool { return c.healthy(name) })
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
	}

	findings, _ := c.command("chatweir-2", rig.Binary(t), "doctor", "--json").Output() // a handover may be a finding too
	if n := strings.Count(string(findings), `"check":"sync","level":"ok"`); n != 3 {
		t.Errorf("doctor verifies %d servers, want 3:\n%s", n, findings)
	}

	connector, js := c.login("connector")
	agent, _ := c.login("agent")
	c.login("operator")
	for _, action := range []string{"pub chatweir.ops.status", "pub chatweir.raw.demo.other", "sub chatweir.log.>", "pub $JS.API.STREAM.NAMES"} {
		if !refused(t, connector, action) || !refused(t, agent, action) {
			t.Errorf("%s is allowed", action)
		}
	}
	sends, nothing := make(chan *nats.Msg, 8), func(*nats.Msg) {}
	answerAs(t, agent, "chatweir.ping.helper", nothing, `{"status":"ok"}`)
	answerAs(t, agent, "chatweir.agent.helper", nothing, `{"delta":"hello"}`, `{}`)
	answerAs(t, connector, "chatweir.out.demo.main.ping", nothing, `{"status":"ok"}`)
	answerAs(t, connector, "chatweir.out.demo.main.send", func(send *nats.Msg) { sends <- send }, `{"status":"sent"}`)
	exchange := func(n int) {
		t.Helper()
		event, _ := json.Marshal(rig.DM(fmt.Sprint("m", n), "ada", "hi"))
		wait.Until(t, "the event to be accepted", func() bool {
			_, err := js.Publish(t.Context(), "chatweir.raw.demo.main", event)
			return err == nil
		})
		wait.Until(t, "its reply to be sent", func() bool {
			rows, _ := c.command("chatweir-2", rig.Binary(t), "outbox", "list", "--json", "--status", string(schemas.Sent)).Output()
			return bytes.Count(rows, []byte("\n")) == n
		})
		if len(sends) != n {
			t.Errorf("%d sends, want %d", len(sends), n)
		}
	}
	exchange(1)
	killNode() // as when a machine with one of each dies
	killServer()
	exchange(2)
}
