package outbox

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxLabelBytes is as much of a label as any platform shows. Connectors shorten it further.
	maxLabelBytes = 300
	// promptForButtons stands above buttons that came with no text, which platforms refuse.
	promptForButtons = "Choose one:"
)

// question is the outbox's side of a payload with buttons. The stage record decides how it ends.
type question struct {
	// Token starts the token of each button, which ends with the button's position.
	Token string `json:"t"`
	// Numbered is true if the choices are a list in the text.
	Numbered bool `json:"n,omitempty"`
	// State is empty until the stage record has been told of the question, and again once it is withdrawn.
	State   schemas.QuestionState `json:"s,omitempty"`
	Expires millis                `json:"x,omitempty"`
	// Shown is true once the platform has taken all or some of the part with the choices, which is the last.
	Shown bool `json:"v,omitempty"`
	// ChoiceID and Label are the answer, and SenderID who gave it.
	ChoiceID string `json:"c,omitempty"`
	Label    string `json:"l,omitempty"`
	SenderID string `json:"b,omitempty"`
	// MessageID is the message that shows the buttons, and Message what it says, until they are replaced.
	MessageID string           `json:"m,omitempty"`
	Message   *schemas.Payload `json:"p,omitempty"`
}

func (q *question) closed() bool {
	return q != nil && q.State != "" && q.State != schemas.QuestionOpen
}

// row returns the question, which may be nil, as a delivery's row shows it.
func (q *question) row() *schemas.Question {
	if q == nil || q.State == "" {
		return nil
	}
	return &schemas.Question{State: q.State, ID: q.ChoiceID, SenderID: q.SenderID}
}

// label returns what a button says, on one line.
func label(button schemas.Button) string {
	text := strings.Join(strings.Fields(cmp.Or(strings.TrimSpace(button.Label), button.ID)), " ")
	if len(text) > maxLabelBytes {
		return fit.Text(text, maxLabelBytes) + "…"
	}
	return text
}

