package sim

import (
	"iter"

	"github.com/cockroachdb/pebble/v2"
)

// stock is what runs share, one after the other, only because it is slow to make. Nothing in it bears on a run's course.
type stock struct {
	cache *pebble.Cache
	// idle holds coroutines whose stacks have grown already.
	idle []*coroutine
}

func newStock() *stock { return &stock{cache: pebble.NewCache(8 << 20)} }

func (s *stock) close() {
	s.cache.Unref()
	for _, c := range s.idle {
		c.stop()
	}
}

// coroutine runs one function after another. It yields whether the present one has ended.
type coroutine struct {
	fn    func()
	next  func() (ended, alive bool)
	stop  func()
	yield func(ended bool) bool
}

// coroutineFor returns a coroutine that starts fn when it is next resumed.
func (s *stock) coroutineFor(fn func()) (c *coroutine) {
	if last := len(s.idle) - 1; last >= 0 {
		c, s.idle = s.idle[last], s.idle[:last]
		c.fn = fn
		return c
	}
	c = &coroutine{fn: fn}
	c.next, c.stop = iter.Pull(func(yield func(bool) bool) {
		c.yield = yield
		for more := true; more; more = yield(true) {
			c.fn()
			c.fn = nil // or it would keep its run in memory
		}
	})
	return c
}

// resume reports whether the function has returned. After a panic it never does, so the coroutine is not used again.
func (c *coroutine) resume() (ended bool) {
	ended, _ = c.next()
	return ended
}
