package client

import (
	"slices"
	"testing"

	"github.com/chatweir/chatweir/channel"
)

func TestWhichPayloadsShareAMessage(t *testing.T) {
	payload := func(size int, bot string) channel.Raw {
		return channel.Raw{Data: make([]byte, size), Meta: map[string]string{"bot": bot}}
	}
	small := payload(1, "a")
	for _, c := range []struct {
		name   string
		events []channel.Raw
		want   int
	}{
		{"a full poll", slices.Repeat([]channel.Raw{small}, 100), 100},
		{"too many", slices.Repeat([]channel.Raw{small}, 300), maxSharedPayloads},
		{"another Meta", []channel.Raw{small, small, payload(1, "b"), small}, 2},
		{"no room left", []channel.Raw{payload(999, "a"), small, small}, 2},
		{"a large one first", []channel.Raw{payload(1001, "a"), small}, 1},
		{"an empty one first", []channel.Raw{payload(0, "a"), small}, 1},
	} {
		if got := sharing(c.events, 1000); got != c.want {
			t.Errorf("%s: %d share a message, want %d", c.name, got, c.want)
		}
	}
}
