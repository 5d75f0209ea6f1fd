package outbox

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// earlyReportRetention is how long a report waits for the answer to the send that it is about.
const earlyReportRetention = time.Hour

// reachOrder lists the states of reach. A report counts only if it comes later in this list than the one before.
var reachOrder = []schemas.ReachState{schemas.ReachSent, schemas.ReachFailed, schemas.ReachDelivered, schemas.ReachRead}

// partReach is the furthest that a platform has reported one part to have come.
type partReach struct {
	Part      int                `json:"p,omitempty"`
	State     schemas.ReachState `json:"s"`
	Code      string             `json:"c,omitempty"`
	Error     string             `json:"e,omitempty"`
	MessageID string             `json:"m,omitempty"`
	At        millis             `json:"n"`
}

func (p *partReach) beyond(other *partReach) bool {
	return other == nil || slices.Index(reachOrder, p.State) > slices.Index(reachOrder, other.State)
}

// resend is the replay of a delivery that was sent and then reported as failed.
type resend struct {
	// Failed lists the parts to send again, out of the Parts that there were.
	Failed []int `json:"f"`
	Parts  int   `json:"p"`
}

func (s *state) reachOf(part int) *partReach {
	i := slices.IndexFunc(s.Reach, func(p partReach) bool { return p.Part == part })
	if i < 0 {
		return nil
	}
	return &s.Reach[i]
}

// reach sums up the parts' reports: a failure if there is one, and else the furthest.
func (s *state) reach() *schemas.Reach {
	var sum *partReach
	for i := range s.Reach {
		p := &s.Reach[i]
		if p.State == schemas.ReachFailed {
			sum = p
			break
		}
		if p.beyond(sum) {
			sum = p
		}
	}
	if sum == nil {
		return nil
	}
	return &schemas.Reach{State: sum.State, Time: sum.At.time(), Code: sum.Code}
}

// failedParts returns the parts that the platform accepted and then failed to deliver.
func (s *state) failedParts() (parts []int) {
	for _, p := range s.Reach {
		if p.State == schemas.ReachFailed {
			parts = append(parts, p.Part)
		}
	}
	return parts
}

// undelivered reports whether a delivery was sent, has failed since, and waits for a person.
func (s *state) undelivered() bool {
	return s.Status == schemas.Sent && s.Reason == schemas.ReasonUndelivered
}

// takeReport notes what a platform says of a message. One that comes before the answer to its send waits for that.
func (m *machine) takeReport(tx step.Tx, r *record.Record, report *schemas.ReachReport) error {
	reported := partReach{State: report.State, Code: safeCode(report.Code), MessageID: fit.Text(report.MessageID, maxIDBytes), At: toMillis(tx.Now())}
	reported.Error = fit.Text(report.Error, maxErrorBytes)
	if !slices.Contains(reachOrder, reported.State) {
		return nil
	}
	key, message := report.Key, step.Key(r.Channel, r.Account, r.ConversationID, report.MessageID)
	if key == "" {
		stored, known := m.echoes.Get(tx, tx.Now(), message)
		if !known || len(stored) == 0 { // a preview has no key until it becomes the first part
			m.keepEarlyReport(tx, message, &reported)
			return nil
		}
		key = string(stored)
	}
	id, rest, _ := strings.Cut(key, ":")
	d, err := read(tx, id)
	if d == nil || d.Channel != r.Channel || d.Account != r.Account {
		return err
	}
	number, _, _ := strings.Cut(rest, ":")
	reported.Part, _ = strconv.Atoi(number) // a key with no number is no part's, which is checked next
	if !d.awaitsReport(reported.Part, key) {
		return nil
	}
	isNews := noteReach(tx, d, reported)
	if !isNews {
		return nil
	}
	return m.followReport(tx, m.account(tx, d.group()), d)
}

// awaitsReport reports whether key is that of a part which has been tried, and has not been sent again under another key.
func (d *delivery) awaitsReport(part int, key string) bool {
	tried := part < d.Next || (part == d.Next && d.Tries > 0)
	if part >= 0 && d.Resend != nil && !slices.Contains(d.Resend.Failed, part) { // it keeps the key of an earlier round
		return key == partKey(d.id, part, 0) || strings.HasPrefix(key, partKey(d.id, part, 0)+":")
	}
	return part >= 0 && tried && key == d.key(sendPart, part)
}

func (m *machine) earlyReport(tx step.Tx, message string) *partReach {
	stored, ok := m.earlyReports.Get(tx, tx.Now(), message)
	if !ok {
		return nil
	}
	report, _ := step.Parse[partReach](stored) // an unreadable one is as good as none
	return report
}

func (m *machine) keepEarlyReport(tx step.Tx, message string, report *partReach) {
	if report.beyond(m.earlyReport(tx, message)) {
		m.earlyReports.Put(tx, message, codec.Marshal(report))
	}
}

