package chatweir_test

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how long a test waits for what must happen. It is long, so that a loaded machine fails no test.
const patience = 2 * time.Minute

func within(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// serve runs a service in dir until the test ends.
func serve(t *testing.T, dir, yaml string, options ...chatweir.Option) *chatweir.Service {
	t.Helper()
	service, err := startIn(dir, yaml, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stop(t, service) })
	return service
}

func stop(t *testing.T, service *chatweir.Service) {
	t.Helper()
	if err := service.Stop(); err != nil {
		t.Error(err)
	}
}

func next[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-within(t).Done():
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func expect[T comparable](t *testing.T, c <-chan T, want ...T) {
	t.Helper()
	for _, want := range want {
		if got := next(t, c); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func run(t *testing.T, client *chatweir.Client, account string, raw []byte) schemas.Trace {
	t.Helper()
	outcome, err := client.Run(within(t), "shop", account, raw)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func publish(t *testing.T, client *chatweir.Client, account string, raw []byte) {
	t.Helper()
	if err := client.Publish(within(t), "shop", account, raw); err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, client *chatweir.Client, request schemas.SendRequest) schemas.SendAnswer {
	t.Helper()
	answer, err := client.SendBatch(within(t), "shop", "main", request)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

type doer struct{ *chatweir.Client }

func (d doer) Do(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error) {
	return d.Op(ctx, op, request)
}

func rows[Row any](t *testing.T, client *chatweir.Client, op string, request schemas.OpRequest) []Row {
	t.Helper()
	all, err := admin.All[Row](within(t), doer{client}, op, request)
	if err != nil {
		t.Fatal(err)
	}
	return all
}
