package streams

import (
	"context"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/commit"
	"github.com/chatweir/chatweir/internal/record"
)

// NATS drops a connection that sends a line over 4 KiB, and an event's subject is longer than the raw one that it came on.
func TestEventsOfAnOverlongAccountNameArePublished(t *testing.T) {
	logs, err := mustOpen(t, "").Logs(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	p := &publisher{js: logs.Raw.js, space: logs.space, limit: logs.PieceLimit()}
	r := &record.Record{Ref: "r1", Channel: "demo", Account: strings.Repeat("a", 4060)}
	messages, err := p.encode(record.Finalize, []*commit.Frame{{Records: [][]byte{r.Append(nil)}}})
	if err != nil || len(messages) != 1 || !strings.Contains(string(messages[0].Data), r.Account) {
		t.Fatalf("got %d messages and the error %v, want one that names the account", len(messages), err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
	defer cancel()
	if err := p.publish(ctx, messages); err != nil {
		t.Fatal(err)
	}
}
