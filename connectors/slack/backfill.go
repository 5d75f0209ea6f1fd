package slack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	// eventDelay is how long after its ts a message may still be on its way to the socket.
	eventDelay = time.Minute
	// maxMissed bounds the messages of one conversation that a backfill holds, and so takes.
	maxMissed = 5000
	// orderWait leaves time to acknowledge an event within Slack's three seconds.
	orderWait = time.Second
)

// checkpoint says that every message up to Until, by Slack's clock, is stored.
type checkpoint struct {
	BotUserID string    `json:"bot_user_id"`
	Until     time.Time `json:"until"`
}

// gap is the time between the checkpoint and a socket's start. The checkpoint
// stays until all of it is stored, so a backfill that is cut short runs again.
type gap struct {
	since  time.Time
	filled atomic.Bool
	// done holds the ids of the conversations that need no more reading.
	done sync.Map
	// waited holds those that a live event has waited for.
	waited sync.Map
}

func (s *session) findGap(ctx context.Context) error {
	data, err := s.inbox.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	var last checkpoint
	if web.Unmarshal(data, &last) != nil || last.BotUserID != s.self.UserID || s.Backfill == 0 {
		// A new bot must not answer what was said before it came.
		s.gap.since = s.openedAtSlack
		s.gap.filled.Store(true)
		return s.advance(ctx, s.opened)
	}
	s.gap.since = last.Until
	if limit := s.openedAtSlack.Add(-s.Backfill); last.Until.Before(limit) {
		s.log.Warn("the downtime was longer than backfill, so earlier messages are not fetched", "from", last.Until, "to", limit)
		s.gap.since = limit
	}
	return nil
}

// advance records that the gap is filled, and that the socket was alive at the given time.
func (s *session) advance(ctx context.Context, alive time.Time) error {
	until := s.openedAtSlack.Add(alive.Sub(s.opened) - eventDelay)
	if until.Before(s.gap.since) {
		until = s.gap.since
	}
	if err := s.inbox.Accept(ctx, web.JSON(checkpoint{s.self.UserID, until.UTC()})); err != nil {
		return fmt.Errorf("store the checkpoint: %w", err)
	}
	return nil
}

// fillGap reads history until it has succeeded. Live events flow meanwhile.
func (s *session) fillGap(ctx context.Context) error {
	pauses := web.NewBackoff(5*time.Second, 5*time.Minute)
	for !s.gap.filled.Load() {
		err := s.fillAll(ctx)
		if err == nil {
			s.gap.filled.Store(true)
			return s.advance(ctx, s.opened)
		}
		if ctx.Err() == nil {
			s.log.Warn("the backfill failed, and will be tried again", "error", err)
		}
		if err := web.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
	return nil
}

// fillAll returns the last failure. One conversation's does not hold up the others.
func (s *session) fillAll(ctx context.Context) (failed error) {
	// Each type is asked for alone, since each needs its own scope.
	for _, kind := range []struct{ listed, channelType string }{
		{"im", "im"}, {"mpim", "mpim"}, {"private_channel", "group"}, {"public_channel", "channel"},
	} {
		fields := url.Values{"types": {kind.listed}, "exclude_archived": {"true"}}
		err := s.pages(ctx, "users.conversations", fields, func(p *page) (bool, error) {
			for _, c := range p.Channels {
				if err := s.fill(ctx, c.ID, kind.channelType); err != nil {
					failed = err
				}
			}
			return true, ctx.Err()
		})
		if err := s.skipRefused(err, kind.listed); err != nil {
			failed = err
		}
	}
	return failed
}

// skipRefused logs and drops an error that no retry would cure.
func (s *session) skipRefused(err error, where string) error {
	if !web.IsRejected(err) {
		return err
	}
	s.log.Warn("messages from the downtime can't be fetched", "conversation", where, "error", err)
	return nil
}

// fillBefore lets a conversation's missed messages go ahead of a live one, if
// they come quickly. Otherwise they follow it, by fillGap.
func (s *session) fillBefore(ctx context.Context, payload []byte) {
	var p struct {
		Event header `json:"event"`
	}
	if s.gap.filled.Load() || web.Unmarshal(payload, &p) != nil || p.Event.Channel == "" {
		return
	}
	if _, waited := s.gap.waited.LoadOrStore(p.Event.Channel, nil); !waited {
		ctx, cancel := context.WithTimeout(ctx, orderWait)
		defer cancel()
		_ = s.fill(ctx, p.Event.Channel, p.Event.ChannelType)
	}
}

// missed is a message from history.
type missed struct {
	at   time.Time
	data json.RawMessage
}

// fill stores what a conversation got since the gap began, oldest first.
func (s *session) fill(ctx context.Context, id, channelType string) error {
	if _, done := s.gap.done.Load(id); done {
		return nil
	}
	found, err := s.history(ctx, id)
	if err != nil {
		return err
	}
	slices.SortStableFunc(found, func(a, b missed) int { return a.at.Compare(b.at) })
	// A reply that was also sent to the channel is in both lists.
	found = slices.CompactFunc(found, func(a, b missed) bool { return a.at.Equal(b.at) })
	meta := s.meta()
	meta[metaChannel], meta[metaChannelType] = id, channelType
	for batch := range slices.Chunk(found, 100) {
		events := make([]channel.Raw, len(batch))
		for i, m := range batch {
			events[i] = channel.Raw{Data: m.data, Meta: meta}
		}
		if err := s.inbox.Accept(ctx, nil, events...); err != nil {
			return fmt.Errorf("store missed messages: %w", err)
		}
	}
	s.gap.done.Store(id, nil)
	return nil
}

// history returns other people's messages since the gap began. It sets no
// lower bound on the request, because only a thread's first message, however
// old, tells of new replies: the last page shows those of recent threads.
func (s *session) history(ctx context.Context, id string) (found []missed, err error) {
	var threads []string
	read := func(p *page, inThread bool) (more bool, err error) {
		more = true
		for _, data := range p.Messages {
			m := web.Lenient[header](data) // Ingest reports what is wrong with it
			if !inThread && m.Subtype != "thread_broadcast" && parseTS(m.LatestReply).After(s.gap.since) {
				threads = append(threads, m.TS)
			}
			switch at := parseTS(m.TS); {
			case !at.After(s.gap.since):
				more = inThread // history runs newest first, a thread oldest first
			case m.User == s.self.UserID:
			case len(found) == maxMissed:
				s.log.Warn("a conversation got more messages during the downtime than are fetched", "conversation", id, "fetched", maxMissed)
				threads = nil
				return false, nil
			default:
				found = append(found, missed{at, data})
			}
		}
		return more, nil
	}
	err = s.pages(ctx, "conversations.history", url.Values{"channel": {id}}, func(p *page) (bool, error) { return read(p, false) })
	err = s.skipRefused(err, id)
	for i := 0; err == nil && i < len(threads); i++ {
		fields := url.Values{"channel": {id}, "ts": {threads[i]}, "oldest": {formatTS(s.gap.since)}}
		err = s.skipRefused(s.pages(ctx, "conversations.replies", fields, func(p *page) (bool, error) { return read(p, true) }), id)
	}
	return found, err
}
