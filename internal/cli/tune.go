package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/chatweir/chatweir/channel/web"
)

// tuneCollector fits GOGC to the load until ctx ends, unless the environment sets it.
func tuneCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const tick = 200 * time.Millisecond
	// Messages are made of small objects. When a tick allocates much, and in large objects, files are passing through.
	const bulkBytes, bulkObjectBytes, bulkLingers = 3 << 20, 2 << 10, 3 * time.Second

	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/allocs:objects"}}
	percent := 100
	var allBytes, allObjects uint64
	var bulkUntil time.Time
	for web.Sleep(ctx, tick) == nil {
		metrics.Read(heap)
		recent, objects := heap[2].Value.Uint64()-allBytes, heap[3].Value.Uint64()-allObjects
		allBytes, allObjects = allBytes+recent, allObjects+objects
		if recent > bulkObjectBytes*objects && recent > bulkBytes {
			bulkUntil = time.Now().Add(bulkLingers)
		}
		want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64(), time.Now().Before(bulkUntil))
		if want != percent {
			percent = want
			debug.SetGCPercent(percent)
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
