package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

const openToAll = "agents: {echo: {type: echo}}\nchannels: {demo: {main: {dm: {policy: open}}}}"

var onMain = []string{"--channel", "demo", "--account", "main"}

// shell runs commands as a user would, in a node's folder and aimed at its NATS.
type shell struct {
	*rig.Node
	stdin string
	env   []string
	// onlyProcesses starts the binary even for the [natsCommands].
	onlyProcesses bool
}

// natsCommands need nothing but a service's NATS: no file, no variable and no built-in connector.
// So they can run in the test's own process, which costs a fraction of starting the binary.
var natsCommands = []string{"actions", "connector", "events", "inbound", "log", "outbox", "pairing", "reload", "send", "sessions", "status", "trace"}

// runHere runs one of the [natsCommands] in this process, and returns its exit code. A --server among args overrides server.
func runHere(ctx context.Context, on *screen.Screen, server string, args []string) int {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	return (&app{Screen: on}).execute(ctx, slices.Insert(slices.Clone(args), 1, "--server="+server))
}

// offline returns a shell with a config and no service.
func offline(t *testing.T, yaml string) shell {
	t.Parallel()
	return shell{Node: rig.New(t, yaml)}
}

func online(t *testing.T, yaml string) (shell, *rig.Platform) {
	s := offline(t, yaml)
	s.Start()
	return s, s.Platform()
}

func (s shell) piping(stdin string) shell { s.stdin = stdin; return s }

func (s shell) with(env ...string) shell { s.env = env; return s }

func (s shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.T.Context(), rig.Patience)
	s.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, rig.Binary(s.T), args...)
	cmd.Dir, cmd.Env = s.Dir, append(rig.BareEnv("NATS_URL="+s.URL, "TMPDIR="+s.Dir, "TZ=UTC"), s.env...)
	return cmd
}

// run runs a command, and returns its exit code.
func (s shell) run(args []string, stdout, stderr io.Writer) int {
	s.T.Helper()
	if len(args) > 0 && slices.Contains(natsCommands, args[0]) && s.env == nil && !s.onlyProcesses {
		return runHere(s.T.Context(), screen.New(strings.NewReader(s.stdin), stdout, stderr), s.URL, args)
	}
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.stdin), stdout, stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.T.Fatal(err)
	}
	return cmd.ProcessState.ExitCode()
}

type result struct {
	t              testing.TB
	stdout, stderr string
}

// exits runs a command, given as words and then further arguments, and requires an exit code.
func (s shell) exits(code int, words string, more ...string) result {
	s.T.Helper()
	var stdout, stderr strings.Builder
	if got := s.run(append(strings.Fields(words), more...), &stdout, &stderr); got != code {
		s.T.Fatalf("chatweir %s %v: exit code %d, want %d\n%s%s", words, more, got, code, &stdout, &stderr)
	}
	if strings.ContainsAny(stdout.String()+stderr.String(), "\x1b\a\r\u009b") {
		s.T.Errorf("chatweir %s printed a control character: %q", words, stdout.String()+stderr.String())
	}
	return result{s.T, stdout.String(), stderr.String()}
}

func (s shell) ok(words string, more ...string) result {
	s.T.Helper()
	return s.exits(0, words, more...)
}

// says requires that stdout, followed by stderr, matches each pattern.
func (r result) says(patterns ...string) result {
	r.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(r.stdout + r.stderr) {
			r.t.Errorf("no %q in:\n%s%s", pattern, r.stdout, r.stderr)
		}
	}
	return r
}

