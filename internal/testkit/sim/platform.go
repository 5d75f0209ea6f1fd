package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
)

// platform is the far side of both connectors: the truth about what people see.
type platform struct {
	*world
	// posted holds every message that it has taken, and shown those that became visible, in that order.
	posted, shown []*message
	calls         int
}

type message struct {
	*request
	id    string
	words []string
	// remembered is when the platform stops deduplicating by its key.
	remembered       time.Time
	visible, deleted bool
	// final is true for a preview that was edited into the first part.
	final bool
	// asks is true if it is the last part of a question, which a later delivery edits when that ends.
	asks bool
	// isLastPart is true if it shows the last part of its delivery.
	isLastPart bool
}

func firstKey(deliveryID string) string { return deliveryID + ":0" }

func (m *message) preview() bool { return strings.HasSuffix(m.Key, ":preview") }

// is reports whether the message is the one that a key stands for.
func (m *message) is(key string) bool {
	return m.Key == key || (m.final && key == firstKey(m.DeliveryID))
}

func (m *message) answer() (channel.Result, error) {
	result := channel.Result{MessageIDs: []string{m.id}}
	switch m.fate {
	case noID:
		result.MessageIDs = nil
	case partial:
		return channel.Result{}, channel.Partial(result, "cut", nil)
	}
	return result, nil
}

func (p *platform) post(r *request) (channel.Result, error) {
	for _, m := range slices.Backward(p.posted) {
		if m.Key == r.Key && p.clock().Before(m.remembered) && p.settings().idempotentFor > 0 {
			p.inject("deduplicated by key", r)
			p.show(m)
			return m.answer()
		}
	}
	m := &message{request: r, id: "p" + strconv.Itoa(len(p.posted)+1), words: words(r.Text, r.Media), remembered: p.peak(r.made).Add(p.settings().idempotentFor)}
	p.posted = append(p.posted, m)
	p.land(r, func() { p.show(m) })
	return m.answer()
}

// land makes a change visible: at once, or within the grace after its deadline.
func (p *platform) land(r *request, change func()) {
	if r.fate != landsLate {
		change()
		return
	}
	p.later(r.Deadline.Sub(p.clock())+p.between(0, grace), func() {
		if p.peak(r.made).Before(r.Deadline.Add(grace)) {
			change()
		}
	})
}

func (p *platform) show(m *message) {
	if !m.visible {
		p.say("the platform shows %s as %s", m.Key, m.id)
		p.checkShown(m)
		m.visible, p.shown = true, append(p.shown, m)
		p.noteChoices(m, m.request)
	}
}

// noteChoices is told that a message now shows the part of a request, which may be the one with a question's choices.
func (p *platform) noteChoices(m *message, r *request) {
	d := p.delivery(r.DeliveryID)
	if r.showsChoices() {
		d.questionShown = true
		p.answerQuestion(r)
	}
	m.isLastPart = r.Part.Part == r.Parts-1 && !strings.Contains(r.Key, ":preview")
	m.asks = r.showsChoices() || (d.isQuestion && m.isLastPart)
}

// replacesButtons reports whether a request is the edit that takes a question's buttons away.
func (p *platform) replacesButtons(r *request) bool {
	return slices.ContainsFunc(p.shown, func(m *message) bool { return m.id == r.MessageID && m.DeliveryID != r.DeliveryID })
}

// target returns the message that an edit or a deletion names.
func (p *platform) target(r *request) (*message, error) {
	i := slices.IndexFunc(p.shown, func(m *message) bool { return m.id == r.MessageID })
	if i < 0 || (p.shown[i].DeliveryID != r.DeliveryID && !p.shown[i].standsForQuestion(p.delivery(p.shown[i].DeliveryID))) {
		p.violate(recorded, "%s names the message %q, which is not its delivery's", r, r.MessageID)
	}
	if i < 0 || p.shown[i].deleted {
		return nil, channel.Rejected("not_found", nil)
	}
	return p.shown[i], nil
}

func (p *platform) edit(r *request) (channel.Result, error) {
	m, err := p.target(r)
	if err == nil {
		p.land(r, func() {
			p.say("the platform edits %s by %s", m.id, r.Key)
			m.words, m.final = words(r.Text, nil), m.final || r.Key == firstKey(m.DeliveryID)
			if r.DeliveryID != m.DeliveryID {
				p.injected["buttons give way to the choice"]++
				m.words = words(r.Text, m.Media)
			} else if !m.asks {
				p.noteChoices(m, r)
			}
		})
	}
	return channel.Result{}, err
}

func (p *platform) remove(r *request) (channel.Result, error) {
	m, err := p.target(r)
	if err == nil {
		p.land(r, func() {
			p.say("the platform deletes %s", m.id)
			m.deleted = true
		})
	}
	return channel.Result{}, err
}

// search sees only what is visible, so it calls a send that is still on its way not sent.
func (p *platform) search(r *request) (channel.Result, error) {
	for _, m := range slices.Backward(p.shown) {
		if m.is(r.Key) {
			p.inject("reconcile finds it", r)
			if m.Key != r.Key {
				return channel.Result{MessageIDs: []string{m.id}}, nil
			}
			return m.answer()
		}
	}
	p.inject("reconcile finds nothing", r)
	return channel.Result{}, channel.NotDispatched("not_found", nil)
}
