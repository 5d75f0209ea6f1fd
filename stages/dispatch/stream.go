package dispatch

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/cut"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/internal/text/replytext"
	"github.com/chatweir/chatweir/schemas"
)

// Sizes are in UTF-16 units, and never more than the account's max_length.
const (
	minBlock, maxBlock = 800, 1200
	minDraft, maxDraft = 200, 800
	// unlimitedPart stands in for a max_length of 0.
	unlimitedPart = 64 << 10
	// showAfter is how long blocks wait for another to join them, and a preview for more text.
	showAfter = time.Second
	// listenEvery is how often the deltas of a busy agent are looked at.
	listenEvery = 100 * time.Millisecond
)

// inflow is where an attempt's deltas collect. Only one that follows a quiet
// spell is posted to the machine, which then looks by itself until the next
// quiet spell. So a quick agent costs ten steps a second and never waits for a commit.
type inflow struct {
	mu      sync.Mutex
	text    strings.Builder
	fresh   bool  // a delta has come since the last look
	watched bool  // another look is due
	refusal error // why no more deltas are taken
}

// add takes a delta, and reports whether the machine must be told to look.
func (f *inflow) add(delta string) (unwatched bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refusal == nil && f.text.Len()+len(delta) > schemas.MaxReplyBytes {
		f.refusal = errReplyTooLong
	}
	if f.refusal != nil {
		return false, f.refusal
	}
	f.text.WriteString(delta)
	unwatched, f.fresh, f.watched = !f.watched, true, true
	return unwatched, nil
}

// look returns the text so far. If it is fresh, the caller must look again.
func (f *inflow) look() (text string, fresh bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fresh, f.watched, f.fresh = f.fresh, f.fresh, false
	return f.text.String(), fresh
}

// close returns the whole text, or why it isn't whole.
func (f *inflow) close() (text string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err, f.refusal = f.refusal, step.ErrCancelled
	return f.text.String(), err
}

// streamer decides what of an attempt's text shows before the attempt ends. It
// lives in memory: a crash repeats the run from its start, or interrupts it.
type streamer struct {
	mode  config.Streaming
	limit int
	// text is all that is safe to show so far.
	text string

	// For blocks, text is sent, then held for others to join, then pending a break.
	sent          []string
	held, pending string

	// For a preview, how many bytes of text are showing, and since when.
	shown   int
	shownAt time.Time
}

func (m *dispatcher) newStreamer(u *run) *streamer {
	account := m.replyAccount(u)
	if account == nil {
		return &streamer{mode: config.StreamOff}
	}
	s := &streamer{mode: account.Delivery.Streaming, limit: account.Delivery.MaxLength}
	if s.limit <= 0 {
		s.limit = unlimitedPart
	}
	hooked := slices.Contains(account.Hooks, schemas.HookReplyPayloadSending) || slices.Contains(account.Hooks, schemas.HookMessageSending)
	if s.mode == config.StreamPreview && hooked { // nothing may show before the hooks have seen it
		s.mode = config.StreamBlocks
	}
	return s
}

// listen takes the deltas that have come, and reports whether there were any.
func (m *dispatcher) listen(tx step.Tx, u *run) bool {
	soFar, fresh := u.inflow.look()
	if !fresh {
		return false
	}
	m.load(u.lane.Group).presence.Answered(tx)
	m.awaitAgent(tx, u)
	tx.Wake(u.runID+listenWake, tx.Now().Add(listenEvery), func(tx step.Tx) error { m.listen(tx, u); return nil })
	if u.stream == nil {
		u.stream = m.newStreamer(u)
	}
	s := u.stream
	if s.mode != config.StreamBlocks && s.mode != config.StreamPreview {
		return true
	}
	// Safe lets "No" through, which may yet become a lower-case NO_REPLY.
	text := replytext.Safe(wholeRunes(soFar))
	if len(text) <= len(s.text) || replytext.MaybeSilent(strings.ToUpper(fit.Text(text, 64))) && len(text) <= 64 {
		return true
	}
	grown := text[len(s.text):]
	if s.text = text; s.mode == config.StreamBlocks {
		m.streamBlocks(tx, u, grown)
	} else {
		m.streamPreview(tx, u)
	}
	return true
}

// wholeRunes leaves out a last character of which only the first bytes have come.
func wholeRunes(text string) string {
	for at := len(text) - 1; at >= max(0, len(text)-utf8.UTFMax); at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRuneInString(text[at:]) {
			return text[:at]
		}
	}
	return text
}

