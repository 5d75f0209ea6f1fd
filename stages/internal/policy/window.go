package policy

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
)

// Count adds a run to a window, the stored record of a minute's runs, unless it
// holds limit of them already. The runs of one second share an entry, with the
// time of the last: so a window stays small, and no minute ever holds more than limit.
func Count(window []byte, at time.Time, limit int) (next []byte, ok bool) {
	now, total, thisSecond := at.UnixMilli(), uint64(0), uint64(1)
	latest := now
	for in := (codec.Reader{Rest: window}); len(in.Rest) > 0 && in.Err == nil; {
		then, runs := int64(in.Uint()), in.Uint()
		if max(now-then, then-now) >= time.Minute.Milliseconds() { // either way, since clocks are set back too
			continue
		}
		if total += runs; then/1000 == now/1000 {
			thisSecond, latest = thisSecond+runs, max(latest, then)
		} else {
			next = codec.AppendUints(next, uint64(then), runs)
		}
	}
	if total >= uint64(limit) {
		return nil, false
	}
	return codec.AppendUints(next, uint64(latest), thisSecond), true
}
