package queue

import (
	"encoding/binary"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Recent is a durable map whose entries expire. It keeps two generations, each
// spanning one retention, and drops the older whole. So an entry costs one
// write and no index, and the disk holds at most two retentions' worth.
//
// It holds nothing in memory: another stage may read it through a view.
type Recent struct {
	Prefix    string
	Retention func() time.Duration
}

// generation is the number of the newer generation, and when it began.
func (m Recent) generation(r step.Reader) (number uint64, began time.Time) {
	in := codec.Reader{Rest: r.Get(m.Prefix + "g")}
	return in.Uint(), time.UnixMilli(int64(in.Uint()))
}

func (m Recent) key(generation uint64, key string) string {
	return m.Prefix + "e" + string(rune('0'+generation%2)) + key
}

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

// Get returns the value that was put under key within the retention.
func (m Recent) Get(r step.Reader, now time.Time, key string) (value []byte, ok bool) {
	data := m.Stored(r, key)
	in := codec.Reader{Rest: data}
	if put := time.UnixMilli(int64(in.Uint())); data == nil || now.Sub(put) > m.Retention() {
		return nil, false
	}
	return in.Rest, true
}

// Put stores a value, which may be empty.
func (m Recent) Put(tx step.Tx, key string, value []byte) {
	number, _ := m.generation(tx)
	tx.Set(m.key(number, key), append(binary.AppendUvarint(make([]byte, 0, 8+len(value)), uint64(tx.Now().UnixMilli())), value...))
}

// Start begins the sweeping that frees expired entries.
func (m Recent) Start(tx step.Tx) {
	begin := func(tx step.Tx, number uint64) {
		tx.Set(m.Prefix+"g", codec.AppendUints(nil, number, uint64(tx.Now().UnixMilli())))
	}
	if tx.Get(m.Prefix+"g") == nil {
		begin(tx, 0)
	}
	step.Sweep(tx, m.Prefix, m.Retention, func(tx step.Tx, before time.Time) (bool, error) {
		// Everything in the older generation was put before the newer began.
		if number, began := m.generation(tx); began.Before(before) {
			older := m.key(number+1, "")
			tx.DeleteRange(older, step.End(older))
			begin(tx, number+1)
		}
		return false, nil
	})
}
