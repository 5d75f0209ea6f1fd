package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func (s shell) awaitLog(text string) {
	s.T.Helper()
	wait.Until(s.T, text, func() bool { return strings.Contains(s.Log(), text) })
}

func TestServeReloadsAndDrains(t *testing.T) {
	s, _ := online(t, openToAll)
	s.Configure(strings.Replace(openToAll, "main:", "second: {}, main:", 1))
	s.Signal(syscall.SIGHUP)
	s.awaitLog("the config was reloaded")
	s.awaitOutput("status", `^0 .* none$`).says(`^echo +ok +0 +0$`, `^demo.second +ok`)
	s.ok("reload").says("has reloaded")
	s.ok("doctor --json").says(`"level":"ok"`)
	s.exits(1, "status --namespace other").says("no chatweir answers at .* other", "--namespace")
	s.exits(1, "events --namespace other").says("no chatweir answers")
	s.exits(1, "serve").says("^chatweir: .*data")
	s.Configure(openToAll + "\nsurprise: 1")
	s.exits(1, "reload").says("keeps its old config: chatweir.yaml:3: surprise")

	s.Signal(syscall.SIGINT)
	want(t, "exit code", s.Wait(), "0")
	for line := range strings.Lines(s.Log()) {
		want(t, "JSON in "+line, json.Valid([]byte(line)), "true")
	}
	s.exits(1, "outbox list").says("nothing listens", "chatweir serve")
}

func TestASignalDuringTheStartIsActedOn(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			s := offline(t, openToAll)
			// The config is a pipe at first, which holds the start up for as long as the test likes.
			path := filepath.Join(s.Dir, "chatweir.yaml")
			yaml, err := os.ReadFile(path)
			rig.Must(t, errors.Join(err, os.Remove(path), syscall.Mkfifo(path, 0o600)))
			s.Launch()
			pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
			rig.Must(t, errors.Join(err, os.Remove(path)))
			s.Configure(strings.Replace(openToAll, "main:", "second: {}, main:", 1))
			s.Signal(signal)
			_, err = pipe.Write(yaml)
			rig.Must(t, errors.Join(err, pipe.Close()))
			if signal == syscall.SIGHUP {
				s.awaitLog("the config was reloaded")
				s.awaitLog(`"ready"`)
				s.ok("status").says("^demo.second")
				s.Signal(syscall.SIGTERM)
			}
			want(t, "exit code", s.Wait(), "0")
		})
	}
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	s, platform := online(t, openToAll+"\ndrain_timeout: 10m")
	platform.Script(func(schemas.Part) *schemas.ConnectorAnswer { return nil })
	s.Publish("demo.main", rig.DM("m1", "c1", "hi"))
	s.await(1, "--status sending")
	s.Signal(syscall.SIGTERM)
	s.awaitLog("stopping")
	wait.Until(t, "the exit", func() bool {
		s.Signal(syscall.SIGTERM)
		return strings.Contains(s.Log(), "second signal")
	})
	want(t, "exit code", s.Wait(), "1")
}

func TestASignalThatComesTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, stopped, killed := make(chan os.Signal), false, false
		go func() {
			awaitSignals(signals, func() { stopped = true })
			killed = true
		}()
		signals <- syscall.SIGTERM
		signals <- syscall.SIGTERM
		synctest.Wait()
		want(t, "stopped and killed", []bool{stopped, killed}, "[true false]")
		time.Sleep(signalEcho)
		signals <- syscall.SIGTERM
		synctest.Wait()
		want(t, "killed later", killed, "true")
	})
}

