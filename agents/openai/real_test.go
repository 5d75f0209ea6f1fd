//go:build real

package openai_test

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// modelServer is llama.cpp or whisper.cpp, on one thread.
type modelServer struct {
	address string
	start   func()
	kill    func()
}

// startModelServer serves the model that a variable of the environment names.
func startModelServer(t *testing.T, program, variable string, args ...string) *modelServer {
	t.Helper()
	path, s := servertest.Program(t, program), &modelServer{address: rig.FreeAddr()}
	host, port, _ := net.SplitHostPort(s.address)
	args = append(args, "--model", os.Getenv(variable), "--host", host, "--port", port, "--threads", "1")
	s.start = func() { s.kill = servertest.Start(t, t.TempDir(), s.address, path, args...) }
	s.start()
	wait.Until(t, "the model to load", func() bool {
		answer, err := http.Get("http://" + s.address + "/health")
		if err != nil {
			return false
		}
		answer.Body.Close()
		return answer.StatusCode == http.StatusOK
	})
	return s
}

func startLlama(t *testing.T) *modelServer {
	return startModelServer(t, "llama-server", "CHATWEIR_CHAT_MODEL", "--ctx-size", "256", "--parallel", "1", "--no-warmup", "--fit", "off")
}

func (s *modelServer) options() string {
	return fmt.Sprintf(`base_url: "http://%s/v1", model: small, temperature: 0, system_prompt: Be brief.`, s.address)
}

const capital = "What is the capital of France?"

func TestRealLlama(t *testing.T) {
	llama, store := startLlama(t), new(filetest.Store)
	long := longChat(6)
	long.BodyForAgent = capital
	for name, tc := range map[string]struct {
		maxTokens     int
		request       *schemas.Context
		class, remark string
	}{
		"an answer":       {40, &schemas.Context{BodyForAgent: capital}, "answered", ""},
		"the token limit": {3, &schemas.Context{BodyForAgent: capital}, "cut off", ""},
		"a long chat":     {40, long, "answered", "oldest exchanges"},
		"a long message":  {40, &schemas.Context{BodyForAgent: strings.Repeat("word ", 500)}, "failed", ""},
		"a photo":         {8, &schemas.Context{BodyForAgent: capital, Media: put(t, store, "a.png", "image/png", "pixels")}, "", "notes in their place"},
		"a PDF":           {8, &schemas.Context{BodyForAgent: capital, Media: put(t, store, "a.pdf", "application/pdf", "%PDF")}, "", "notes in their place"},
	} {
		t.Run(name, func(t *testing.T) {
			agent, err := open(t, store, fmt.Sprintf("{%s, max_tokens: %d}", llama.options(), tc.maxTokens))
			if err != nil {
				t.Fatal(err)
			}
			got := run(t, agent, tc.request)
			t.Logf("%s: %q, %v, %+v", got.class(), got.text, got.err, got.Usage)
			switch {
			case tc.class != "" && got.class() != tc.class, tc.class == "" && got.err != nil:
				t.Errorf("the run is %s, want %q", got.class(), tc.class)
			case !strings.Contains(strings.Join(got.Remarks, " "), tc.remark):
				t.Errorf("the remarks are %q", got.Remarks)
			case got.err == nil && (got.text == "" || got.Usage.InputTokens == 0 || got.Usage.OutputTokens == 0):
				t.Error("the text or the usage is missing")
			}
		})
	}
}

func TestRealLlamaRestartsInMidAnswer(t *testing.T) {
	llama := startLlama(t)
	proxy := servertest.NewProxy(t, llama.address)
	options := strings.Replace(llama.options(), llama.address, proxy.Address, 1) + ", max_tokens: 40"
	node, platform := startNode(t, options)

	// The answer's first words get through, and its end never does.
	inMidAnswer := proxy.StallAfter(`"content":" of`)
	node.Publish("demo.main", rig.DM("m1", "ada", capital), rig.DM("m2", "ada", "And what is the capital of Italy?"))
	<-inMidAnswer
	llama.kill()
	proxy.Cut()
	wait.Until(t, "the agent to be away", func() bool { return strings.Contains(node.Log(), "away") })
	llama.start()

	wait.Until(t, "both answers", func() bool { return len(platform.Posts()) == 2 })
	got := platform.Texts("ada")
	if !strings.Contains(got[0], "Paris") || strings.Count(got[0], "The capital") != 1 || !strings.Contains(got[1], "Rome") {
		t.Errorf("the chat has %q", got)
	}
}

func TestRealWhisper(t *testing.T) {
	// The note is a few seconds long, so Whisper needs only a part of its window.
	whisper := startModelServer(t, "whisper-server", "CHATWEIR_SPEECH_MODEL", "--inference-path", "/v1/audio/transcriptions", "--audio-ctx", "384")
	file := filepath.Join(t.TempDir(), "note.wav")
	if said, err := exec.Command(servertest.Program(t, "espeak-ng"), "-s", "130", "-w", file, "Hello, what is the weather like today?").CombinedOutput(); err != nil {
		t.Fatalf("espeak-ng: %v\n%s", err, said)
	}
	recording, err := os.ReadFile(file)
	rig.Must(t, err)
	model := startModel(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, says(readCompletion(t, r).body)) })
	node, platform := startNode(t, fmt.Sprintf(`base_url: %q, model: m, transcribe: {base_url: "http://%s/v1"}`, model, whisper.address))

	note := rig.DM("m1", "ada", "")
	note.Media = []schemas.Media{{Data: base64.StdEncoding.EncodeToString(recording)}}
	node.Publish("demo.main", note)
	wait.UntilWithin(t, 5*servertest.Patience, "the answer to the note", func() bool { return len(platform.Posts()) == 1 })
	whisper.kill() // From here on, only the conversation has the words.
	node.Publish("demo.main", rig.DM("m2", "ada", "again?"))
	wait.Until(t, "the second answer", func() bool { return len(platform.Posts()) == 2 })
	for i, prompt := range platform.Texts("ada") {
		if firstMessage, _, _ := strings.Cut(prompt, `"assistant"`); !strings.Contains(firstMessage, "weather") {
			t.Errorf("prompt %d is %s", i+1, prompt)
		}
	}
}

func TestRealToolServer(t *testing.T) {
	program, address := servertest.Program(t, "mcp-server-everything"), rig.FreeAddr()
	_, port, _ := net.SplitHostPort(address)
	t.Setenv("PORT", port)
	servertest.Start(t, t.TempDir(), address, program, "streamableHttp")
	for name, server := range map[string]string{"command": fmt.Sprintf("command: [%q, stdio]", program), "url": fmt.Sprintf(`url: "http://%s/mcp"`, address)} {
		t.Run(name, func(t *testing.T) {
			d := new(disk)
			agent := serve(t, fmt.Sprintf("tools: {everything: {%s, allow: [echo, get-sum, get-tiny-image], approve: [get-sum]}}", server),
				toolUser(t, callsTools(`echo {"message":"hi"}`, `get-tiny-image {}`, `echo {}`, `get-env {}`, `get-sum {"a":2,"b":40}`)))
			asked := d.run(t.Context(), agent, hello)
			if asked.steps() != "echo ok, get-tiny-image ok, echo error, error, get-sum asked" {
				t.Fatalf("got %q and %v, with the steps %q", asked.text, asked.err, asked.steps())
			}
			got := d.run(t.Context(), agent, click("r2", asked.payloads[0].Buttons[0]))
			if !strings.HasPrefix(got.text, "Echo: hi") || !strings.Contains(got.text, "42") {
				t.Errorf("got %q and %v", got.text, got.err)
			}
		})
	}
}
