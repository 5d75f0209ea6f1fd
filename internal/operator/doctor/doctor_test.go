package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/echo"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/schemas"
)

// troubles returns the findings that are not ok, a line each.
func troubles(t *testing.T, all []schemas.Finding) (lines []string) {
	for _, f := range all {
		if (f.Level == OK) != (f.Fix == "") {
			t.Errorf("a fix belongs to every trouble and to nothing else: %+v", f)
		}
		if f.Level != OK {
			lines = append(lines, f.Level+" "+f.Check+": "+f.Message+" "+f.Fix)
		}
	}
	return lines
}

func TestStatus(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	away := &schemas.Away{Code: schemas.AwayFailing, Cause: "503 from the server", Since: now.Add(-time.Minute)}
	for _, c := range []struct {
		harm       func(*schemas.Status, *schemas.AccountStatus)
		want, says string
	}{
		{func(*schemas.Status, *schemas.AccountStatus) {}, "", ""},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Version = "v2" }, "warning partitions", "v1 and v2"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Disk.IntakePaused, p.Stages[0].Lag = true, 5000 }, "error disk", "Partition 1"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Disk.State = 400 }, "warning disk", "limits.disk"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Disk.Logs = 400 }, "", ""},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Stages[0].Lag = 5000 }, "warning stages", "ingest is 5000"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Agents[0].Away = away }, "error agents", "helper has been away for 1m0s: 503 from the server (failing)."},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Disk.KeptSince = now.Add(-3 * time.Hour) }, "warning disk", "for only 3h0m0s"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.Disk.MediaKeptSince = now.Add(-time.Hour) }, "warning disk", "limits.media"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) {
			p.NeedsHuman, p.WaitingSince = 1, now.Add(-time.Minute)
		}, "", ""},
		{func(p *schemas.Status, _ *schemas.AccountStatus) {
			p.NeedsHuman, p.WaitingSince = 1, now.Add(-time.Hour)
		}, "warning sessions", "needs_human"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.FailedEvents = 2 }, "warning inbound", "inbound list"},
		{func(p *schemas.Status, _ *schemas.AccountStatus) { p.PendingPairings = 1 }, "warning inbound", "1 pairing request. Run `chatweir pairing list`"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Paused = true }, "warning connectors", "outbox resume --channel demo --account main"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Away, a.Oldest = away, now.Add(-time.Hour) }, "error connectors", "demo.main has been away for 1m0s: 503"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) {
			a.HooksAway = map[schemas.Hook]*schemas.Away{"message_sending": {Code: schemas.AwayAbsent}}
		}, "error connectors", "hook message_sending of demo.main"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Oldest = now.Add(-time.Hour) }, "warning outbox", "1h0m0s"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Oldest = now.Add(-time.Minute) }, "", ""},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Deliveries[schemas.Failed] = 3 }, "warning outbox", "outbox replay"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Deliveries[schemas.Unknown] = 3 }, "warning outbox", "outbox resolve"},
		{func(_ *schemas.Status, a *schemas.AccountStatus) { a.Deliveries[schemas.Held] = 3 }, "warning outbox", "outbox approve"},
	} {
		p := schemas.Status{
			Partition: 1, Version: "v1", Disk: schemas.DiskStatus{Budget: 1000}, Stages: []schemas.StageStatus{{Stage: "ingest"}}, Agents: []schemas.AgentStatus{{Agent: "helper"}},
			Accounts: []schemas.AccountStatus{{Channel: "demo", Account: "main", Deliveries: map[schemas.DeliveryStatus]int{schemas.Sent: 9}}},
		}
		c.harm(&p, &p.Accounts[0])
		got := troubles(t, Status(now, []schemas.Status{{Version: "v1"}, p}, 2))
		if all := strings.Join(got, "\n"); len(got) != min(1, len(c.want)) || !strings.HasPrefix(all, c.want) || !strings.Contains(all, c.says) {
			t.Errorf("got %q, want only %q with %q", got, c.want, c.says)
		}
	}
}

