package matrix

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/chatweir/chatweir/channel/web"
)

const (
	// maxGapPages bounds what is held of one room's gap.
	maxGapPages = 100
	// maxBeforeJoin is how many events are searched for the invite before a join.
	maxBeforeJoin = 1000
)

// newEvents returns, oldest first, the events of a room that are new to the bot: the
// timeline, and the gap before it if the server left one.
//
// The timeline of a room just joined reaches back into its history. Of that,
// only what came after the invite is for the bot, such as the first "hello" of
// a direct chat. It may be older than the sync token.
func (r *receiver) newEvents(ctx context.Context, room string, t timeline) ([]json.RawMessage, error) {
	w := backwardWalk{me: r.User, joined: -1}
	newestFirst := slices.Clone(t.Events)
	slices.Reverse(newestFirst)
	w.add(newestFirst)

	if !w.done && t.PrevBatch != "" && (t.Limited || w.joined >= 0) {
		err := r.fillGap(ctx, room, t.PrevBatch, &w)
		if web.IsRejected(err) {
			r.log.Error("Matrix messages may be skipped: the room's history can't be read", "room", room, "error", err)
		} else if err != nil {
			return nil, err
		}
	}
	if w.joined >= 0 && !w.done { // The invite is out of sight, so only what followed the join is new.
		w.events = w.events[:w.joined]
	}
	slices.Reverse(w.events)
	return w.events, nil
}

// fillGap walks on through the room's history.
func (r *receiver) fillGap(ctx context.Context, room, from string, w *backwardWalk) error {
	if w.joined < 0 {
		known, err := r.older(ctx, room, r.Since, 20) // It takes more than one, as a server may hide some.
		if err != nil {
			return err
		}
		if len(known.Chunk) > 0 {
			w.last = web.Lenient[roomEvent](known.Chunk[0]).ID
		}
	}
	for pages := 0; from != "" && !w.done; pages++ {
		if w.joined >= 0 && len(w.events)-w.joined >= maxBeforeJoin {
			break
		}
		if pages == maxGapPages {
			r.log.Error("Matrix messages are skipped: a room had too many while the bot was away", "room", room, "kept", len(w.events))
			break
		}
		p, err := r.older(ctx, room, from, pageSize)
		if err != nil {
			return err
		}
		w.add(p.Chunk)
		from = p.End
	}
	return nil
}

// backwardWalk collects a room's events from the newest back to the last that the bot knows, or to where it came in.
type backwardWalk struct {
	me     string
	events []json.RawMessage
	// last is the newest event before the sync token.
	last string
	// joined counts the events from the bot's join on. It is -1 until that is met.
	joined int
	done   bool
}

func (w *backwardWalk) add(newestFirst []json.RawMessage) {
	for _, data := range newestFirst {
		e := web.Lenient[roomEvent](data)
		isKnown := w.joined < 0 && w.last != "" && e.ID == w.last
		if w.done || isKnown {
			w.done = true
			return
		}
		w.events = append(w.events, data)
		if !e.isMembershipOf(w.me) {
			continue
		}
		now, before := web.Lenient[state](e.Content).Membership, web.Lenient[state](e.Unsigned.PrevContent).Membership
		switch {
		case now == "join" && before == "join": // The bot has a new name or picture.
		case now == "join" && before == "invite":
			w.joined = len(w.events)
		default:
			w.done = true
		}
	}
}
