package recovery_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/recovery"
	"github.com/chatweir/chatweir/streams/files"
)

func TestFileSweep(t *testing.T) {
	now := time.Date(2026, 3, 9, 8, 0, 0, 0, time.UTC)
	file := func(id string, age time.Duration) files.Entry {
		return files.Entry{ID: id, Stored: now.Add(-age), Size: 10}
	}
	all := []files.Entry{file("a", 3*time.Hour), file("", 2*time.Hour), file("b", 2*time.Hour), file("c", time.Minute), file("d", time.Second)}
	for _, tc := range []struct {
		name, needed, want string
		excess             int64
		later              bool
	}{
		{name: "what has expired goes", want: "ab"},
		{name: "unless it is needed", needed: "a", want: "b"},
		{name: "expiry counts towards an excess", excess: 20, want: "ab"},
		{name: "the oldest give way", excess: 21, want: "abc"},
		{name: "a needed file never does", needed: "abd", excess: 100, want: "c"},
		{name: "a new one is waited for", excess: 100, want: "abc", later: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sweep := recovery.FileSweep{Now: now, Retention: time.Hour, Excess: tc.excess, Needed: func(f files.Entry) bool { return strings.Contains(tc.needed, f.ID) }}
			remove, later := sweep.Pick(all)
			got := ""
			for _, file := range remove {
				got += file.ID
			}
			if got != tc.want || later != tc.later {
				t.Errorf("got %q and %v, want %q and %v", got, later, tc.want, tc.later)
			}
		})
	}
}
