package streams

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestALogThatTheServerHasCutShortIsDamaged(t *testing.T) {
	t.Parallel()
	js := mustOpen(t, "").JS
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "CUT", Subjects: []string{"cut.stored"}})
	rig.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()

	log := &Log{js: js, stream: "CUT", subject: "cut.stored"}
	rig.Must(t, log.Append(ctx, 0, []byte("first")))
	if err := log.Append(ctx, 0, []byte("late")); err == nil || errors.Is(err, commit.ErrDamaged) {
		t.Errorf("an append behind another writer's ended with %v, want a plain refusal", err)
	}

	// This is how a server answers once it has cut a stream of five messages down to one.
	log.subject = "cut.refused"
	_, err = js.Conn().Subscribe(log.subject, func(request *nats.Msg) {
		_ = request.Respond([]byte(`{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: 5"},"stream":"CUT","seq":0}`))
	})
	rig.Must(t, err)
	if _, err := commit.Fence(ctx, log, commit.Writer{1}); !errors.Is(err, commit.ErrDamaged) {
		t.Errorf("the fence ended with %v, want damage", err)
	}
}
