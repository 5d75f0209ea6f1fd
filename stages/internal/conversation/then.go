package conversation

import (
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Then is [Before] for an event of the past, which came at a time. partial is true if entries that it would return have been forgotten.
func Then(r step.Reader, request *schemas.Context, ref string, at time.Time, exchanges, maxBytes int) (past Past, partial bool, err error) {
	var entries []stored
	err = walk(r, request.SessionID, func(e stored) bool {
		entries = append(entries, e)
		return true
	})
	if err != nil {
		return nil, false, err
	}
	// An event that waited saw the answers that were written meanwhile, so its own entry marks the place better than its time.
	own := slices.IndexFunc(entries, func(e stored) bool { return e.Ref == ref && e.Role == schemas.RoleUser })
	for i, e := range entries {
		later := i <= own || (own < 0 && !e.written.Before(at))
		if later || e.isIn(request, ref) {
			continue
		}
		maxBytes -= e.size
		if maxBytes < 0 || exchanges == 0 {
			exchanges = 0
			break
		}
		if !e.Notice && (e.Status == "" || e.Status == schemas.Unknown || e.Status == schemas.PartialFailed) {
			past = append(past, e.Entry)
		}
		if e.Opens {
			exchanges--
		}
	}
	slices.Reverse(past)
	h, _, err := loadHead(r, request.SessionID)
	return past, exchanges > 0 && h.rings[mainRing].first > 0, err
}
