package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/chatweir/chatweir/channel/web"
)

// tuneRuntime fits two of Go's settings to the load until ctx ends, unless the environment sets them.
func tuneRuntime(ctx context.Context) {
	// Under load a dozen streams sync at once, and each sync keeps its processor for a while: with few
	// of them, the stages wait although the cores are idle. But spare ones slow a lone message on its way.
	const busyProcessors = 8
	// What is allocated in a tick tells the load: these are about 600 and 200 events a second.
	const tick, busyBytes, calmBytes = 200 * time.Millisecond, 8 << 20, 3 << 20
	// Messages are made of small objects. When the average one is larger than this, files are passing through.
	const bulkObjectBytes, bulkLingers = 2 << 10, 3 * time.Second
	tuneProcessors := os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < busyProcessors
	tuneGC := os.Getenv("GOGC") == ""

	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/allocs:objects"}}
	percent, busy := 100, false
	var allBytes, allObjects uint64
	var bulkUntil time.Time
	for web.Sleep(ctx, tick) == nil {
		metrics.Read(heap)
		recent, objects := heap[2].Value.Uint64()-allBytes, heap[3].Value.Uint64()-allObjects
		allBytes, allObjects = allBytes+recent, allObjects+objects
		if recent > bulkObjectBytes*objects && recent > calmBytes {
			bulkUntil = time.Now().Add(bulkLingers)
		}
		want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64(), time.Now().Before(bulkUntil))
		if tuneGC && want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
		switch {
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
//
// In bulk, while files pass, it grows by little. NATS pools the buffers of their chunks, and each stays
// for three collections: so the heap comes to several times what it may grow by.
func gcPercent(live, scanned uint64, bulk bool) int {
	const smallHeap, leastGrowth, bulkGrowth, step = 192 << 20, 48 << 20, 16 << 20, 2
	growth := max(leastGrowth, scanned, smallHeap-min(live, smallHeap))
	if bulk {
		growth = max(bulkGrowth, scanned)
	}
	percent := 100 * growth / max(live, 1)
	return int(min(max(percent, step), 100) / step * step)
}
