package matrix

import "sync"

// cacheSize is how many of its latest entries a cache is sure to keep. It holds at most twice as many.
const cacheSize = 10_000

// cache remembers what can be looked up again. Its zero value is ready to use.
type cache[Key comparable, Value any] struct {
	mu           sync.Mutex
	newer, older map[Key]Value
}

func (c *cache[Key, Value]) get(key Key) (Value, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found := c.newer[key]
	if !found {
		value, found = c.older[key]
	}
	return value, found
}

func (c *cache[Key, Value]) put(key Key, value Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newer == nil || len(c.newer) >= cacheSize {
		c.newer, c.older = map[Key]Value{}, c.newer
	}
	c.newer[key] = value
}

func (c *cache[Key, Value]) forget(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.newer, key)
	delete(c.older, key)
}
