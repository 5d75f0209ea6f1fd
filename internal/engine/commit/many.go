package commit

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// This file makes each layer of the state a [step.ManyReader].

func (o *overlay) GetMany(keys []string) [][]byte {
	values := step.GetMany(o.base, keys)
	for i, key := range keys {
		if at, ok := o.index[key]; ok {
			values[i] = o.writes[at].value
		} else if o.cleared(key) {
			values[i] = nil
		}
	}
	return values
}

// GetMany keeps nothing that it reads, since so many rows would push the others out of the cache.
func (p *pending) GetMany(keys []string) [][]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	values := p.stored.GetMany(keys)
	for i, key := range keys {
		if r := p.rows[key]; r != nil {
			values[i] = r.value
		}
	}
	return values
}

// GetMany seeks once in each of Pebble's levels, as a Get does, and steps on from there.
func (r reader) GetMany(keys []string) [][]byte {
	values := make([][]byte, len(keys))
	if len(keys) == 0 {
		return values
	}
	it, err := r.source.NewIter(&pebble.IterOptions{LowerBound: append([]byte{r.letter}, keys[0]...), UpperBound: upper(r.letter, keys[len(keys)-1]+"\x00")})
	if err != nil {
		r.store.fail(err)
		return values
	}
	for i, ok := 0, it.First(); ok; ok = it.Next() {
		key := it.Key()[1:]
		for keys[i] < string(key) { // the upper bound keeps i within keys
			i++
		}
		if keys[i] == string(key) {
			values[i] = bytes.Clone(it.Value())
		}
	}
	if err := it.Close(); err != nil {
		r.store.fail(err)
	}
	return values
}
