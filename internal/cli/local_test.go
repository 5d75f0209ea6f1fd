package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// secrets holds a value of the right form for each variable that a connector checks. Any other gets a plain one.
var secrets = map[string]string{"TELEGRAM_TOKEN": "1:a", "SLACK_BOT_TOKEN": "xoxb-a", "SLACK_APP_TOKEN": "xapp-a", "WEBHOOK_SECRET": "whsec_" + strings.Repeat("YWJj", 11)}

// TestInit asks the binary what it is built with, so a new connector or type of agent is covered as soon as it is listed.
func TestInit(t *testing.T) {
	s := offline(t, openToAll)
	check := func(platform, agent string) string {
		file := platform + "-" + agent + ".yaml"
		var env []string
		for _, variable := range rowsOf[struct{ Variables []string }](s.ok("init --json --platform", platform, "--agent", agent, "--config", file))[0].Variables {
			env = append(env, variable+"="+cmp.Or(secrets[variable], strings.Repeat("1", 32)))
		}
		checked := s.with(env...).ok("config check", file).says("is valid", "agent helper: "+agent, `\.main: `+platform+", dm (pairing|open)")
		text, err := os.ReadFile(filepath.Join(s.Dir, file))
		rig.Must(t, err)
		want(t, file+" has a sender_rate", strings.Contains(string(text), "sender_rate: "), fmt.Sprint(strings.Contains(checked.stdout, "dm open")))
		return file
	}
	platforms, agents := strings.Fields(s.ok(completeCommand+" init --platform", "").stdout), strings.Fields(s.ok(completeCommand+" init --agent", "").stdout)
	if !slices.Contains(platforms, "telegram") || !slices.Contains(agents, "openai") {
		t.Fatalf("init offers %v and %v", platforms, agents)
	}
	for _, platform := range platforms {
		s.piping("{}").ok("try - --config", check(platform, "openai")).says("OPENAI_API_KEY is not set", `^\d+ event`)
	}
	for _, agent := range slices.DeleteFunc(agents, func(agent string) bool { return agent == "openai" }) {
		check("nats", agent)
	}
	s.exits(1, "init").says("chatweir.yaml exists")
	s.ok("config check --json").says(`^\{"file":"chatweir.yaml","agents":\[\{"agent":"echo"`)
}

func TestConfigCheckNamesTheFault(t *testing.T) {
	s := offline(t, "agents: {echo: {type: echo}}\nchannels:\n  t:\n    main: {connector: telegram, token: '${TOKEN}'}")
	s.exits(1, "config check").says(`chatweir.yaml:4: channels.t.main.token: .*TOKEN is not set`, "export TOKEN=")
	s.with("TOKEN=wrong").exits(1, "config check").says("chatweir.yaml:4: .*@BotFather")
	s.exits(1, "config check other.yaml").says("no such file", "chatweir init")
	s.write("pasted.yaml", "```yaml\n"+openToAll+"\n```\n")
	s.exits(1, "config check pasted.yaml").says("pasted.yaml:1: .*Markdown fence")
	s.exits(1, "serve --config other.yaml").says("no such file")
}

func TestDoctorWithoutAService(t *testing.T) {
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
	}))
	t.Cleanup(platform.Close)
	s := offline(t, fmt.Sprintf(`agents:
  good: {type: openai, model: m, base_url: %q, api_key: right}
  bad: {type: openai, model: m, base_url: %[1]q, api_key: wrong}
default_agent: good
channels: {demo: {main: {}}}`, platform.URL))
	s.exits(1, "doctor").says("^ok +config", "^ok +credentials .*agents.good", "^error +credentials +agents.bad", "^error +service +nothing listens", "→ Start the service")
	s.Configure("agents: []")
	want(t, "the first finding", rowsOf[schemas.Finding](s.exits(1, "doctor --json"))[0].Message, "chatweir.yaml:1: agents: want keys with values")
}

func TestDemoAnswersPipedLinesAndCleansUp(t *testing.T) {
	s := offline(t, openToAll)
	s.piping("\uFEFFone\r\n\ntwo \x1b[2J").ok("demo").says(`http://127\.0\.0\.1:\d+`,
		`(?s)^you › one$.*ingest.*classify.*preflight.*resolve.*authorize.*assemble.*record.*dispatch.*finalize.*^bot › one$.*^bot › two \\x1b\[2J$`)
	want(t, "the reply", rowsOf[outcome](s.piping("hi").ok("demo --json"))[0].Replies[0].Parts, "[hi]")
	left, _ := filepath.Glob(filepath.Join(s.Dir, "chatweir-*"))
	want(t, "what is left", left, "[]")
}

