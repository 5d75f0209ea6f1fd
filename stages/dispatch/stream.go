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
// An attempt starts with a look due, so an answer that comes at once costs no step, and no preview.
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

func (m *dispatcher) newStreamer(run *run) *streamer {
	account := m.replyAccount(run)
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

func (m *dispatcher) listenSoon(tx step.Tx, run *run) {
	tx.Wake(run.runID+listenWake, tx.Now().Add(listenEvery), m.stepOf(run, func(tx step.Tx) { m.listen(tx, run) }))
}

// listen takes the deltas that have come, and reports whether there were any.
func (m *dispatcher) listen(tx step.Tx, run *run) bool {
	soFar, fresh := run.attempt.inflow.look()
	if !fresh {
		return false
	}
	attempt := run.attempt
	if soFar != "" { // a heartbeat shows that the agent is there, but not that it can answer
		attempt.load.peer.Answered(tx, attempt.call)
	}
	m.awaitAgent(tx, run, attempt.Report().Heartbeat)
	m.listenSoon(tx, run)
	if run.stream == nil {
		run.stream = m.newStreamer(run)
	}
	s := run.stream
	if s.mode != config.StreamBlocks && s.mode != config.StreamPreview {
		return true
	}
	// Safe lets "No" through, which may yet become a lower-case NO_REPLY.
	text := replytext.Safe(wholeRunes(soFar))
	if len(text) <= len(s.text) || replytext.MaybeSilent(strings.ToUpper(fit.Text(text, 64))) && len(text) <= 64 {
		return true
	}
	grown := text[len(s.text):]
	s.text = text
	if s.mode == config.StreamBlocks {
		m.streamBlocks(tx, run, grown)
	} else {
		m.streamPreview(tx, run)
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

func (m *dispatcher) streamBlocks(tx step.Tx, run *run, grown string) {
	s := run.stream
	s.pending += grown
	// Past the bounds of an answer's payloads, the rest waits for the run's end and goes as one.
	for len(run.Deliveries) < maxReplyPayloads && len(run.Deliveries)*len(run.channelContext()) < maxReplyContexts {
		block, rest := replytext.Block(s.pending, minBlock, min(maxBlock, s.limit))
		s.pending = rest
		if block == "" {
			return
		}
		if s.held != "" && cut.Length(s.held)+len("\n\n")+cut.Length(block) > s.limit {
			m.sendHeld(tx, run)
		}
		s.held = fit.Join("\n\n", s.held, block)
		tx.Wake(run.runID+showWake, tx.Now().Add(showAfter), m.stepOf(run, func(tx step.Tx) {
			// A limit under the usual sizes makes smaller blocks, which must not wait for ever.
			if cut.Length(s.held) >= min(minBlock, s.limit/2) {
				m.sendHeld(tx, run)
			}
		}))
	}
}

// sendHeld commits a block. From here on the run can't be made again.
func (m *dispatcher) sendHeld(tx step.Tx, run *run) {
	s := run.stream
	block := run.deliver(tx, &run.progress, schemas.Payload{Text: s.held}, true)
	run.emitInterim(tx, block)
	m.rememberReplies(tx, run, block)
	run.endDelay(tx)
	m.saveProgress(tx, run)
	s.sent, s.held = append(s.sent, s.held), ""
}

func (m *dispatcher) streamPreview(tx step.Tx, run *run) {
	s := run.stream
	// A preview is one part. Twice its size leaves room for markup that rendering takes out.
	text := s.text[:cut.Fit(s.text, 2*s.limit)]
	unshown := text[min(s.shown, len(text)):]
	if cut.Blank(unshown) {
		return
	}
	size, due := cut.Length(unshown), s.shownAt.Add(showAfter)
	enough := size >= min(maxDraft, s.limit) || (size >= min(minDraft, s.limit) && strings.Contains(unshown, "\n\n"))
	if !enough && tx.Now().Before(due) && !tx.Now().Before(s.shownAt) {
		tx.Wake(run.runID+showWake, due, m.stepOf(run, func(tx step.Tx) { m.streamPreview(tx, run) }))
		return
	}
	if run.Preview == "" {
		run.Preview = tx.NewID()
		run.endDelay(tx)
		m.saveProgress(tx, run)
	}
	preview := run.signal(record.Preview)
	preview.DeliveryID, preview.Payload.Text, preview.FromAgent = run.Preview, text, true
	run.emitInterim(tx, preview)
	s.shown, s.shownAt = len(text), tx.Now()
}

// unsent returns what is left to deliver of an answer, less NO_REPLY. s may be nil.
func (s *streamer) unsent(streamed string, answer []schemas.Payload) []schemas.Payload {
	firstText := slices.IndexFunc(answer, func(p schemas.Payload) bool { return p.Text != "" })
	switch {
	case len(answer) == 0:
		answer, firstText = []schemas.Payload{{Text: streamed}}, 0
	case firstText < 0 && slices.ContainsFunc(answer, func(p schemas.Payload) bool { return !p.OnlyText() }):
		// Files or buttons alone add to the streamed text. Only a closing text, even an empty one, takes its place.
		answer[0].Text, firstText = streamed, 0
	}
	payloads := make([]schemas.Payload, 0, len(answer))
	for i, p := range answer {
		p.Text = replytext.Strip(p.Text)
		if i == firstText && s != nil && len(s.sent) > 0 {
			p.Text = s.afterSent(p.Text)
		}
		if !p.Empty() {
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
		rest = fit.Join("\n\n", s.held, s.pending+more)
	} else if over, ok := strings.CutPrefix(s.text, text); ok && text != "" && strings.Trim(over, "* \t\r\n") == "" {
		rest = fit.Join("\n\n", s.held, s.pending[:max(0, len(s.pending)-len(over))]) // it led up to a NO_REPLY
	} else {
		for word := range strings.FieldsSeq(strings.Join(s.sent, " ")) {
			if rest, ok = strings.CutPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), word); !ok {
				return text
			}
		}
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
	}
	return strings.TrimRightFunc(rest, unicode.IsSpace)
}
