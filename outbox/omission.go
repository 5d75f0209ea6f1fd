package outbox

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// omission is something of the payload that is not shown.
type omission struct {
	What schemas.Capability `json:"w"`
	Code string             `json:"c,omitempty"`
	// Item is the position of a media item, and Link the rendered address that is sent in its place.
	Item int    `json:"i,omitempty"`
	Link string `json:"l,omitempty"`
}

func (l *layout) omittedFile(item int) *omission {
	i := slices.IndexFunc(l.LeftOut, func(o omission) bool { return o.What == schemas.CanMedia && o.Item == item })
	if i < 0 {
		return nil
	}
	return &l.LeftOut[i]
}

// omissions returns what was left out, as operators and senders see it.
func (d *delivery) omissions() (all []schemas.Omission) {
	for _, o := range d.LeftOut {
		shown := schemas.Omission{What: o.What, Code: o.Code}
		if o.What == schemas.CanMedia && o.Item < len(d.Payload.Media) {
			shown.Name = d.Payload.Media[o.Item].Name
		}
		all = append(all, shown)
	}
	return all
}

// endIfUnsendable ends a delivery that is empty or malformed, or of which the connector can show nothing. It reports whether it did.
func (m *machine) endIfUnsendable(tx step.Tx, a *account, d *delivery) (bool, error) {
	if d.Payload.Empty() {
		return true, m.suppress(tx, a, d, schemas.ReasonEmpty)
	}
	if err := d.Payload.Check(); err != nil {
		d.Error = err.Error()
		return true, m.giveUp(tx, a, d, schemas.ReasonInvalid)
	}
	lacking := d.lacksForAnything(a)
	if d.Plan.ThreadID != "" && !a.can(schemas.CanThread) {
		lacking = schemas.CanThread
	}
	if lacking == "" {
		return false, nil
	}
	d.Code, d.Error = string(lacking), "delivery.capabilities lacks "+string(lacking)
	return true, m.giveUp(tx, a, d, schemas.ReasonUnsupported)
}

// lacksForAnything returns a capability without which the account can show nothing at all of the payload, or "".
func (d *delivery) lacksForAnything(a *account) (lacking schemas.Capability) {
	p := &d.Payload
	if strings.TrimSpace(p.Text) != "" || len(p.Buttons) > 0 || slices.ContainsFunc(p.Media, hasLink) {
		return ""
	}
	for _, need := range p.Needs() {
		switch {
		case need == schemas.CanSilent || need == schemas.CanMention: // they show nothing by themselves
		case a.can(need):
			return ""
		default:
			lacking = cmp.Or(lacking, need)
		}
	}
	return lacking
}

// failAsLeftOut ends a delivery of which everything had to be left out.
func (m *machine) failAsLeftOut(tx step.Tx, a *account, d *delivery) error {
	first := d.LeftOut[0]
	d.Code, d.Error = first.Code, cmp.Or(d.Error, "the "+string(first.What)+" had to be left out, and there is nothing else to show")
	if first.Code == schemas.ReasonUnsupported {
		return m.end(tx, a, d, schemas.Failed, schemas.ReasonUnsupported)
	}
	return m.end(tx, a, d, schemas.Failed, schemas.ReasonRejected)
}

// doWithout follows the refusal of a part's file, reaction or buttons, and goes on
// with a substitute or with the next part. It reports false if the part had none of those.
func (m *machine) doWithout(tx step.Tx, a *account, d *delivery, code string) bool {
	s := d.slot(d.Next)
	switch {
	case d.Erased:
		return false
	case s.kind == reactionPart:
		d.LeftOut = append(d.LeftOut, omission{What: schemas.CanReact, Code: code})
		d.nextPart()
	case s.kind == filePart && d.omittedFile(s.index) == nil:
		d.leaveOutFile(a, s.index, code)
		if text, _ := content(tx, d, d.Next); text == "" {
			d.nextPart()
		} else {
			d.startPart()
		}
	case d.showsButtons(s):
		m.numberChoices(tx, a, d, code)
		d.startPart()
	default:
		return false
	}
	return true
}
