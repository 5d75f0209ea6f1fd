package queue

import "github.com/chatweir/chatweir/internal/engine/step"

// Stored returns the entry under key with the time that it was put, for [Recent.Restore], or nil.
func (m Recent) Stored(r step.Reader, key string) []byte {
	number, _ := m.generation(r)
	if data := r.Get(m.key(number, key)); data != nil || number == 0 {
		return data
	}
	return r.Get(m.key(number-1, key))
}

// Restore puts back what Stored returned, unless the key has an entry.
func (m Recent) Restore(tx step.Tx, key string, stored []byte) {
	if m.Stored(tx, key) == nil {
		number, _ := m.generation(tx)
		tx.Set(m.key(number, key), stored)
	}
}