func TestDemoIsTakenOverByAPerson(t *testing.T) {
	s := offline(t, openToAll)
	demo := s.command("demo")
	keyboard, err := demo.StdinPipe()
	rig.Must(t, err)
	output, err := demo.StdoutPipe()
	rig.Must(t, err)
	demo.Stderr = demo.Stdout
	rig.Must(t, demo.Start())
	lines := bufio.NewScanner(output)
	await := func(pattern string) []string {
		t.Helper()
		for lines.Scan() {
			if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
				return match
			}
		}
		t.Fatalf("demo never printed %s", pattern)
		return nil
	}
	page, err := http.Get(await(`^web chat +(\S+)`)[1])
	rig.Must(t, err)
	defer page.Body.Close()
	want(t, "the web chat's page", page.StatusCode, "200")
	s = s.with("NATS_URL=" + cmp.Or(await(`^another terminal +chatweir trace(?: --server (\S+))?`)[1], defaultServer))

	fmt.Fprintln(keyboard, "Human!")
	await("^bot › I'll get a person")
	var waiting []schemas.Session
	wait.Until(t, "the handoff", func() bool {
		waiting = rowsOf[schemas.Session](s.ok("sessions list --state needs_human --json"))
		return len(waiting) == 1
	})
	s.ok("status").says("1 session waits for a person")
	s.ok("sessions reply", waiting[0].SessionKey, "Grace here.")
	await(`^bot › Grace here\.$`)
	rig.Must(t, errors.Join(keyboard.Close(), demo.Wait()))
}

func TestTry(t *testing.T) {
	s := offline(t, `namespace: other
agents: {helper: {type: nats}}
channels:
  demo:
    main: {dm: {policy: open}, hooks: [message_sending], delivery: {max_length: 8, deny_to: [c3]}}
    quiet: {dm: {policy: disabled}}`)
	events := jsonLines(rig.DM("m1", "c1", "first second"), rig.DM("m1", "c1", "again"), rig.DM("m3", "c3", "no")) + `{"id":"m4"}`
	s.write("events.json", events)
	s.exits(2, "try events.json").says("demo.main, demo.quiet")
	s.exits(2, "try events.json --channel demo --account typo").says("demo.main, demo.quiet")
	s.exits(1, "try absent.json --account main").says("no such file")
	s.ok("try events.json --account quiet").says("m1  drop: dm_denied", "→ .*dm")
	text := s.ok("try events.json", onMain...).says("to c1: first\n  to c1: second", "m1  drop: duplicate", "the reply is failed: admission_rejected",
		"m4  drop: invalid\n  .*conversation", "^4 events: 2 dispatch, 1 duplicate, 1 invalid").stdout

	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(events, "\n", "\r\n"))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want(t, "UTF-16 with CRLF", s.piping(string(wide)).ok("try -", onMain...).stdout, text)
	rows := rowsOf[outcome](s.ok("try events.json --json", onMain...))
	want(t, "rows", []string{fmt.Sprint(len(rows)), rows[0].Replies[0].Status, rows[1].Reason}, "[4 sent duplicate]")
	if _, err := os.Stat(filepath.Join(s.Dir, "data")); err == nil {
		t.Error("try made the config's data_dir")
	}
}

func TestTryKeepsAPlatformsFormatAndContactsNothing(t *testing.T) {
	var calls atomic.Int32
	platform := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	t.Cleanup(platform.Close)
	s := offline(t, fmt.Sprintf(`agents: {helper: {type: openai, model: m, base_url: %q}}
channels: {t: {main: {connector: telegram, token: "${TOKEN}", base_url: %[1]q, dm: {policy: open}}}}`, platform.URL))
	s.piping(`{"update_id":1,"message":{"message_id":5,"date":1,"from":{"id":7},"chat":{"id":7,"type":"private"},"text":"**bold**"}}`).
		ok("try -").says("to 7: <b>bold</b>")
	want(t, "calls", calls.Load(), "0")
}
