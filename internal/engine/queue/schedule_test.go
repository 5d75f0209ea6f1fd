package queue_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/property"
)

func TestScheduleRingsEachAlarmOnceAndOnTime(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		var (
			s      *queue.Schedule
			faults []string
			count  int
		)
		alarms := map[string]time.Time{}
		add := func(tx step.Tx, in time.Duration) {
			count++
			key := fmt.Sprint("k", count)
			alarms[key] = tx.Now().Add(in)
			s.Add(tx, alarms[key], key)
		}
		removeOne := func(tx step.Tx) {
			if len(alarms) > 0 {
				key := slices.Min(slices.Collect(maps.Keys(alarms)))
				s.Remove(tx, alarms[key], key)
				delete(alarms, key)
			}
		}
		h := newHost(t, func(tx step.Tx) {
			s = queue.NewSchedule("s", func(tx step.Tx, key string) error {
				if at, ok := alarms[key]; !ok || at.After(tx.Now()) {
					faults = append(faults, fmt.Sprintf("%s, set %t for %s, rang at %s", key, ok, at, tx.Now()))
				}
				delete(alarms, key)
				switch key[len(key)-1] { // an alarm's work may change the schedule
				case '3':
					add(tx, -time.Second)
				case '5':
					add(tx, time.Second)
				case '7':
					removeOne(tx)
				}
				return nil
			})
			s.Start(tx)
		}, nil)
		span := func(rt *rapid.T, from int64) time.Duration {
			return time.Duration(rapid.Int64Range(from, 20).Draw(rt, "quarters"))*time.Second/4 + time.Duration(rapid.Int64Range(0, 1500).Draw(rt, "ns"))
		}
		addOne := func(rt *rapid.T) { in := span(rt, -4); h.do(func(tx step.Tx) { add(tx, in) }) }
		rt.Repeat(map[string]func(*rapid.T){
			"add": addOne, "add another": addOne,
			"undone": func(rt *rapid.T) {
				in := span(rt, -4)
				h.do(func(tx step.Tx) { undone(tx, func(tx step.Tx) { s.Add(tx, tx.Now().Add(in), "never") }) })
			},
			"remove":  func(*rapid.T) { h.do(removeOne) },
			"wait":    func(rt *rapid.T) { h.Advance(span(rt, 0)) },
			"jump":    func(rt *rapid.T) { h.Now = h.Now.Add(span(rt, -20)); h.Run() },
			"restart": func(*rapid.T) { h.Restart() },
			"": func(rt *rapid.T) {
				for key, at := range alarms {
					if h.Now.Sub(at) >= time.Microsecond {
						rt.Fatalf("%s was due at %s, and it is %s", key, at, h.Now)
					}
				}
				if stored := len(h.State(record.Dispatch)); len(faults) > 0 || stored != len(alarms) {
					rt.Fatalf("%q; %d of %d alarms are stored", faults, stored, len(alarms))
				}
			},
		})
	})
}

func TestScheduleRingsACrowdInOrder(t *testing.T) {
	var want, got []string
	s := queue.NewSchedule("s", func(_ step.Tx, key string) error { got = append(got, key); return nil })
	h := newHost(t, func(tx step.Tx) {
		for i := range 2000 {
			want = append(want, fmt.Sprintf("%04d", i))
			s.Add(tx, tx.Now().Add(time.Duration(1+i/1500)*time.Second), want[i])
		}
	}, nil)
	if h.Advance(2 * time.Second); !slices.Equal(got, want) {
		t.Errorf("%d alarms rang, or not in order", len(got))
	}
}
