package commit

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
)

const (
	// pendingBytes of a stage's changes are gathered before they go to Pebble.
	pendingBytes = 1 << 20
	// cachedBytes bounds what a stage keeps of the rows that it read from Pebble.
	cachedBytes = 1 << 20
	// entryOverhead is about what a row takes in a map, beyond its bytes.
	entryOverhead = 48
)

// pending is a stage's committed changes that Pebble doesn't have yet, and a cache of what it has.
//
// Most rows live for a few frames, or are rewritten in each. Gathered, only
// their last version is written, and in order of key, which is far cheaper.
// The position is written with them, so a crash only lengthens the tail of the log to apply.
type pending struct {
	stored reader

	mu      sync.Mutex
	changed map[string][]byte // nil deletes
	ranges  []keyRange        // applied before changed
	size    int

	cached     map[string][]byte
	cachedSize int
}

func (p *pending) Get(key string) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if value, ok := p.changed[key]; ok {
		return value
	}
	if value, ok := p.cached[key]; ok {
		return value
	}
	value := p.stored.Get(key)
	if p.cachedSize += len(key) + len(value) + entryOverhead; p.cachedSize > cachedBytes {
		clear(p.cached)
		p.cachedSize = 0
	}
	p.cached[key] = value
	return value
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
	for _, r := range changes.ranges {
		p.ranges = append(p.ranges, r)
		maps.DeleteFunc(p.changed, func(key string, _ []byte) bool { return r.has(key) })
	}
	for _, w := range changes.writes {
		p.changed[w.key] = w.value
	}
	p.size += changes.size + (len(changes.writes)+1)*entryOverhead
	p.changed[positionKey] = codec.Marshal(&position)
	if p.size >= pendingBytes || len(p.ranges) > 0 { // Get knows no ranges
		return p.write()
	}
	return nil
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
	batch := store.DB.NewBatch(pebble.WithInitialSizeBytes(p.size), pebble.WithMaxRetainedSizeBytes(4*pendingBytes))
	defer batch.Close()
	key := append(make([]byte, 0, 128), p.stored.letter)
	var err error
	for _, r := range p.ranges {
		err = cmp.Or(err, batch.DeleteRange(append(key[:1], r.lo...), upper(key[0], r.hi), nil))
	}
	for _, name := range slices.Sorted(maps.Keys(p.changed)) {
		if key = append(key[:1], name...); p.changed[name] == nil {
			err = cmp.Or(err, batch.Delete(key, nil))
		} else {
			err = cmp.Or(err, batch.Set(key, p.changed[name], nil))
		}
	}
	if err == nil {
		err = commitOrCrash(batch)
	}
	if err != nil {
		store.fail(err)
		return store.Err()
	}
	// What was just written is the best guess at what will be read, and takes the place of all that it outdates.
	clear(p.cached)
	p.cached, p.changed, p.ranges, p.size, p.cachedSize = p.changed, p.cached, nil, 0, 0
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
