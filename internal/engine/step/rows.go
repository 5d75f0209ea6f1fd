package step

import (
	"fmt"
	"iter"

	"github.com/chatweir/chatweir/internal/engine/codec"
)

// Load reads the JSON row at key. It returns nil if there is none.
func Load[T any](r Reader, key string) (*T, error) {
	data := r.Get(key)
	if data == nil {
		return nil, nil
	}
	return Parse[T](data)
}

// Parse reads a JSON row.
func Parse[T any](data []byte) (*T, error) {
	row := new(T)
	if codec.Unmarshal(data, row) != nil { // the cause would quote message text
		return nil, fmt.Errorf("a stored %T is unreadable", row)
	}
	return row, nil
}

// Save writes row as JSON at key.
func Save[T any](tx Tx, key string, row *T) { tx.Set(key, codec.Marshal(row)) }

// Under visits the rows whose keys start with prefix, in order. It gives each key without the prefix.
func Under(r Reader, prefix string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		r.Scan(prefix, End(prefix), Ascending)(func(key string, value []byte) bool { return yield(key[len(prefix):], value) })
	}
}

// HasRows reports whether any key starts with prefix.
func HasRows(r Reader, prefix string) bool {
	for range Under(r, prefix) {
		return true
	}
	return false
}

// DeleteBefore removes the rows from a prefix up to a key, and reports whether there were any.
// It looks first, so that an idle service writes no frames.
func DeleteBefore(tx Tx, prefix, key string) bool {
	for range tx.Scan(prefix, key, Ascending) {
		tx.DeleteRange(prefix, key)
		return true
	}
	return false
}

// ManyReader is a [Reader] that can read neighbouring rows for less than a Get each.
type ManyReader interface {
	// GetMany is Get for each of the keys, which are in ascending order and have few other keys between them.
	GetMany(keys []string) [][]byte
}

// GetMany reads as a [ManyReader] does, from any reader.
func GetMany(r Reader, keys []string) [][]byte {
	if many, ok := r.(ManyReader); ok {
		return many.GetMany(keys)
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = r.Get(key)
	}
	return values
}
