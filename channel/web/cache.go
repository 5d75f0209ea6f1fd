package web

import (
	"cmp"
	"sync"
)

// Cache holds answers that a platform can be asked for again, such as a channel's type.
// Its zero value is ready, and it is safe for concurrent use.
type Cache[K comparable, V any] struct {
	// Keep is how many of its latest entries it is sure to keep, or 0 for 10,000. It holds at most twice as many.
	Keep int

	mu           sync.Mutex
	newer, older map[K]V
}

// Get returns the value of a key.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, found = c.newer[key]; !found {
		value, found = c.older[key]
	}
	return value, found
}

// Set stores the value of a key.
func (c *Cache[K, V]) Set(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := c.newer[key]; c.newer == nil || !found && len(c.newer) >= cmp.Or(c.Keep, 10_000) {
		c.newer, c.older = map[K]V{}, c.newer
	}
	c.newer[key] = value
}

// Delete forgets a key.
func (c *Cache[K, V]) Delete(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.newer, key)
	delete(c.older, key)
}

// Clear forgets all keys.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newer, c.older = nil, nil
}
