package outbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// Texts up to these sizes, in bytes, are rendered inside the frame. Raw text is only split.
const shortText, shortRawText = 512, 8 << 10

// mentionLength is the room that a part keeps for each mention that the connector writes into it.
const mentionLength = 24

// layout is how a payload was cut into parts. It is stored, so that a new config
// can't change the parts half way. Their order is the reaction, the files, the text.
type layout struct {
	// Parts is 0 until the text is rendered. Chunks is how many rendered texts
	// are stored; with none, the payload's text is its own one chunk.
	Parts  int `json:"p,omitempty"`
	Chunks int `json:"q,omitempty"`
	// TextFirst reverses the order, because a preview already stands for the text's start.
	TextFirst bool `json:"f,omitempty"`
	Reacts    bool `json:"re,omitempty"`
	// Templated is true if the template takes the text's place, as one part.
	Templated bool `json:"te,omitempty"`
	// Captioned is true if the text has no part of its own, and goes with the last file.
	Captioned bool `json:"ca,omitempty"`
	// Partless lists, in order, the media items that were left out and have no link to send in their place.
	Partless []int      `json:"pa,omitempty"`
	LeftOut  []omission `json:"lo,omitempty"`
}

type partKind int

const (
	textPart partKind = iota
	filePart
	reactionPart
)

// slot is what one part holds. index is the position of its chunk or its media item.
type slot struct {
	kind  partKind
	index int
	// last is true for the last part of its kind.
	last bool
}

func (d *delivery) slot(part int) slot {
	files, reactions := max(len(d.Payload.Media)-len(d.Partless), 0), 0
	if d.Reacts {
		reactions = 1
	}
	texts := d.Parts - files - reactions
	chunk, file, reaction := part-reactions-files, part-reactions, 0
	if d.TextFirst {
		chunk, file, reaction = part, part-texts, d.Parts-1
	}
	switch {
	case d.Reacts && part == reaction:
		return slot{kind: reactionPart}
	case file < 0 || file >= files:
		return slot{textPart, chunk, chunk == texts-1}
	}
	item := file
	for _, skipped := range d.Partless {
		if skipped <= item {
			item++
		}
	}
	return slot{filePart, item, file == files-1}
}

// chunk returns the nth rendered text.
func chunk(r step.Reader, d *delivery, n int) string {
	if d.Chunks == 0 {
		return d.Payload.Text
	}
	return string(r.Get(chunkKey(d.id, n)))
}

// content returns the text and the media item of a part. A file that was left out has become its link.
func content(r step.Reader, d *delivery, part int) (text string, media []schemas.Media) {
	s := d.slot(part)
	switch {
	case s.kind == reactionPart || (s.kind == textPart && d.Templated):
		return "", nil
	case s.kind == textPart:
		return chunk(r, d, s.index), nil
	case s.last && d.Captioned:
		text = chunk(r, d, 0)
	}
	if omitted := d.omittedFile(s.index); omitted != nil {
		return strings.TrimSpace(omitted.Link + "\n" + text), nil
	}
	return text, d.Payload.Media[s.index : s.index+1 : s.index+1]
}

// mentionsOf returns the ids that a chunk may notify: those that it names, and on the first chunk also those that none names.
func mentionsOf(r step.Reader, d *delivery, n int) (ids []string) {
	for _, id := range d.Payload.Mentions {
		namedIn := 0
		for i := range d.Chunks {
			if strings.Contains(chunk(r, d, i), "@"+strings.TrimPrefix(id, "@")) {
				namedIn = i
				break
			}
		}
		if namedIn == n {
			ids = append(ids, id)
		}
	}
	return ids
}

// prepare runs the hooks and renders the text. It reports whether the parts are ready now.
func (m *machine) prepare(tx step.Tx, a *account, d *delivery) (ready bool, err error) {
	if i, ok := nextHook(a, d); ok {
		m.askHook(tx, a, d, i)
		return false, nil
	}
	ended, err := m.endIfUnsendable(tx, a, d)
	if ended {
		return false, err
	}
	if m.windowClosed(tx, a, d) {
		d.Code, d.Error = schemas.CodeWindowClosed, "the reply window is closed: until this person writes again, the platform takes only a template"
		return false, m.giveUp(tx, a, d, schemas.ReasonRejected)
	}
	numbered := !a.can(schemas.CanButtons)
	dialect, length := a.settings.Delivery.Markup, a.settings.Delivery.MaxLength
	if limiter, ok := a.settings.Adapter.(channel.ButtonLimiter); ok && len(d.Payload.Buttons) > 0 && !numbered {
		length = min(cmp.Or(length, limiter.MaxButtonText()), limiter.MaxButtonText())
	}
	if a.can(schemas.CanMention) {
		length -= min(len(d.Payload.Mentions)*mentionLength, length/2)
	}
	text := textToRender(&d.Payload, dialect, numbered)
	if len(text) <= shortText || (dialect == markup.Raw && len(text) <= shortRawText) {
		chunks, failure := render(dialect, text, length)
		return m.split(tx, a, d, rendering{chunks, numbered, failure})
	}
	f := m.startFlight(tx, a, d, prepare)
	tx.Go(f.key, func(context.Context, func(step.Step) error) step.Step {
		chunks, failure := render(dialect, text, length)
		return m.endFlight(f, func(tx step.Tx, d *delivery) error {
			if d.revision() == f.revision {
				ready, err := m.split(tx, a, d, rendering{chunks, numbered, failure})
				if !ready {
					return err
				}
			}
			m.requeue(tx, d)
			return nil
		})
	})
	return false, nil
}