func TestLoginAndRoles(t *testing.T) {
	t.Parallel()
	address := rig.FreeAddr()
	s := shell{Node: rig.Start(t, openToAll+"\nnats: {listen: "+address+`, users: [{name: ops, password: pw1, role: operator},
  {name: bridge, password: pw2, role: connector, accounts: [demo.main]}, {name: board, password: pw3, role: dashboard}]}`, "nats://ops:pw1@"+address)}
	s.piping(sampleEvent).ok("publish - --server nats://bridge:pw2@"+address, onMain...)
	s.Outcome("m1")
	s.ok("events --stage finalize --server nats://board:pw3@" + address).says("message=m1")
	s.exits(1, "outbox list --server nats://bridge:pw2@"+address).says("role allows")
	s.exits(1, "send hi --to c1 --server nats://bridge:pw2@"+address, onMain...).says("role allows")
	s.piping(sampleEvent).exits(1, "publish - --server nats://board:pw3@"+address, onMain...).says("role allows")
	r := s.exits(1, "status --server nats://ops:guess@"+address).says("refused the login")
	want(t, "the password is shown", strings.Contains(r.stderr, "guess"), "false")
}

func TestPublishStreamsABigFile(t *testing.T) {
	s, _ := online(t, strings.Replace(openToAll, "open", "disabled", 1))
	var events []schemas.Event
	for i := range 300 {
		events = append(events, rig.DM(fmt.Sprint("m", i), "c1", strings.Repeat("x", 5000)))
	}
	events[150].Text = strings.Repeat("x", 2<<20)
	array, _ := json.MarshalIndent(events, "", "  ")
	s.write("array.json", string(array))
	want(t, "accepted", rowsOf[published](s.ok("publish array.json --json", onMain...))[0].Events, "300")
	s.piping(jsonLines(events...)).ok("publish -", onMain...).says("Accepted 300 events on demo.main")
	reasons := map[string]int{}
	for _, event := range rowsOf[schemas.StageEvent](s.ok("events --stage finalize --since 1h --follow --limit 600 --json")) {
		reasons[event.Reason]++
	}
	want(t, "outcomes", reasons, "map[dm_denied:299 duplicate:299 invalid:2]")
	s.ok("inbound list").says("256 KiB")
	s.piping("\n").exits(1, "publish -", onMain...).says("holds no event")
	s.piping(string(array[:len(array)-100])).exits(1, "publish -", onMain...).says("array is broken", "Accepted before that: 299 events")
}

func TestPublishWaitsOutARefusal(t *testing.T) {
	s, _ := online(t, openToAll)
	raw, err := s.JS.Stream(t.Context(), "CHATWEIR_RAW")
	rig.Must(t, err)
	limit := func(bytes int64) {
		config := raw.CachedInfo().Config
		config.MaxBytes = bytes
		_, err := s.JS.UpdateStream(t.Context(), config)
		rig.Must(t, err)
	}
	limit(10)
	s.write("one.json", sampleEvent)
	s.exits(1, "publish one.json --retry-for 0s", onMain...).says("no room", "limits.disk")

	cmd := s.command(append([]string{"publish", "one.json"}, onMain...)...)
	stderr, _ := cmd.StderrPipe()
	rig.Must(t, cmd.Start())
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	result{t, "", line}.says("Waiting, since the raw stream has no room")
	limit(1 << 20)
	rig.Must(t, cmd.Wait())
	want(t, "outcome", s.Outcome("m1").Event, "done")
}

func TestEventsAndLog(t *testing.T) {
	s, _ := online(t, openToAll)
	s.ok("events").says("No stage event matches")
	s.Publish("demo.main", rig.DM("m1", "c1", "marmalade"), rig.DM("m1", "c1", "again"))
	s.ok("events --stage outbox --status sent --since 1h -f --limit 1").says(`outbox +sent +demo.main .*delivery=`)
	wait.Until(t, "all events", func() bool {
		return len(rowsOf[schemas.StageEvent](s.ok("events --json --message-id m1 --status done,drop"))) == 13
	})
	s.ok("events --reason duplicate --stage Preflight").says(`\A.* preflight +drop +demo.main +message=m1 +duplicate +ref=\S+\n\z`)
	want(t, "events of old", s.ok("events --until 1h").stdout+s.ok("events --channel other").stdout, "")

	var raw result
	wait.Until(t, "a raw message that has not been trimmed yet", func() bool { // that happens every ten seconds
		s.Publish("demo.main", rig.DM("m1", "c1", "marmalade"))
		raw = s.ok("log raw")
		return raw.stdout != ""
	})
	raw.says(`\A\{"sequence":\d+,.*"channel":"demo","account":"main","data":".*marmalade.*\}\n`)
	s.ok("log ingest").says(`"fence":true`, `"records":\[.*"text":"marmalade"`)
	s.ok("log outbox --changes --from 2").says(`\A\{"sequence":2,`, `"op":"set"`)
	s.exits(2, "log raw --partition 1").says("has 1 partition")

	cmd := s.command("events", "--follow", "--since", "1h", "--message-id", "m2")
	stdout, _ := cmd.StdoutPipe()
	rig.Must(t, cmd.Start())
	s.Publish("demo.main", rig.DM("m2", "c1", "later"))
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	result{t, line, ""}.says("message=m2")
	rig.Must(t, cmd.Process.Signal(syscall.SIGINT))
	rig.Must(t, cmd.Wait())
}