func (m *dispatcher) streamBlocks(tx step.Tx, u *run, grown string) {
	s := u.stream
	// Past the bounds of an answer's payloads, the rest waits for the run's end and goes as one.
	for s.pending += grown; len(u.Deliveries) < maxReplyPayloads && len(u.Deliveries)*len(u.channelContext) < maxReplyContexts; {
		block, rest := replytext.Block(s.pending, minBlock, min(maxBlock, s.limit))
		if s.pending = rest; block == "" {
			return
		}
		if s.held != "" && cut.Length(s.held)+len("\n\n")+cut.Length(block) > s.limit {
			m.sendHeld(tx, u)
		}
		s.held = joinTexts("\n\n", s.held, block)
		tx.Wake(u.runID+showWake, tx.Now().Add(showAfter), func(tx step.Tx) error {
			// A limit under the usual sizes makes smaller blocks, which must not wait for ever.
			if cut.Length(s.held) >= min(minBlock, s.limit/2) {
				m.sendHeld(tx, u)
			}
			return nil
		})
	}
}

// sendHeld commits a block. From here on the run can't be made again.
func (m *dispatcher) sendHeld(tx step.Tx, u *run) {
	s := u.stream
	u.emitInterim(tx, u.deliver(tx, &u.progress, schemas.Payload{Text: s.held}, true))
	m.saveProgress(tx, u)
	s.sent, s.held = append(s.sent, s.held), ""
}

func (m *dispatcher) streamPreview(tx step.Tx, u *run) {
	s := u.stream
	// A preview is one part. Twice its size leaves room for markup that rendering takes out.
	text := s.text[:cut.Fit(s.text, 2*s.limit)]
	unshown := text[min(s.shown, len(text)):]
	if cut.Blank(unshown) {
		return
	}
	size, due := cut.Length(unshown), s.shownAt.Add(showAfter)
	enough := size >= min(maxDraft, s.limit) || (size >= min(minDraft, s.limit) && strings.Contains(unshown, "\n\n"))
	if !enough && tx.Now().Before(due) && !tx.Now().Before(s.shownAt) {
		tx.Wake(u.runID+showWake, due, func(tx step.Tx) error { m.streamPreview(tx, u); return nil })
		return
	}
	if u.Preview == "" {
		u.Preview = tx.NewID()
		m.saveProgress(tx, u)
	}
	preview := u.signal(record.Preview)
	preview.DeliveryID, preview.Payload.Text, preview.FromAgent = u.Preview, text, true
	u.emitInterim(tx, preview)
	s.shown, s.shownAt = len(text), tx.Now()
}

// sentText returns the blocks that are committed. s may be nil.
func (s *streamer) sentText() string {
	if s == nil {
		return ""
	}
	return strings.Join(s.sent, "\n\n")
}

// unsent returns what is left to deliver of an answer, less NO_REPLY. s may be nil.
func (s *streamer) unsent(streamed string, answer []schemas.Payload) []schemas.Payload {
	if len(answer) == 0 {
		answer = []schemas.Payload{{Text: streamed}}
	}
	payloads := make([]schemas.Payload, 0, len(answer))
	for i, p := range answer {
		if p.Text = replytext.Strip(p.Text); i == 0 && s != nil && len(s.sent) > 0 {
			p.Text = s.afterSent(p.Text)
		}
		if p.Text != "" || len(p.Media) > 0 {
			payloads = append(payloads, p)
		}
	}
	return payloads
}

// afterSent takes the committed blocks off a closing text that starts by
// repeating them. Any other text stands in for the unsent deltas as it is.
func (s *streamer) afterSent(text string) string {
	rest := text
	if more, ok := strings.CutPrefix(text, s.text); ok {
		rest = joinTexts("\n\n", s.held, s.pending+more)
	} else if over, ok := strings.CutPrefix(s.text, text); ok && text != "" && strings.Trim(over, "* \t\r\n") == "" {
		rest = joinTexts("\n\n", s.held, s.pending[:max(0, len(s.pending)-len(over))]) // it led up to a NO_REPLY
	} else {
		for word := range strings.FieldsSeq(s.sentText()) {
			if rest, ok = strings.CutPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), word); !ok {
				return text
			}
		}
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
	}
	return strings.TrimRightFunc(rest, unicode.IsSpace)
}
