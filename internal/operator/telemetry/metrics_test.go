package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// busyNode returns a service that has seen something of every kind, once its metrics say so.
func busyNode(t *testing.T) *node {
	agent := agents.Func(func(ctx context.Context, c *schemas.Context) (string, error) {
		switch c.MessageID {
		case "fails":
			return "", errors.New(secret)
		case "hangs":
			<-ctx.Done()
		}
		return c.BodyForAgent, nil
	})
	platform := channel.SendFunc(func(_ context.Context, part schemas.Part) (string, error) {
		switch part.To {
		case "blocked":
			return "", channel.Rejected("blocked", errors.New(secret))
		case "lost":
			return "", errors.New(secret)
		}
		return part.Key, nil
	})
	n := serve(t, `
limits: {disk: 1GiB, events: 64MiB}
agents: {helper: {type: go}, away: {type: nats}}
default_agent: helper
bindings: [{agent: away, match: {channel: lonely}}]
channels:
  shop:
    "*": {connector: go, dm: {policy: open}}
  private:
    main: {connector: go}
  lonely:
    main: {dm: {policy: open}}
`, chatweir.WithAgent("go", agent), chatweir.WithConnectors(channel.NewConnector("go", platform)))

	for _, id := range []string{"fine", "fine", "blocked", "lost", "fails"} {
		n.run("shop", "main", event(id, ""))
	}
	n.run("private", "main", event("stranger", ""))
	for i := range 10 { // none of these may add a label value
		name := fmt.Sprint("zz", i)
		n.run("shop", name, event(name, `,"admission":{"kind":"drop","reason":"`+name+`"}`))
		n.run(name, "main", event(name, ""))
	}
	n.publish(event("hangs", ""), nil)
	if err := n.Client().Publish(n.ctx, "lonely", "main", event("waits", "")); err != nil {
		t.Fatal(err)
	}
	must(n.Client().SendBatch(n.ctx, "lonely", "main", schemas.SendRequest{To: "c1", Text: secret}))

	n.expect(map[string]float64{
		`events_total{admission="dispatch",channel="shop",event="done",reason=""}`:                3,
		`events_total{admission="dispatch",channel="shop",event="error",reason="agent_error"}`:    1,
		`events_total{admission="dispatch",channel="lonely",event="done",reason=""}`:              0,
		`events_total{admission="drop",channel="shop",event="drop",reason="duplicate"}`:           1,
		`events_total{admission="drop",channel="shop",event="drop",reason="other"}`:               10,
		`events_total{admission="drop",channel="other",event="drop",reason="unknown_account"}`:    10,
		`events_total{admission="drop",channel="private",event="drop",reason="pairing_required"}`: 1,
		`deliveries_total{channel="shop",reason="",status="queued"}`:                              4,
		`deliveries_total{channel="shop",reason="",status="sent"}`:                                2,
		`deliveries_total{channel="shop",reason="rejected",status="failed"}`:                      1,
		`deliveries_total{channel="shop",reason="unconfirmed",status="unknown"}`:                  1,
		`deliveries_total{channel="private",reason="",status="sent"}`:                             1,
		`stage_events_total{stage="ingest"}`:                                                      28,
		`stage_events_total{stage="dispatch"}`:                                                    4,
		`stage_events_total{stage="finalize"}`:                                                    26,
		`event_duration_seconds_count`:                                                            26,
		`event_duration_seconds_bucket{le="40.96"}`:                                               26,
		`delivery_duration_seconds_count`:                                                         3,
		`delivery_duration_seconds_bucket{le="40.96"}`:                                            3,
		`stage_lag{partition="0",stage="outbox"}`:                                                 0,
		`outbox_deliveries{channel="shop",status="failed"}`:                                       1,
		`outbox_deliveries{channel="shop",status="unknown"}`:                                      1,
		`outbox_deliveries{channel="lonely",status="queued"}`:                                     1,
		`outbox_oldest_seconds{channel="shop"}`:                                                   0,
		`outbox_stalled_accounts{cause="absent",channel="lonely"}`:                                1,
		`outbox_stalled_accounts{cause="absent",channel="shop"}`:                                  0,
		`agent_runs{agent="helper",state="running"}`:                                              1,
		`agent_runs{agent="away",state="waiting"}`:                                                1,
		`agent_absent{agent="away"}`:                                                              1,
		`agent_absent{agent="helper"}`:                                                            0,
		`failed_events`:                                                                           failedEvents,
		`pending_pairings`:                                                                        1,
		`disk_budget_bytes{partition="0"}`:                                                        1 << 30,
		`intake_paused{partition="0"}`:                                                            0,
		`partitions`:                                                                              1,
		`partitions_owned`:                                                                        1,
	})
	return n
}

// failedEvents are the failed run, and the ten on unknown accounts.
const failedEvents = 11