func TestFollowingShowsAnEventWhoseDeliveryWasLost(t *testing.T) {
	s, _ := online(t, openToAll)
	cmd := s.command("events", "--follow", "--stage", "finalize")
	stdout, _ := cmd.StdoutPipe()
	rig.Must(t, cmd.Start())
	defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	stream, err := s.JS.Stream(t.Context(), "CHATWEIR_EVENTS")
	rig.Must(t, err)
	lines, published := bufio.NewScanner(stdout), 0
	rig.LoseSecond(t, stream, func() {
		published++
		s.Publish("demo.main", rig.DM(fmt.Sprint("m", published), "c1", "hi"))
		if published == 1 { // so that the two don't share a message
			lines.Scan()
			result{t, lines.Text(), ""}.says("message=m1")
		}
	})
	lines.Scan()
	result{t, lines.Text(), ""}.says("message=m2")
	rig.Must(t, cmd.Process.Signal(syscall.SIGINT))
	rig.Must(t, cmd.Wait())
}

func TestSend(t *testing.T) {
	s, platform := online(t, openToAll)
	s.ok("send --to -100 --wait --idempotency-key k hello there", onMain...).says(`^\S+  sent  receipt p0$`)
	s.ok("send --to -100 --wait --idempotency-key k hello there", onMain...).says("receipt p0")
	s.piping("two\r\nlines\r\n").ok("send - --to -100 --wait --json", onMain...).says(`^\{"status":"sent"`)
	want(t, "texts", fmt.Sprintf("%q", platform.Texts("-100")), `["hello there" "two\nlines"]`)
	s.ok("send later --to c2 --not-before 1h", onMain...).says("queued")
	s.ok("outbox show", s.await(1, "--to c2")[0].ID).says("^due ", "→ It is due at")
	linked := rowsOf[schemas.SendAnswer](s.ok("send --to c3 --wait --json --media http://127.0.0.1/a.png", onMain...))[0]
	s.ok("outbox show", linked.PayloadOutcomes[0].DeliveryID).says("^left out +media.*unsupported")
	s.exits(1, "send hi --to c3 --wait --thread-id t", onMain...).says("failed: unsupported", `outbox show \S+`)
	s.exits(1, "send hi --to c1 --channel demo --account typo").says("unknown_account", "chatweir status")
	s.exits(2, "send --to c1", onMain...).says("nothing to send")
}

func TestConnectorCheck(t *testing.T) {
	s, platform := online(t, openToAll)
	s.ok("connector check --to lab --capabilities reconcile", onMain...).says("Sending real messages to lab", "^ok +ping", `^(ok|unverified) +reconcile`)
	want(t, "something was sent", len(platform.Texts("lab")) > 0, "true")
	offered := s.ok(completeCommand+" connector check --capabilities", "")
	for _, capability := range schemas.Capabilities() {
		offered.says("^" + string(capability) + "$")
	}
	s.ok("connector check --to lab --capabilities buttons,mention,template --person ada --template hello:en", onMain...).
		says(`^(ok|unverified) +buttons`, `^(ok|unverified) +mention`, `^(ok|unverified) +template`)
	s.exits(1, "connector check --to lab --idempotent-for 1h", onMain...).says("^error +idempotency")
}
