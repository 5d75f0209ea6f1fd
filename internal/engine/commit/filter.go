package commit

import (
	"hash/maphash"

	"github.com/chatweir/chatweir/internal/engine/step"
)

const (
	// The first read that finds no row adds keysPerMiss of the kind's stored keys, which for most kinds is all. After
	// missesToReadOn such reads the rest is worth reading, and each adds as many again, so that no step waits for all of them.
	missesToReadOn, keysPerMiss = 2048, 512
	// A filter has a word for each keysPerWord keys. One that is full starts again eight times as large, up to 2 MiB.
	keysPerWord, fewestWords, mostWords = 8, 1 << 9, 1 << 18
)

// keyFilter knows most of the keys of one kind that Pebble lacks.
//
// Each new message looks for its own id among those that were seen and those that were sent, and finds nothing.
// Pebble must ask each of its levels to know that, and this Bloom filter one word of memory.
type keyFilter struct {
	// misses counts the reads for which Pebble had no row.
	misses int
	words  []uint64
	keys   int
	// The stored keys from unread on are not in the filter yet, unless it is whole.
	unread string
	whole  bool
}

// kindOf returns a key's first byte, with which each machine names a kind of row.
func kindOf(key string) string { return key[:min(len(key), 1)] }

var filterSeed = maphash.MakeSeed()

// place returns a key's word, and its four bits in that.
func (f *keyFilter) place(key string) (word *uint64, bits uint64) {
	hash := maphash.String(filterSeed, key)
	return &f.words[(hash>>32)%uint64(len(f.words))], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

// lacks reports whether Pebble surely has no such key.
func (f *keyFilter) lacks(key string) bool {
	if !f.whole && key >= f.unread {
		return false
	}
	word, bits := f.place(key)
	return *word&bits != bits
}

// add must be told of each key that is written to Pebble.
func (f *keyFilter) add(key string) {
	if f.words == nil {
		return
	}
	if word, bits := f.place(key); *word&bits != bits {
		*word |= bits
		f.keys++
	}
}

// missed follows a read of key for which Pebble had no row.
func (f *keyFilter) missed(stored step.Reader, key string) {
	f.misses++
	switch full := f.keys > keysPerWord*len(f.words); {
	case full && len(f.words) == mostWords:
		*f = keyFilter{misses: -f.keys} // it is tried again after a while, since many of those keys may have gone
	case full:
		*f = keyFilter{misses: f.misses, words: make([]uint64, 8*len(f.words))}
	case f.misses == 1:
		f.words = make([]uint64, fewestWords)
		f.readOn(stored, kindOf(key))
	case f.misses > missesToReadOn && !f.whole:
		f.readOn(stored, kindOf(key))
	}
}

func (f *keyFilter) readOn(stored step.Reader, kind string) {
	left := keysPerMiss
	for key := range stored.Scan(max(kind, f.unread), step.End(kind), step.Ascending) {
		if left == 0 {
			f.unread = key
			return
		}
		f.add(key)
		left--
	}
	f.whole = true
}
