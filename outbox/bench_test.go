package outbox_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/schemas"
)

type instant struct{}

func (instant) Send(_ context.Context, p schemas.Part) (channel.Result, error) {
	return channel.Result{MessageIDs: []string{p.DeliveryID[24:]}}, nil
}

// BenchmarkPlainReply is one short reply from dispatch's record to its receipt in Pebble, in frames of 64.
func BenchmarkPlainReply(b *testing.B) {
	const frame = 64
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	quiet, log := slog.New(slog.DiscardHandler), new(steptest.MemLog)
	cache := pebble.NewCache(128 << 20) // the memtables alone would fill the default
	defer cache.Unref()
	store, err := commit.Open(b.TempDir(), nil, cache, quiet)
	must(err)
	defer store.Close()
	w := &world{Rig: &steptest.Rig{Now: time.Now()}}
	steptest.Load(b, &w.live, roster.Registry{
		Connectors: map[string]channel.Connector{"fake": {Open: func(channel.Account) (channel.Adapter, error) { return instant{}, nil }}},
		Agents:     map[string]agents.Type{"none": {Open: func(agents.Config) (agents.Agent, error) { return nil, nil }}},
	}, "agents: {helper: {type: none}}\n"+account("", ""))
	stage, err := commit.Start(outbox.Unit(outbox.Env{Roster: &w.live}), commit.Options{
		Store: store, Log: log, PieceLimit: 1 << 20, Now: time.Now, Random: rand.NewPCG(1, 1), Logger: quiet,
	})
	must(err)
	inputs := make([]commit.Input, b.N/frame+1)
	for i := range inputs {
		inputs[i].First, inputs[i].Last = uint64(i+1), uint64(i+1)
		for range frame {
			reply := w.reply("c"+strconv.Itoa(w.ids%10_000), "Your order has shipped and arrives on Tuesday.")
			inputs[i].Records = append(inputs[i].Records, w.record(reply).Append(nil))
		}
	}

	written := 0
	b.ReportAllocs()
	b.ResetTimer()
	for i := range inputs {
		_, err := stage.Feed(&inputs[i])
		must(err)
		for range 2 {
			_, tasks, err := stage.Commit(b.Context(), 0, false)
			must(err)
			for _, task := range tasks {
				must(stage.Post(task, task.Effect(task.Ctx, nil), true, nil))
			}
		}
		for _, message := range log.Messages {
			written += len(message)
		}
		log.Trimmed, log.Messages = log.Last(), nil
	}
	b.ReportMetric(float64(written)/float64(len(inputs)*frame), "logbytes/op")
}
