package commit

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
)

const (
	// A stage's changes go to Pebble once the rows that differ from it come to pendingBytes.
	// They also go once the frames since the last time have held replayBytes, which a start would have to apply again.
	pendingBytes, replayBytes = 2 << 20, 16 << 20
	// cachedBytes bounds what a stage keeps of the rows that it has read.
	cachedBytes = 2 << 20
	// rowOverhead is about what a row takes in memory, beyond its bytes.
	rowOverhead = 112
)

// pending is a stage's committed changes that Pebble doesn't have yet, and a cache of what it has.
//
// Most rows live for a few frames, or are rewritten in each. Gathered, only their last version is
// written, in order of key, and one that came and went in between is not written at all.
// The position is written with them, so a crash only lengthens the tail of the log to apply.
type pending struct {
	stored reader

	mu   sync.Mutex
	rows map[string]*row
	// changed lists the rows that differ from Pebble, in no order. ranges are applied before them.
	changed []*row
	ranges  []keyRange
	filters map[string]*keyFilter // by kind

	changedSize, cachedSize, replaySize int
}

// row is what memory knows of a key.
type row struct {
	key   string
	value []byte // nil if the key is absent
	// place is one more than its index in changed, or 0 if Pebble agrees with it.
	place int32
	// inPebble is false if Pebble is known to lack the key.
	inPebble bool
	// inserted is true for a row that began as an [step.Tx.Insert]. Its absence is not worth remembering.
	inserted bool
	// lives is how many more evictions it outlasts, plus one. It is 0 for a row that was never read.
	lives uint8
}

func (r *row) size() int { return len(r.key) + cap(r.value) + rowOverhead }

func (p *pending) Get(key string) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.rows[key]; r != nil {
		r.lives = 2
		return r.value
	}
	filter := p.filterOf(key)
	if filter.lacks(key) {
		return nil
	}
	value := p.stored.Get(key)
	if value == nil {
		filter.missed(p.stored, key)
	}
	r := &row{key: strings.Clone(key), value: value, inPebble: value != nil, lives: 1}
	p.rows[r.key] = r
	p.cachedSize += r.size()
	p.evict()
	return value
}

func (p *pending) filterOf(key string) *keyFilter {
	kind := kindOf(key)
	if p.filters[kind] == nil {
		p.filters[strings.Clone(kind)] = new(keyFilter)
	}
	return p.filters[kind]
}

// evict keeps the cache within its bound. The rows that were read only once go first.
func (p *pending) evict() {
	if p.cachedSize <= cachedBytes {
		return
	}
	for {
		for _, r := range p.rows {
			if r.place != 0 {
				continue
			}
			if r.lives--; r.lives == 0 {
				p.forget(r)
			}
			if p.cachedSize <= cachedBytes/3*2 {
				return
			}
		}
	}
}

// forget drops a row that Pebble agrees with.
func (p *pending) forget(r *row) {
	p.cachedSize -= r.size()
	delete(p.rows, r.key)
}

// markChanged and markAgreed move a row between the changes and the cache.
func (p *pending) markChanged(r *row) {
	p.changed = append(p.changed, r)
	r.place = int32(len(p.changed))
	p.changedSize, p.cachedSize = p.changedSize+r.size(), p.cachedSize-r.size()
}

func (p *pending) markAgreed(r *row) {
	end := len(p.changed) - 1
	last := p.changed[end]
	p.changed[r.place-1], last.place = last, r.place
	p.changed[end], p.changed, r.place = nil, p.changed[:end], 0
	p.changedSize, p.cachedSize = p.changedSize-r.size(), p.cachedSize+r.size()
	if r.lives == 0 || (r.inserted && r.value == nil) {
		p.forget(r)
	}
}

func (p *pending) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if p.flush() == nil { // a failure stays with the store
			p.stored.Scan(lo, hi, order)(yield)
		}
	}
}

// add takes a committed frame's changes.
func (p *pending) add(changes *overlay, position Position) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cleared := range changes.ranges {
		p.ranges = append(p.ranges, cleared)
		for _, r := range p.rows {
			if cleared.has(r.key) {
				r.inPebble = false
				p.apply(write{key: r.key})
			}
		}
	}
	for _, w := range changes.writes {
		if !w.void() {
			p.apply(w)
		}
	}
	p.apply(write{key: positionKey, value: codec.Marshal(&position)})
	p.replaySize += changes.size + rowOverhead
	if p.changedSize >= pendingBytes || p.replaySize >= replayBytes || len(p.ranges) > 0 { // Get knows no ranges
		return p.write()
	}
	p.evict()
	return nil
}

func (p *pending) apply(w write) {
	r := p.rows[w.key]
	if r == nil {
		r = &row{key: w.key, inPebble: !w.inserted, inserted: w.inserted}
		p.rows[w.key] = r
		p.cachedSize += r.size()
	}
	if r.place == 0 {
		p.markChanged(r)
	}
	p.changedSize += cap(w.value) - cap(r.value)
	r.value = w.value
	if r.value == nil && !r.inPebble {
		p.markAgreed(r)
	}
}

func (p *pending) flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.write()
}

func (p *pending) write() error {
	store := p.stored.store
	if err := store.Err(); err != nil || len(p.changed) == 0 {
		return err
	}
	batch := store.DB.NewBatch(pebble.WithInitialSizeBytes(p.changedSize), pebble.WithMaxRetainedSizeBytes(2*pendingBytes))
	defer batch.Close()
	key := append(make([]byte, 0, 128), p.stored.letter)
	var err error
	for _, r := range p.ranges {
		err = cmp.Or(err, batch.DeleteRange(append(key[:1], r.lo...), upper(key[0], r.hi), nil))
	}
	slices.SortFunc(p.changed, func(a, b *row) int { return strings.Compare(a.key, b.key) })
	for i, r := range p.changed {
		r.place = int32(i + 1)
		if key = append(key[:1], r.key...); r.value == nil {
			err = cmp.Or(err, batch.Delete(key, nil))
		} else {
			p.filterOf(r.key).add(r.key)
			err = cmp.Or(err, batch.Set(key, r.value, nil))
		}
	}
	if err == nil {
		err = commitOrCrash(batch)
	}
	if err != nil {
		store.fail(err)
		return store.Err()
	}
	for _, r := range slices.Backward(p.changed) {
		r.inPebble = r.value != nil
		p.markAgreed(r)
	}
	p.ranges, p.replaySize = nil, 0
	p.evict()
	return nil
}

// commitOrCrash keeps a panic of Pebble's from the guard around a step, which
// would blame the event and go on, while Pebble still holds its locks.
func commitOrCrash(batch *pebble.Batch) error {
	defer func() {
		if cause := recover(); cause != nil {
			go panic(cause)
			select {}
		}
	}()
	return batch.Commit(pebble.NoSync)
}
