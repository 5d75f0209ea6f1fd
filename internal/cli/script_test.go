package cli

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/micro"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// TestScripts runs each file of testdata/script, in which `exec chatweir` starts the real binary. Beside testscript's own commands there are:
//
//	serve                      starts a service on the script's chatweir.yaml, and a platform that refuses the destinations named blocked*
//	chatweir ARGS…             runs one of the natsCommands in the test's own process
//	await PATTERN ARGS…        runs chatweir ARGS… until its output matches
//	keep NAME PATTERN          sets $NAME to the pattern's first group in the last stdout
//	request SUBJECT JSON       makes a NATS request, and prints its answer or fails with its error
//	fill FILE BYTES            writes a file of that size
//	shown TO                   prints what the platform shows in a destination, a part a line
func TestScripts(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("testdata/script/*.txtar") // the pattern is valid
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			world := &scriptWorld{t: t}
			testscript.Run(t, testscript.Params{
				Files: []string{file}, Setup: world.setUp, RequireExplicitExec: true,
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"serve": world.serve, "chatweir": world.chatweir, "await": world.await, "keep": keep, "request": world.request, "shown": world.shown, "fill": fill,
				},
			})
		})
	}
}

// scriptWorld is the service and the platform of one script.
type scriptWorld struct {
	t        *testing.T
	node     *rig.Node
	platform *rig.Platform
}

func (w *scriptWorld) setUp(env *testscript.Env) error {
	bin := w.t.TempDir()
	env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
	env.Setenv("TZ", "UTC")
	env.Setenv("NATS_URL", "nats://"+rig.FreeAddr()) // where nothing listens until serve
	return os.Symlink(rig.Binary(w.t), filepath.Join(bin, "chatweir"))
}

func (w *scriptWorld) serve(ts *testscript.TestScript, _ bool, _ []string) {
	w.node = rig.Start(w.t, ts.ReadFile("chatweir.yaml"))
	w.platform = w.node.Platform()
	w.platform.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		if code, blocked := strings.CutPrefix(part.To, "blocked"); blocked {
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: code}
		}
		return w.platform.Post(part)
	})
	ts.Setenv("NATS_URL", w.node.URL)
	ts.Setenv("SERVICE", w.node.Dir)
	ts.Setenv("HTTP", w.node.HTTP)
}

// scriptTB lets a helper that takes a test fail a script.
type scriptTB struct {
	testing.TB
	script *testscript.TestScript
}

func (s scriptTB) Fatalf(format string, args ...any) { s.script.Fatalf(format, args...) }

func (w *scriptWorld) run(ts *testscript.TestScript, args []string, stdout, stderr io.Writer) (exitCode int) {
	return runHere(w.t.Context(), screen.New(strings.NewReader(""), stdout, stderr), ts.Getenv("NATS_URL"), args)
}

func (w *scriptWorld) chatweir(ts *testscript.TestScript, wantFailure bool, args []string) {
	if code := w.run(ts, args, ts.Stdout(), ts.Stderr()); (code != 0) != wantFailure {
		ts.Fatalf("the exit code is %d", code)
	}
}

func (w *scriptWorld) await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	var stdout strings.Builder
	wait.Until(scriptTB{w.t, ts}, args[0], func() bool {
		stdout.Reset()
		w.run(ts, args[1:], &stdout, io.Discard) // it may fail, since what it looks for may not be there yet
		return pattern.MatchString(stdout.String())
	})
	_, _ = io.WriteString(ts.Stdout(), stdout.String()) // it is a buffer
}

func fill(ts *testscript.TestScript, _ bool, args []string) {
	bytes, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), make([]byte, bytes), 0o600))
}

func keep(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("stdout has no %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func (w *scriptWorld) request(ts *testscript.TestScript, wantRefusal bool, args []string) {
	answer, err := w.node.Conn.Request("chatweir."+args[0], []byte(args[1]), rig.Patience)
	ts.Check(err)
	_, _ = ts.Stdout().Write(answer.Data) // both are buffers
	_, _ = ts.Stderr().Write([]byte(answer.Header.Get(micro.ErrorHeader)))
	if code := answer.Header.Get(micro.ErrorCodeHeader); (code == "400") != wantRefusal || code == "500" {
		ts.Fatalf("the error code is %q: %s", code, answer.Header.Get(micro.ErrorHeader))
	}
}

func (w *scriptWorld) shown(ts *testscript.TestScript, _ bool, args []string) {
	_, _ = ts.Stdout().Write([]byte(strings.Join(w.platform.Texts(args[0]), "\n") + "\n")) // it is a buffer
}