// rendering is a payload's text in the account's markup, cut to its limit.
type rendering struct {
	chunks []string
	// numbered is true if the text ends with the choices of the payload's buttons.
	numbered bool
	failure  error
}

func render(dialect markup.Dialect, text string, length int) (chunks []string, err error) {
	err = guard.Call(func() error {
		chunks = markup.Parts(dialect, text, length)
		return nil
	})
	return chunks, err
}

// readsMarkdown reports whether a dialect is rendered from Markdown, so that plain text must be escaped for it.
func readsMarkdown(dialect markup.Dialect) bool {
	return dialect != "" && dialect != markup.Raw && dialect != markup.Chat && dialect != markup.Markdown
}

// split fixes a delivery's parts. It reports whether there are any.
func (m *machine) split(tx step.Tx, a *account, d *delivery, text rendering) (ready bool, err error) {
	if text.failure != nil {
		d.Error = fit.Text(text.failure.Error(), maxErrorBytes)
		return false, m.giveUp(tx, a, d, schemas.ReasonInternalError)
	}
	forgetParts(tx, d)
	chunks := text.chunks
	if d.drafting() {
		chunks = chunks[:min(len(chunks), 1)]
	} else {
		d.Hooked = len(decidingHooks)
	}
	texts := len(chunks)
	if !d.Payload.OnlyText() {
		texts = d.layOutExtras(a, chunks)
		d.prepareQuestion(tx, text.numbered)
	}
	d.Parts += texts
	switch {
	case d.Parts == 0 && len(d.LeftOut) > 0:
		return false, m.failAsLeftOut(tx, a, d)
	case d.Parts == 0:
		return false, m.suppress(tx, a, d, schemas.ReasonEmpty)
	}
	if !d.drafting() && d.Preview != nil && d.Preview.MessageID != "" {
		d.Preview.Stale = d.Preview.Stale || texts == 0 || !d.canGrowFromPreview()
		d.TextFirst = !d.Preview.Stale
	}
	if len(chunks) != 1 || chunks[0] != d.Payload.Text {
		addChunks(tx, d, chunks)
	}
	d.skipDeliveredParts()
	return true, nil
}

// layOutExtras plans the parts of all but the text, and returns how many parts the text needs beside them.
func (d *delivery) layOutExtras(a *account, chunks []string) (texts int) {
	p := &d.Payload
	leaveOut := func(what schemas.Capability, code string) {
		d.LeftOut = append(d.LeftOut, omission{What: what, Code: code})
	}
	for _, need := range p.Needs() {
		hasSubstitute := need == schemas.CanMedia || need == schemas.CanButtons || need == schemas.CanSilent
		if !a.can(need) && !hasSubstitute {
			leaveOut(need, schemas.ReasonUnsupported)
		}
	}
	if p.React != "" && a.can(schemas.CanReact) {
		d.Reacts = d.reactionTarget() != ""
		if d.Reacts {
			d.Parts++
		} else {
			leaveOut(schemas.CanReact, "no_message")
		}
	}
	d.layOutFiles(a)
	d.Templated = p.Template != nil && a.can(schemas.CanTemplate)
	if d.Templated {
		if len(p.Buttons) > 0 {
			leaveOut(schemas.CanButtons, "template")
		}
		return 1
	}
	d.Captioned = len(chunks) == 1 && d.fitsCaption(a, chunks[0])
	if d.Captioned {
		return 0
	}
	return len(chunks)
}

// canGrowFromPreview reports whether editing the preview into the first part would show the payload rightly.
// An edit notifies nobody, and buttons must come last.
func (d *delivery) canGrowFromPreview() bool {
	p := &d.Payload
	return !d.Templated && len(p.Mentions) == 0 && (len(p.Buttons) == 0 || (len(p.Media) == 0 && !d.Reacts))
}

// reactionTarget returns the message that the payload's reaction goes on.
func (b *body) reactionTarget() string { return cmp.Or(b.MessageID, b.Plan.ReplyToID) }

// nextPart moves on from a part that is done with.
func (d *delivery) nextPart() {
	d.Next++
	d.startPart()
	d.skipDeliveredParts()
}

// startPart clears what belonged to the part before.
func (s *state) startPart() {
	s.Tries, s.Retries, s.Doubt, s.PartlyVisible, s.Upload = 0, 0, nil, false, nil
}

// partMessage fills in what part Next shows.
func partMessage(r step.Reader, a *account, d *delivery, part *schemas.Part) {
	part.Text, part.Media = content(r, d, d.Next)
	switch s := d.slot(d.Next); {
	case s.kind == reactionPart:
		part.MessageID, part.Emoji = d.reactionTarget(), strings.TrimSpace(d.Payload.React)
	case s.kind == filePart:
		d.Upload.addTo(part)
	case d.Templated:
		part.Template = d.Payload.Template
	default:
		if d.showsButtons(s) {
			part.Buttons = d.buttons()
		}
		if a.can(schemas.CanMention) {
			part.Mentions = mentionsOf(r, d, s.index)
		}
	}
}

// maxCaption returns how long a text the adapter can show with a file.
func maxCaption(adapter channel.Adapter, item schemas.Media) (length int) {
	if captioner, ok := adapter.(channel.Captioner); ok {
		_ = guard.Call(func() error { // after a panic the text has a part of its own
			length = captioner.MaxCaption(item)
			return nil
		})
	}
	return length
}
