package streams

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestLostDeliveryWithNoneAfterItIsReadAgain(t *testing.T) {
	t.Parallel()
	for _, filter := range []string{"", "quiet.mine"} {
		t.Run(fmt.Sprintf("filter %q", filter), func(t *testing.T) {
			t.Parallel()
			js := mustOpen(t, "").JS
			stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "QUIET", Subjects: []string{"quiet.*"}})
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var read []uint64
			ended := make(chan error, 1)
			go func() {
				log := &Log{js: js, stream: "QUIET", filter: filter}
				ended <- log.follow(ctx, 1, func(_ jetstream.Msg, meta *jetstream.MsgMetadata) error {
					read = append(read, meta.Sequence.Stream)
					if len(read) == 2 {
						return ErrEnough
					}
					return nil
				})
			}()
			rig.LoseSecond(t, stream, func() {
				if _, err := js.Publish(ctx, "quiet.mine", nil); err != nil {
					t.Fatal(err)
				}
			})
			if err := <-ended; err != nil || !slices.Equal(read, []uint64{1, 2}) {
				t.Errorf("read %v and ended with %v, want 1 and 2", read, err)
			}
		})
	}
}