// literal returns the Markdown that a dialect renders as this plain text.
func literal(dialect markup.Dialect, text string) string {
	if !readsMarkdown(dialect) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if strings.ContainsRune("\\`*_~[]<>&#|!+-.)", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

func numberedList(buttons []schemas.Button, dialect markup.Dialect) string {
	lines := make([]string, len(buttons))
	for i, button := range buttons {
		lines[i] = strconv.Itoa(i+1) + ". " + literal(dialect, label(button))
	}
	return strings.Join(lines, "\n")
}

// textToRender returns a payload's text, with what its buttons add to it.
func textToRender(p *schemas.Payload, dialect markup.Dialect, numbered bool) string {
	if len(p.Buttons) == 0 {
		return p.Text
	}
	text := cmp.Or(strings.TrimSpace(p.Text), promptForButtons)
	if numbered {
		text += "\n\n" + numberedList(p.Buttons, dialect)
	}
	return text
}

// prepareQuestion gives a payload with buttons its tokens, which nobody can guess.
func (d *delivery) prepareQuestion(tx step.Tx, numbered bool) {
	if len(d.Payload.Buttons) == 0 || d.Templated {
		return
	}
	if d.Question == nil {
		d.Question = &question{Token: fmt.Sprintf("%016x%016x", tx.Rand().Uint64(), tx.Rand().Uint64())}
	}
	d.Question.Numbered = numbered
}

// showsChoices reports whether a part ends the text of a question that can still be answered.
func (d *delivery) showsChoices(s slot) bool {
	return d.Question != nil && !d.Question.closed() && s.kind == textPart && s.last
}

func (d *delivery) showsButtons(s slot) bool { return d.showsChoices(s) && !d.Question.Numbered }

func (d *delivery) buttons() []schemas.PartButton {
	buttons := make([]schemas.PartButton, len(d.Payload.Buttons))
	for i, button := range d.Payload.Buttons {
		buttons[i] = schemas.PartButton{Token: d.Question.Token + strconv.Itoa(i), Label: label(button), Style: button.Style}
	}
	return buttons
}

// numberChoices follows the refusal of a part with buttons: its text goes alone, and the choices follow as a list.
func (m *machine) numberChoices(tx step.Tx, a *account, d *delivery, code string) {
	dialect := a.settings.Delivery.Markup
	list, _ := render(dialect, numberedList(d.Payload.Buttons, dialect), a.settings.Delivery.MaxLength)
	if d.Chunks == 0 {
		addChunks(tx, d, []string{d.Payload.Text})
	}
	addChunks(tx, d, list)
	d.Parts += len(list)
	d.Question.Numbered = true
	d.LeftOut = append(d.LeftOut, omission{What: schemas.CanButtons, Code: code})
}

// openQuestion tells the stage record of a question whose choices are about to be sent. It shares a commit
// with the attempt, so the question is known before anyone can answer it.
func openQuestion(tx step.Tx, d *delivery) {
	feedQuestion(tx, d, tx.Now(), d.Question.Numbered)
}

// feedQuestion gives the stage record a question whose time counts from shownAt. If numbered is true, a typed message can answer it.
func feedQuestion(tx step.Tx, d *delivery, shownAt time.Time, numbered bool) {
	asked := &record.Question{DeliveryID: d.id, Plan: d.Plan, Numbered: numbered, ExpiresAt: shownAt.Add(d.Payload.Ask.Expiry()).UTC()}
	asked.Plan.Handle = ""
	for i, button := range d.buttons() {
		asked.Choices = append(asked.Choices, record.Choice{Token: button.Token, ID: cmp.Or(d.Payload.Buttons[i].ID, button.Label), Label: button.Label})
	}
	if ask := d.Payload.Ask; ask != nil && len(ask.Who) > 0 {
		asked.Who = ask.Who
	} else if d.Ref != "" && d.SenderID != "" {
		asked.Who = []string{d.SenderID}
	}
	d.Question.State, d.Question.Expires = schemas.QuestionOpen, toMillis(asked.ExpiresAt)
	feed(tx, d, d.Account, &record.SessionUpdate{Question: asked})
}

// postponeQuestion follows an attempt that showed nothing. While the question waits to be sent it doesn't expire,
// and a "yes" that the person types for another reason doesn't answer it.
func postponeQuestion(tx step.Tx, a *account, d *delivery) {
	if d.Question.row() != nil && !d.Question.Shown && d.Doubt == nil && !d.Erased && d.showsChoices(d.slot(d.Next)) {
		feedQuestion(tx, d, max(d.expiry(a.settings), toMillis(tx.Now())).time(), false)
	}
}

// choicesMayShow reports whether a person may be looking at the delivery's choices, whatever its status.
func (d *delivery) choicesMayShow() bool {
	if d.Question == nil {
		return false
	}
	report := d.reachOf(d.Parts - 1)
	return d.Doubt != nil || d.open() != nil || (d.Question.Shown && (report == nil || report.State != schemas.ReachFailed))
}

// withdrawQuestion does what the stage record does on the news of a failure: it takes back an open
// question that nobody can see. The tokens stay for a replay, which asks anew.
func (d *delivery) withdrawQuestion() {
	if q := d.Question; q != nil && !q.closed() && !d.choicesMayShow() {
		q.State, q.Expires, q.Shown = "", 0, false
	}
}

// reopenQuestion asks a withdrawn question again if the platform reports that its choices arrived after all.
func reopenQuestion(tx step.Tx, d *delivery) {
	q, report := d.Question, d.reachOf(d.Parts-1)
	if q != nil && q.State == "" && !d.Erased && report != nil && report.State != schemas.ReachFailed {
		q.Shown = true
		openQuestion(tx, d)
	}
}

// noteButtons follows a part that the platform has accepted. If that has the choices, it keeps what it takes to replace the buttons.
func noteButtons(r step.Reader, d *delivery, messageIDs []string) {
	s := d.slot(d.Next)
	if d.Question == nil || s.kind != textPart || !s.last {
		return
	}
	d.Question.Shown = true
	if d.Question.Numbered || len(messageIDs) == 0 || d.Erased {
		return
	}
	d.Question.MessageID = messageIDs[len(messageIDs)-1]
	d.Question.Message = &schemas.Payload{Text: chunk(r, d, s.index), Mentions: mentionsOf(r, d, s.index)}
}

// closeQuestion takes the stage record's word on how a question ended.
func (m *machine) closeQuestion(tx step.Tx, ending *record.QuestionEnding) error {
	d, err := read(tx, ending.DeliveryID)
	if d == nil || d.Question.closed() {
		return err
	}
	// It may have ended before the news of its failed send reached the stage record. A replay then can't ask it again.
	d.Question = cmp.Or(d.Question, new(question))
	q := d.Question
	q.State = schemas.QuestionExpired
	if !ending.Expired {
		q.State, q.SenderID = schemas.QuestionAnswered, ending.SenderID
	}
	if !d.Erased {
		q.ChoiceID, q.Label = ending.ChoiceID, ending.Label
	}
	if err := m.replaceButtons(tx, m.account(tx, d.group()), d); err != nil {
		return err
	}
	m.write(tx, d)
	return nil
}

// replaceButtons queues the edit that puts the choice in place of a closed question's buttons, if they show.
// The edit is a delivery of its own, so that it keeps to the lane, the rates and the retries.
func (m *machine) replaceButtons(tx step.Tx, a *account, d *delivery) error {
	q := d.Question
	if !q.closed() || q.Message == nil {
		return nil
	}
	edit := &delivery{id: tx.NewID()}
	edit.body = body{
		Channel: d.Channel, Account: d.Account, Origin: d.Origin, Plan: d.Plan, SenderID: d.SenderID, Created: toMillis(tx.Now()),
		Payload: *q.Message, Author: d.Author, Closes: d.id, MessageID: q.MessageID,
	}
	q.MessageID, q.Message = "", nil
	if !a.can(schemas.CanEdit) {
		return nil
	}
	if q.State == schemas.QuestionAnswered {
		edit.Payload.Text = withChoice(a, edit.Payload.Text, q.Label)
	}
	edit.Parts, edit.Hooked = 1, len(decidingHooks)
	return m.create(tx, a, edit, time.Time{})
}

// withChoice adds the chosen label to a rendered text, if there is room for it.
func withChoice(a *account, text, chosen string) string {
	dialect, length := a.settings.Delivery.Markup, a.settings.Delivery.MaxLength
	line, _ := render(dialect, "✓ "+literal(dialect, chosen), 0)
	if len(line) != 1 {
		return text
	}
	whole := text + "\n\n" + line[0]
	if length > 0 && markup.Length(whole) > length {
		return text
	}
	return whole
}
