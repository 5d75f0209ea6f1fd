package web

import "sync"

// Cache holds answers that a platform can be asked for again, such as a
// channel's type. It empties itself when it is full, and is safe for concurrent use.
type Cache[K comparable, V any] struct {
	// Limit is the most entries that it holds.
	Limit int

	mu      sync.Mutex
	entries map[K]V
}

// Get returns the value of a key.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found = c.entries[key]
	return value, found
}

// Set stores the value of a key.
func (c *Cache[K, V]) Set(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := c.entries[key]; c.entries == nil || !found && len(c.entries) >= c.Limit {
		c.entries = map[K]V{}
	}
	c.entries[key] = value
}

// Delete forgets a key.
func (c *Cache[K, V]) Delete(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}