func rowsOf[Row any](r result) (rows []Row) {
	r.t.Helper()
	for line := range strings.Lines(r.stdout) {
		var row Row
		rig.Must(r.t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

func (s shell) write(name, text string) {
	rig.Must(s.T, os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600))
}

// await waits until exactly n deliveries match the filters, and returns them.
func (s shell) await(n int, filters string) (rows []schemas.Delivery) {
	s.T.Helper()
	wait.Until(s.T, fmt.Sprint(n, " deliveries with ", filters), func() bool {
		rows = rowsOf[schemas.Delivery](s.ok("outbox list --json " + filters))
		return len(rows) == n
	})
	return rows
}

// awaitOutput runs a command until its stdout matches a pattern.
func (s shell) awaitOutput(words, pattern string) (r result) {
	s.T.Helper()
	wait.Until(s.T, pattern, func() bool {
		r = s.ok(words)
		return regexp.MustCompile("(?m)" + pattern).MatchString(r.stdout)
	})
	return r
}

func want[T any](t testing.TB, what string, got T, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s = %v, want %s", what, got, want)
	}
}

func jsonLines(events ...schemas.Event) string {
	var lines strings.Builder
	for _, event := range events {
		data, _ := json.Marshal(event)
		lines.WriteString(string(data) + "\n")
	}
	return lines.String()
}

func TestWrongUsageExitsWith2(t *testing.T) {
	s := offline(t, openToAll)
	for words, message := range map[string]string{
		"outbx":                             `did you mean "outbox"`,
		"outbox":                            "chatweir outbox --help",
		"outbox list --no-such-flag":        "chatweir outbox list --help",
		"outbox list --status gone":         `"gone" is not one of queued`,
		"outbox list --since 31.01.2026":    "neither a duration",
		"outbox list --since 1h --until 2h": "--until is before --since",
		"outbox list --channel a/b":         "is no name",
		"outbox list --limit -1":            "--limit",
		"outbox cancel --to= --yes":         "--to",
		"outbox deny --to --dry-run":        "--to has no value",
		"outbox replay x --dryrun":          `did you mean "--dry-run"`,
		"outbox resolve x --as queued":      "not one of sent, failed",
		"outbox replay --rate -1 --yes":     "--rate",
		"outbox replay --status failed":     "add --yes",
		"outbox cancel":                     "add --yes",
		"outbox approve":                    "add --yes",
		"inbound retry":                     "add --yes",
		"inbound discard --reason invalid":  "add --yes",
		"sessions reset --channel demo":     "add --yes",
		"sessions pause":                    "add --yes",
		"outbox jobs --wait":                "needs a job",
		"pairing revoke":                    "--sender",
		"send hi --channel a --account b":   "--to or --session-key",
		"serve --namespace other":           "reach a running service",
		"config check --creds file":         "reach a running service",
		"status --server nats://u:se%cret@": "percent-encoded",
	} {
		if r := s.exits(2, words).says(regexp.QuoteMeta(message)); r.stdout != "" || strings.Contains(r.stderr, "cret") {
			t.Errorf("%s printed %q and %q", words, r.stdout, r.stderr)
		}
	}
	s.exits(2, "outbox cancel --yes", "").says("is empty")
	s.exits(2, "outbox cancel --yes --to", "").says("--to.* is empty")
}

func TestVersionAndHelp(t *testing.T) {
	s := offline(t, openToAll)
	s.ok("--version").says(`^chatweir \S+ \(go`)
	s.ok("version --json").says(`^\{"version":".+"store_format":\d+\}$`)
	s.ok("").says("Start with `chatweir demo`")
	s.ok("help outbox replay").says("--include-unknown", "--server")
	want(t, "serve offers --server", strings.Contains(s.ok("serve --help").stdout, "--server"), "false")
}

func TestAParserHasOnlyTheCommandThatIsNamed(t *testing.T) {
	commandsOf := func(first string) (names []string) {
		for _, command := range newParser(new(commands), Builtins{}, first).Model.Children {
			names = append(names, command.Name)
		}
		return names
	}
	all := commandsOf("")
	for _, name := range all {
		want(t, "the commands for "+name, commandsOf(name), "["+name+"]")
	}
	want(t, "the commands for a flag", commandsOf("--json"), fmt.Sprint(all))
}

func TestEveryCommandAndFlagIsExplained(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	rig.Must(t, err)
	for _, command := range newParser(new(commands), Builtins{}, "").Model.Leaves(true) {
		if path := strings.Join(commandPath(command)[1:], " "); !strings.Contains(string(page), "`"+path) {
			t.Errorf("docs/cli.md lacks `%s`", path)
		}
		values := append([]*kong.Value{}, command.Positional...)
		for _, flag := range command.Flags {
			values = append(values, flag.Value)
		}
		for _, value := range values {
			if value.Help == "" {
				t.Errorf("%s: %s has no help", command.Path(), value.Name)
			}
		}
	}
}

func TestAnEmptyServerIsTheDefault(t *testing.T) {
	t.Setenv("NATS_URL", "")
	var cli commands
	_, err := newParser(&cli, Builtins{}, "").Parse([]string{"status"})
	rig.Must(t, err)
	want(t, "the server", cli.Target.where(), "127.0.0.1:4222")
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, at := range map[string]string{
		"90s": "01-31 10:58", "2H ago": "01-31 09:00", "-2h": "01-31 09:00", "7d": "01-24 11:00", "1d12h": "01-29 23:00",
		"2026-01-30": "01-29 23:00", "2026-01-30 14:00": "01-30 13:00", " 2026-01-30 14:00:05": "01-30 13:00", "2026-01-30t14:00:00z": "01-30 14:00",
		"9:05": "01-31 08:05", "14:05:30": "01-31 13:05",
		"5": "", "": "", "d": "", "01/02/2026": "", "99999999d": "",
	} {
		if got, err := parseTime(text, now, -1); (err != nil) != (at == "") || (err == nil && got.Format("01-02 15:04") != at) {
			t.Errorf("parseTime(%q) = %v, %v; want %q", text, got, err, at)
		}
	}
}

func TestCompletion(t *testing.T) {
	root := newParser(new(commands), Builtins{}, "").Model.Node
	for line, choices := range map[string]string{
		"out": "[outbox]", "outbox re": "[replay resolve resume]", "outbox replay --inc": "[--include-expired --include-unknown]",
		"--server status outbox sh": "[show]", "outbox list --status f": "[failed]", "outbox list --status=f": "[--status=failed]",
		"outbox list --status = f": "[failed]", "outbox jobs --w": "[--wait]", "log r": "[raw resolve record]",
		"serve --se": "[]", "serve -c ": "[]", "try ": "[]",
	} {
		want(t, line, complete(root, strings.Split(line, " ")), choices)
	}

	s := offline(t, openToAll)
	s.ok("completion zsh").says("compdef _chatweir")
	s.ok("completion fish").says("complete -c chatweir")
	script := s.ok("completion bash").stdout + `COMP_WORDS=("$0" pairing ""); COMP_CWORD=2; _chatweir; echo "${COMPREPLY[*]}"`
	out, err := exec.Command("bash", "-c", script, rig.Binary(t)).CombinedOutput()
	rig.Must(t, err)
	want(t, "bash's choices", string(out), "list approve revoke\n")
}
