package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneRuntime sets two of Go's defaults for this workload, unless the environment does. It returns when ctx ends.
func tuneRuntime(ctx context.Context) {
	// A dozen streams sync at once, and each sync keeps its processor for a
	// while. With few of them, the stages wait although the cores are idle.
	const leastProcessors = 8
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastProcessors {
		runtime.GOMAXPROCS(leastProcessors)
	}
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	for set := 100; ; {
		metrics.Read(heap)
		if percent := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()); percent != set {
			set = percent
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// gcPercent lets the heap grow by what a collection has to scan, and not by all that is
// live. Under load most of that is NATS's copy of the last ten seconds of the logs, which costs nothing to scan.
func gcPercent(live, scanned uint64) int {
	const leastGrowth, step = 48 << 20, 2
	percent := 100 * max(leastGrowth, scanned) / max(live, 1)
	return int(min(max(percent, step), 100) / step * step)
}
