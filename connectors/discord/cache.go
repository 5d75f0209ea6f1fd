package discord

import "sync"

// cache holds what can be asked of Discord again, or done without. It empties itself when it is full.
type cache[T any] struct {
	limit int

	mu   sync.Mutex
	byID map[snowflake]T
}

func (c *cache[T]) get(id snowflake) (value T, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found = c.byID[id]
	return value, found
}

func (c *cache[T]) set(id snowflake, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID == nil || len(c.byID) >= c.limit {
		c.byID = map[snowflake]T{}
	}
	c.byID[id] = value
}

func (c *cache[T]) forget(id snowflake) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byID, id)
}
