package queue_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
)

func TestPartiesTakeTurnsAndALaneKeepsItsOrder(t *testing.T) {
	var q *queue.Queue
	h := newHost(t, func(tx step.Tx) { q = queue.New("q"); q.Start(tx) }, nil)
	h.do(func(tx step.Tx) {
		for _, push := range [][2]string{{"a", "a1"}, {"a", "a2"}, {"a", "a3"}, {"a", "a4"}, {"b", "b1"}, {"b", "a1"}, {"", "c1"}} {
			q.PushFor(tx, push[0], queue.Lane{Group: "g", Key: push[1]}, fmt.Append(nil, push[1], " for ", push[0]))
		}
	})
	h.Restart()
	var got []string
	h.do(func(tx step.Tx) {
		for q.Waiting(tx, "g") {
			peeked, _, _ := q.Peek(tx, "g")
			if lane, item, _ := q.Take(tx, "g"); lane == peeked {
				got = append(got, string(item))
				q.Done(tx, lane)
			}
		}
	})
	want := []string{"c1 for ", "a1 for a", "b1 for b", "a2 for a", "a3 for a", "a4 for a", "a1 for b"}
	if !slices.Equal(got, want) || q.Len(h.reader(), "g") != 0 {
		t.Errorf("taken %q, want %q", got, want)
	}
}
