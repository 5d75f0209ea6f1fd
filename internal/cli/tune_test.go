package cli

import "testing"

func TestTheHeapGrowsByWhatIsScanned(t *testing.T) {
	const mib = 1 << 20
	for _, tc := range []struct {
		live, scanned uint64
		want          int
	}{
		{0, 0, 100},
		{20 * mib, 10 * mib, 100},
		{120 * mib, 20 * mib, 60},
		{240 * mib, 20 * mib, 20},
		{1000 * mib, 500 * mib, 50},
		{100_000 * mib, 20 * mib, 2},
	} {
		if got := gcPercent(tc.live, tc.scanned, false); got != tc.want {
			t.Errorf("gcPercent(%d MiB, %d MiB) = %d, want %d", tc.live/mib, tc.scanned/mib, got, tc.want)
		}
	}
	if got := gcPercent(80*mib, 10*mib, true); got != 20 {
		t.Errorf("in bulk a heap of 80 MiB grows by %d%%, want 20", got)
	}
}