// series returns chatweir's own samples, without the prefix of their names.
func series(scrape string) map[string]float64 {
	all := map[string]float64{}
	for line := range strings.Lines(scrape) {
		if sample, ok := strings.CutPrefix(strings.TrimSpace(line), "chatweir_"); ok {
			name, value, _ := strings.Cut(sample, " ")
			all[name] = must(strconv.ParseFloat(value, 64))
		}
	}
	return all
}

func (n *node) expect(want map[string]float64) {
	n.t.Helper()
	wait.UntilSatisfied(n.t, func() (complaint string) {
		all := series(n.scrape())
		for name, value := range want {
			if got, ok := all[name]; !ok || got != value {
				complaint += fmt.Sprintf("\n%s = %v (present: %v), want %v", name, got, ok, value)
			}
		}
		return complaint
	})
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	n := busyNode(t)
	scrape := n.scrape()
	for _, name := range []string{
		`away_seconds{cause="absent",kind="agent",name="away"}`, `away_seconds{cause="absent",kind="account",name="lonely"}`,
		`outbox_oldest_seconds{channel="lonely"}`, `disk_bytes{part="logs",partition="0"}`, "event_duration_seconds_sum", "delivery_duration_seconds_sum",
	} {
		wait.UntilSatisfied(n.t, func() string {
			if got := series(n.scrape())[name]; got <= 0 {
				return fmt.Sprintf("%s = %v, want more than 0", name, got)
			}
			return ""
		})
	}
	for _, unwanted := range []string{secret, "zz", `"main"`} {
		if strings.Contains(scrape, unwanted) {
			t.Errorf("the metrics hold %s", unwanted)
		}
	}
	if strings.Contains(n.log.String(), secret) {
		t.Errorf("the log holds a message's text:\n%s", n.log)
	}
	t.Run("documented", func(t *testing.T) { checkDocumented(t, scrape) })
	t.Run("promtool", func(t *testing.T) { checkWithPromtool(t, scrape) })

	must(n.Client().Op(n.ctx, "outbox.pause", schemas.OpRequest{Filter: schemas.Filter{Channel: "private"}}))
	must(n.Client().Op(n.ctx, "inbound.discard", schemas.OpRequest{All: true}))
	n.expect(map[string]float64{`outbox_stalled_accounts{cause="paused",channel="private"}`: 1, "failed_events": 0})
}

func TestTokensAndWaitingCustomersAreCounted(t *testing.T) {
	t.Parallel()
	agent := agents.Func(func(ctx context.Context, _ *schemas.Context) (string, error) {
		agents.AttemptOf(ctx).AddUsage(schemas.Usage{InputTokens: 70, OutputTokens: 5})
		agents.AttemptOf(ctx).HandOff("a refund")
		return "One moment.", nil
	})
	platform := channel.SendFunc(func(context.Context, schemas.Part) (string, error) { return "p1", nil })
	n := serve(t, "agents: {helper: {type: go}}\nchannels: {shop: {main: {connector: go, dm: {policy: open}}}}",
		chatweir.WithAgent("go", agent), chatweir.WithConnectors(channel.NewConnector("go", platform)))
	n.run("shop", "main", event("ada", ""))
	n.expect(map[string]float64{
		`tokens_total{agent="helper",direction="input"}`:           70,
		`tokens_total{agent="helper",direction="output"}`:          5,
		`session_events_total{channel="shop",event="needs_human"}`: 1,
		`deliveries_total{channel="shop",reason="",status="sent"}`: 1,
		`sessions_needing_human`:                                   1,
	})
	if waited := series(n.scrape())["human_wait_seconds"]; waited <= 0 {
		t.Errorf("the customer has waited %v s", waited)
	}
	n.run("shop", "main", []byte(`{"id":"r","kind":"lifecycle","conversation":{"kind":"direct","id":"ada"},"status":{"message_id":"p1","state":"read"}}`))
	must(n.Client().Op(n.ctx, "sessions.resume", schemas.OpRequest{All: true}))
	n.expect(map[string]float64{"sessions_needing_human": 0, "human_wait_seconds": 0, `reach_total{channel="shop",state="read"}`: 1})
}

func TestGaugesAddUpOverPartitions(t *testing.T) {
	t.Parallel()
	n := serve(t, "partitions: 2\nagents: {helper: {type: echo}}\nchannels: {shop: {'*': {}}}")
	for _, account := range []string{"a", "b"} { // one in each
		n.run("shop", account, event("stranger", ""))
	}
	n.expect(map[string]float64{
		"partitions": 2, "partitions_owned": 2, "pending_pairings": 2,
		`outbox_deliveries{channel="shop",status="queued"}`: 2, `stage_lag{partition="1",stage="ingest"}`: 0,
	})
}
