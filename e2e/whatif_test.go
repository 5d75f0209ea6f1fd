package e2e_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func whatIfConfig(agent, account string) string {
	return "retention: {raw: 1h}\nagents: {" + agent + "}\nchannels: {demo: {\"*\": {connector: nats, " + account + "}}}\n"
}

// writeOther writes a config for whatif to try, and returns its name.
func writeOther(n *rig.Node, yaml string) string {
	rig.Must(n.T, os.WriteFile(filepath.Join(n.Dir, "other.yaml"), []byte(yaml), 0o600))
	return "other.yaml"
}

// On a real clock the stages lag behind each other, and an operator's action can fall anywhere between them.
func TestWhatIfRepeatsRacingTrafficExactly(t *testing.T) {
	t.Parallel()
	same := "partitions: 2\n" + whatIfConfig("bot: {type: echo}", "dm: {policy: pairing}, debounce: 15ms, sender_rate: 25")
	n := rig.Start(t, same)
	n.Platform()
	var racing sync.WaitGroup
	var done atomic.Bool
	defer racing.Wait()
	defer done.Store(true)
	var last [4]string
	for i := range last {
		racing.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for sent := 0; !done.Load(); sent++ {
				last[i] = fmt.Sprint("m", i, "-", sent)
				n.Publish([]string{"demo.main", "demo.sales"}[i%2], rig.DM(last[i], fmt.Sprint("u", i), "hi"))
				time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
			}
		})
	}
	for i := range 4 {
		n.Outcome(fmt.Sprint("m", i, "-0"))
	}
	for _, pairing := range rig.Rows[schemas.Pairing](n, "pairing", "list") {
		rig.Rows[schemas.Change](n, "pairing", "approve", pairing.Code)
	}
	for _, change := range []string{"pause", "resume", "pause"} {
		rig.Rows[schemas.Change](n, "sessions", change, "--account", "demo.main", "--yes")
	}
	rig.Rows[schemas.Change](n, "pairing", "revoke", "--account", "demo.sales", "--sender", "u1")
	done.Store(true)
	racing.Wait()
	for _, id := range last {
		n.Outcome(id)
	}
	n.Kill()
	n.Start()

	if code, stdout, stderr := n.Exec("whatif", "--config", writeOther(n, same), "--fail-on-change"); code != 0 || !strings.Contains(stdout, "no outcome would differ") {
		t.Fatalf("exit %d:\n%s%s", code, stdout, stderr)
	}
	closed := writeOther(n, strings.Replace(same, "pairing", "disabled", 1))
	if code, stdout, _ := n.Exec("whatif", "--config", closed, "--fail-on-change"); code != 1 || !strings.Contains(stdout, "lose an answer") {
		t.Fatalf("exit %d:\n%s", code, stdout)
	}
}

func TestWhatIfCallsAgentsOnlyWhenAllowedAndSendsNothing(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, whatIfConfig("old: {type: echo}", "dm: {policy: open}"))
	chat := n.Platform()
	var calls atomic.Int32
	n.AgentFunc("fresh", func(request schemas.Context) string {
		calls.Add(1)
		return fmt.Sprint(request.Admission, " after ", len(request.Transcript))
	})
	for _, id := range []string{"m1", "m2"} {
		n.Publish("demo.main", rig.DM(id, "ana", "hi"))
		n.Outcome(id)
	}
	wait.Until(t, "both replies", func() bool { return len(chat.Posts()) == 2 })
	other := writeOther(n, whatIfConfig("fresh: {type: nats, transcript: 5}", "dm: {policy: open}"))

	if code, _, stderr := n.Exec("whatif", "--config", other, "--agents"); code != 2 || !strings.Contains(stderr, "2 calls") || calls.Load() != 0 {
		t.Fatalf("without --yes: exit %d after %d calls:\n%s", code, calls.Load(), stderr)
	}
	var replies []string
	for _, row := range rig.Rows[schemas.WhatIfRow](n, "whatif", "--config", other, "--agents", "--yes") {
		replies = slices.Concat(replies, row.Before.Replies, row.After.Replies)
	}
	shown := chat.Texts("ana")
	if want := []string{shown[0], "observe_only after 0", shown[1], "observe_only after 2"}; !slices.Equal(replies, want) || len(shown) != 2 {
		t.Errorf("replies = %q, want %q; the chat shows %q", replies, want, shown)
	}
}

var whatIfEvents = flag.Int("whatif.events", 100_000, "how many events BenchmarkWhatIf records")

// BenchmarkWhatIf records events, and plays them under a config that changes every outcome: once
// alone, for its time and memory, and once beside live traffic, for the share of its rate that this keeps.
func BenchmarkWhatIf(b *testing.B) {
	const batch, senders = 500, 10_000
	n := rig.Start(b, whatIfConfig("bot: {type: echo}", "dm: {policy: open}, sender_rate: 1000"))
	var replies atomic.Int64
	n.Platform().Script(func(schemas.Part) *schemas.ConnectorAnswer {
		return &schemas.ConnectorAnswer{Status: schemas.AttemptSent, MessageIDs: []string{fmt.Sprint("p", replies.Add(1))}}
	})
	var published int64
	// traffic publishes as fast as replies come, until enough is true, and returns its rate.
	traffic := func(enough func() bool) float64 {
		began, before := time.Now(), published
		for !enough() {
			events := make([]schemas.Event, batch)
			for i := range events {
				published++
				events[i] = rig.DM(fmt.Sprint("m", published), fmt.Sprint("u", published%senders), "hello, is anybody there today?")
			}
			n.Publish("demo.main", events...)
			wait.Until(b, "replies", func() bool { return published-replies.Load() <= 4*batch })
		}
		wait.Until(b, "the last replies", func() bool { return replies.Load() >= published })
		return float64(published-before) / time.Since(began).Seconds()
	}
	alone := traffic(func() bool { return published >= int64(*whatIfEvents) })

	other, until := writeOther(n, whatIfConfig("new: {type: echo}", "dm: {policy: open}, sender_rate: 1000")), time.Now().Add(time.Second)
	play := func() (peakMiB float64) {
		command := exec.Command(rig.Binary(b), "whatif", "--server", n.URL, "--config", other, "--json", "--until", until.Format(time.RFC3339Nano))
		var summary bytes.Buffer
		command.Dir, command.Stderr = n.Dir, &summary
		if err := command.Run(); err != nil || !strings.Contains(summary.String(), "would differ") {
			b.Errorf("%v:\n%s", err, &summary)
			return 0
		}
		return float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	}
	var peak float64
	for b.Loop() {
		peak = play()
	}
	var played atomic.Bool
	go func() {
		defer played.Store(true)
		play()
	}()
	b.ReportMetric(traffic(played.Load)/alone, "live-share")
	b.ReportMetric(alone, "live-events/s")
	b.ReportMetric(peak, "peak-MiB")
}