func TestStatusCallsNothingFineThatItCouldNotSee(t *testing.T) {
	all := Status(time.Now(), []schemas.Status{{Partition: 1}}, 2)
	if all[0].Level != Error || !strings.Contains(all[0].Message, "partition 0") || slices.ContainsFunc(all[1:], func(f schemas.Finding) bool { return f.Level != Unverified }) {
		t.Errorf("got %q", troubles(t, all))
	}
}

func TestStatusCutsALongListAndKeepsItsErrors(t *testing.T) {
	var p schemas.Status
	for i := range 100 {
		p.Accounts = append(p.Accounts, schemas.AccountStatus{Channel: "demo", Account: fmt.Sprint("a", i), Paused: i < 99})
	}
	p.Accounts[99].Away = &schemas.Away{Code: schemas.AwayAbsent}
	got := troubles(t, Status(time.Now(), []schemas.Status{p}, 1))
	if len(got) != maxPerCheck+1 || !strings.Contains(got[0], "demo.a99") || !strings.Contains(got[maxPerCheck], "80 more") {
		t.Errorf("got %q", got)
	}
}

func monitored(t *testing.T, name string, syncs bool) string {
	s, err := server.NewServer(&server.Options{
		ServerName: name, Host: "127.0.0.1", Port: -1, HTTPHost: "127.0.0.1", HTTPPort: -1, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), SyncAlways: syncs,
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	return s.MonitorAddr().String()
}

func TestSync(t *testing.T) {
	safe, lazy := monitored(t, "safe", true), monitored(t, "lazy", false)
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	gone := httptest.NewServer(nil)
	gone.Close()
	outside := func(replicas int, monitors ...string) config.NATS {
		return config.NATS{URL: "nats://outside", Replicas: replicas, Monitor: monitors}
	}
	for _, c := range []struct {
		settings     config.NATS
		levels, says string
	}{
		{config.NATS{}, "ok", "embedded"},
		{outside(1), "unverified", "nats.monitor"},
		{outside(1, "http://"+safe, safe, "http://"+safe+"/varz/"), "ok", "safe"},
		{outside(1, safe, lazy), "ok error", "lazy acknowledges"},
		{outside(3, safe), "ok unverified", "1 of at least 3"},
		{outside(1, other.URL, safe), "unverified ok", "404 Not Found"},
		{outside(1, strings.Replace(gone.URL, "//", "//user:hunter2@", 1)), "unverified", "refused"},
	} {
		all := Sync(t.Context(), c.settings)
		var levels []string
		for _, f := range all {
			levels = append(levels, f.Level)
		}
		if text := fmt.Sprint(all, troubles(t, all)); strings.Join(levels, " ") != c.levels || !strings.Contains(text, c.says) || strings.Contains(text, "hunter2") {
			t.Errorf("%v: got %v, want %s and %q", c.settings.Monitor, all, c.levels, c.says)
		}
	}
}

type checked struct {
	channel.Adapter
	check func(context.Context) error
}

func (c checked) Check(ctx context.Context) error { return c.check(ctx) }

func TestCredentials(t *testing.T) {
	checks := map[string]func(context.Context) error{
		"good":     func(context.Context) error { return nil },
		"revoked":  func(context.Context) error { return errors.New("the token is revoked") },
		"panicked": func(context.Context) error { panic("oops") },
		"silent":   func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	}
	cfg, err := config.Parse("test", []byte(`{agents: {echo: {type: echo}}, channels: {demo: {"*": {connector: fake}, good: {}, revoked: {}, panicked: {}, silent: {}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	opened, err := roster.New(cfg, roster.Registry{
		Log: slog.New(slog.DiscardHandler), Agents: map[string]agents.Type{"echo": echo.Type()},
		Connectors: map[string]channel.Connector{"fake": {Name: "fake", Open: func(account channel.Account) (channel.Adapter, error) {
			return checked{check: checks[account.Name]}, account.Options.Decode(&struct{}{})
		}}},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	all := Credentials(ctx, opened)
	want := [][2]string{{OK, "demo.good"}, {Error, "demo.panicked"}, {Error, "the token is revoked"}, {Unverified, "demo.silent"}}
	if !slices.EqualFunc(all, want, func(f schemas.Finding, w [2]string) bool { return f.Level == w[0] && strings.Contains(f.Message, w[1]) }) {
		t.Errorf("got %+v", all)
	}
}
