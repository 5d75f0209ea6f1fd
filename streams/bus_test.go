package streams

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/streams/names"
)

func openYAML(t *testing.T, dir, yaml string) (*Bus, error) {
	t.Helper()
	if !strings.Contains(yaml, "nats:") {
		yaml += "\nnats: {listen: '127.0.0.1:0'}"
	}
	cfg, err := config.Parse("test.yaml", []byte(config.Demo+yaml))
	if err != nil {
		t.Fatal(err)
	}
	cfg.DataDir = dir
	return Open(t.Context(), cfg, slog.New(slog.DiscardHandler))
}

func mustOpen(t *testing.T, yaml string) *Bus {
	t.Helper()
	bus, err := openYAML(t, t.TempDir(), yaml)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(bus.Close)
	return bus
}

func TestOpenRefusals(t *testing.T) {
	dir := t.TempDir()
	first, err := openYAML(t, dir, "")
	if err != nil {
		t.Fatal(err)
	}
	refused := func(dir, yaml, want string) {
		t.Helper()
		if _, err := openYAML(t, dir, yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open() = %v, want %q", err, want)
		}
	}
	refused(dir, "", "another chatweir is using "+dir)
	refused(t.TempDir(), "nats: {listen: '"+strings.TrimPrefix(first.URL(), "nats://")+"'}", "address already in use")
	raw, err := first.JS.Stream(t.Context(), first.Space.RawStream())
	if err != nil {
		t.Fatal(err)
	}
	first.Close()
	refused(dir, "partitions: 2", "made with partitions: 1")

	again, err := openYAML(t, dir, "")
	if err != nil {
		t.Fatal(err)
	}
	newer := raw.CachedInfo().Config
	newer.Metadata[names.MetaFormat] = "99"
	if _, err := again.JS.UpdateStream(t.Context(), newer); err != nil {
		t.Fatal(err)
	}
	again.Close()
	refused(dir, "", "the store has format 99")
}

func TestPartitionHashIsTheServers(t *testing.T) {
	bus := mustOpen(t, "partitions: 3")
	raw, err := bus.JS.Stream(t.Context(), bus.Space.RawStream())
	if err != nil {
		t.Fatal(err)
	}
	for i := range 30 {
		account := fmt.Sprint("a", i)
		ack, err := bus.JS.Publish(t.Context(), bus.Space.Raw("demo", account), nil)
		if err != nil {
			t.Fatal(err)
		}
		stored, err := raw.GetMsg(t.Context(), ack.Sequence)
		if want := fmt.Sprintf("chatweir.in.%d.demo.%s", names.Partition("demo", account, 3), account); err != nil || stored.Subject != want {
			t.Fatalf("stored as %s, %v, want %s", stored.Subject, err, want)
		}
	}
}

func TestAStoreOfAnEarlierFormatIsMarkedWithThePresentOne(t *testing.T) {
	bus := mustOpen(t, "")
	format := func(set string) string {
		raw, err := bus.JS.Stream(t.Context(), bus.Space.RawStream())
		if err != nil {
			t.Fatal(err)
		}
		config := raw.CachedInfo().Config
		had := config.Metadata[names.MetaFormat]
		config.Metadata[names.MetaFormat] = set
		if _, err := bus.JS.UpdateStream(t.Context(), config); err != nil {
			t.Fatal(err)
		}
		return had
	}
	present, id := format("1"), bus.StoreID
	if err := bus.ensureStreams(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := format(present); got != present || present == "1" || bus.StoreID != id {
		t.Errorf("the store %s is now %s of format %s, want format %s", id, bus.StoreID, got, present)
	}
}

func TestBudgetsFitTheDisk(t *testing.T) {
	const m = 1 << 20
	for _, tc := range []struct {
		wanted, want Budgets
		room         int64
	}{
		{Budgets{100 * m, 10 * m, 50 * m}, Budgets{100 * m, 10 * m, 50 * m}, 160 * m},
		{Budgets{1000 * m, 100 * m, 500 * m}, Budgets{100 * m, 10 * m, 50 * m}, 160 * m},
		{Budgets{40 * m, 1000 * m, 5000 * m}, Budgets{40 * m, 20 * m, 100 * m}, 160 * m},
		{Budgets{1000 * m, 100 * m, 500 * m}, Budgets{m, m, m}, 0},
	} {
		if got := tc.wanted.fitInto(tc.room); got != tc.want {
			t.Errorf("%v in %d is %v, want %v", tc.wanted, tc.room, got, tc.want)
		}
	}
}