// noteReach adds a report to a row, unless that would move its part backwards. It reports whether it did.
func noteReach(tx step.Tx, d *delivery, reported partReach) bool {
	known := d.reachOf(reported.Part)
	if d.Erased {
		reported.Error = "" // a platform may quote the text
	}
	switch {
	case !reported.beyond(known):
		return false
	case known == nil:
		d.Reach = append(d.Reach, reported)
	default:
		reported.MessageID = cmp.Or(reported.MessageID, known.MessageID)
		*known = reported
	}
	event := newEvent(d, schemas.EventReach)
	event.Reason, event.Code = string(reported.State), reported.Code
	tx.Emit(event)
	return true
}

// followReport stores a row that has a new report, which may settle its doubt or change whether it needs a person.
func (m *machine) followReport(tx step.Tx, a *account, d *delivery) error {
	reopenQuestion(tx, d)
	switch {
	case d.reportSettlesDoubt() && needsPerson(d.Status):
		return m.settleParked(tx, a, d)
	case d.reportSettlesDoubt() && d.InLane && d.NextAt != 0: // its turn in the lane settles it
		m.clearAlarm(tx, d)
		m.lanes.Unpark(tx, d.lane())
	case d.Status == schemas.Sent && !d.Erased && d.undelivered() != (len(d.failedParts()) > 0):
		d.markUndelivered()
		feedEnd(tx, d)
		m.expireLate(tx, d)
		m.save(tx, d)
		return nil
	}
	m.write(tx, d)
	return nil
}

// markUndelivered makes the cause in a sent delivery say whether a part has failed since.
func (d *delivery) markUndelivered() {
	if failed := d.failedParts(); len(failed) > 0 {
		report := d.reachOf(failed[0])
		d.Reason, d.Code, d.Error = schemas.ReasonUndelivered, report.Code, report.Error
	} else if d.Reason == schemas.ReasonUndelivered {
		d.Reason, d.Code, d.Error = "", "", ""
	}
}

func (d *delivery) reportSettlesDoubt() bool {
	return d.Doubt != nil && d.Doubt.Work != postPreview && d.reachOf(d.Next) != nil
}

// applyReport ends a doubt by the platform's report on its part, and reports whether that part arrived.
func (m *machine) applyReport(tx step.Tx, a *account, d *delivery) (arrived bool) {
	report := *d.reachOf(d.Next)
	if report.State == schemas.ReachFailed {
		d.Doubt, d.Code, d.Error = nil, report.Code, cmp.Or(report.Error, "the platform reported that it failed")
		return false
	}
	answer := outcome{ConnectorAnswer: schemas.ConnectorAnswer{Status: schemas.AttemptSent}}
	if report.MessageID != "" {
		answer.MessageIDs = []string{report.MessageID}
	}
	m.recordVisible(tx, a, d, d.Doubt.Work, &answer)
	return true
}

// settleInLane is applyReport for a delivery whose turn it is.
func (m *machine) settleInLane(tx step.Tx, a *account, d *delivery) error {
	arrived := m.applyReport(tx, a, d)
	if !arrived {
		return m.giveUp(tx, a, d, schemas.ReasonUndelivered)
	}
	return m.proceed(tx, a, d)
}

// settleParked is applyReport for a delivery that had ended in doubt. The parts behind that one are queued.
func (m *machine) settleParked(tx step.Tx, a *account, d *delivery) error {
	parkedForDoubt := d.Reason == schemas.ReasonUnconfirmed
	arrived := m.applyReport(tx, a, d)
	d.Dispatched = false // its message_sent went out when it was parked
	switch {
	case !arrived:
		return m.giveUp(tx, a, d, schemas.ReasonUndelivered)
	case d.complete():
		return m.finish(tx, a, d)
	case !parkedForDoubt: // it was also cancelled, denied or too late
		return m.giveUp(tx, a, d, d.Reason)
	}
	m.rejoin(tx, a, d)
	m.setStatus(tx, d, d.Status, d.Reason)
	return nil
}

// startResend prepares the replay of the parts that the platform reported as failed. They get
// new keys, since the platform has seen the old ones and its reports on those may still come.
func (d *delivery) startResend(tx step.Tx) {
	failed := d.failedParts()
	d.Reach = slices.DeleteFunc(d.Reach, func(p partReach) bool { return p.State == schemas.ReachFailed })
	d.Round++
	if d.Next < d.Parts { // the parts from Next on have no receipt, and are sent in any case
		failed = slices.DeleteFunc(failed, func(part int) bool { return part >= d.Next })
		if len(failed) == 0 {
			return
		}
		for part := d.Next; part < d.Parts; part++ {
			failed = append(failed, part)
		}
	}
	d.Resend = &resend{Failed: failed, Parts: d.Parts}
	d.Next, d.Hooked = 0, len(decidingHooks)
	forgetParts(tx, d)
}

// skipDeliveredParts moves a resend past the parts that did arrive. If the config has
// changed how the payload is cut, those can't be told apart, and all are sent.
func (d *delivery) skipDeliveredParts() {
	for d.Resend != nil && d.Resend.Parts == d.Parts && d.Next < d.Parts && !slices.Contains(d.Resend.Failed, d.Next) {
		d.Next++
	}
}
