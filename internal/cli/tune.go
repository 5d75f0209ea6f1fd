package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneRuntime fits two of Go's settings to the load until ctx ends, unless the environment sets them.
func tuneRuntime(ctx context.Context) {
	// Under load a dozen streams sync at once, and each sync keeps its processor for a while: with few
	// of them, the stages wait although the cores are idle. But spare ones slow a lone message on its way.
	const busyProcessors = 8
	// What is allocated in a tick tells the load: these are about 600 and 200 events a second.
	const tick, busyBytes, calmBytes = 200 * time.Millisecond, 8 << 20, 3 << 20
	tuneProcessors := os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < busyProcessors
	tuneGC := os.Getenv("GOGC") == ""

	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	percent, busy, allocated := 100, false, uint64(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tick):
		}
		metrics.Read(heap)
		if want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()); tuneGC && want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
		recent := heap[2].Value.Uint64() - allocated
		switch allocated += recent; {
		case tuneProcessors && !busy && recent > busyBytes:
			busy = true
			runtime.GOMAXPROCS(busyProcessors)
		case busy && recent < calmBytes:
			busy = false
			runtime.SetDefaultGOMAXPROCS()
		}
	}
}

// gcPercent lets a heap beyond smallHeap grow by what a collection has to scan, and not by all that is
// live. Under load most of that is NATS's copy of the last ten seconds of the logs, which costs nothing to scan.
func gcPercent(live, scanned uint64) int {
	const smallHeap, leastGrowth, step = 192 << 20, 48 << 20, 2
	percent := 100 * max(leastGrowth, scanned, smallHeap-min(live, smallHeap)) / max(live, 1)
	return int(min(max(percent, step), 100) / step * step)
}
