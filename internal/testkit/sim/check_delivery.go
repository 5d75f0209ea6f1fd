package sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

// keptAttempts is how many attempts a row keeps.
const keptAttempts = 32

// checkOffered checks text at the moment that the connector is given it.
func (w *world) checkOffered(r *request) {
	d, said := w.delivery(r.DeliveryID), words(r.Text, r.Media)
	if r.To == watchedGroup || slices.ContainsFunc(said, func(word string) bool { return !isNotice(word) && strings.HasPrefix(word, observerMark) }) {
		w.violate(unseen, "%s shows %q, from a run that only observes", r, r.Text)
	}
	if len(said) == 0 || w.platform.replacesButtons(r) { // what it shows again has passed the hooks
		return
	}
	holds, fromAgent := 0, !isNotice(said[0]) && strings.HasPrefix(said[0], callMark)
	for _, hook := range []schemas.Hook{schemas.HookReplyPayloadSending, schemas.HookMessageSending} {
		if !w.alwaysHooks(hook) || (hook == schemas.HookReplyPayloadSending && !fromAgent) {
			continue
		}
		verdict := d.verdicts[hook]
		if verdict == schemas.HookHold {
			holds++
		}
		if verdict == "" || verdict == schemas.HookCancel || holds > d.approved || (verdict == schemas.HookRewrite && slices.ContainsFunc(strings.Fields(r.Text), isOriginalWord)) {
			w.violate(unseen, "%s shows %q, and the verdict of %s is %q", r, r.Text, hook, verdict)
		}
	}
}

// isOriginalWord reports whether a word is an author's, and in lower case as no hook has rewritten it.
func isOriginalWord(word string) bool { return !isNotice(word) && word != strings.ToUpper(word) }

// checkShown checks a message at the moment that it becomes visible.
func (w *world) checkShown(m *message) {
	d, copies := w.delivery(m.DeliveryID), 0
	for _, other := range w.platform.shown {
		switch {
		case other.DeliveryID != d.id:
			if len(m.words) > 0 && !isNotice(m.words[0]) && slices.Contains(other.words, m.words[0]) {
				w.violate(noDouble, "%s is visible in %s and in %s", m.words[0], other.Key, m.Key)
			}
		case other.is(m.Key):
			copies++
		case d.isQuestion && d.hasFiles: // the files go first, so that the choices come last, and the preview is deleted
		case other.preview() && m.Key == firstKey(d.id) && !d.uneditable && other.fate != noID && !d.resolved:
			copies++ // the preview should have become this part
		}
	}
	if copies > 0 {
		w.injected["a copy that was asked for"]++
	}
	if copies > d.asked && !w.ever(func(s settings) bool { return s.resend }) {
		w.violate(noDouble, "%s is visible %d times, and an operator asked for %d more", m.Key, copies+1, d.asked)
	}
}

// checkDeliveries compares what the outbox lists with what was owed, and with what is visible.
func (w *world) checkDeliveries() {
	rows, counts := map[string]*schemas.Delivery{}, map[string]map[schemas.DeliveryStatus]int{plainAccount: {}, richAccount: {}}
	for _, row := range query[schemas.Delivery](w, ops.OutboxList, schemas.OpRequest{}) {
		rows[row.ID] = row
		if row.Status != schemas.Sent && row.Status != schemas.Suppressed && row.Status != schemas.Cancelled {
			counts[row.Account][row.Status]++
		}
		if d := w.delivery(row.ID); row.Closes == "" && d.status != row.Status {
			w.violate(noLoss, "the delivery %s is %s, and its last stage event says %q", d.id, row.Status, d.status)
		}
	}
	for _, account := range w.status().Accounts {
		maps.DeleteFunc(account.Deliveries, func(_ schemas.DeliveryStatus, n int) bool { return n == 0 })
		if !maps.Equal(account.Deliveries, counts[account.Account]) {
			w.violate(noLoss, "status counts %v for %s, and the list %v", account.Deliveries, account.Account, counts[account.Account])
		}
	}
	for _, d := range w.deliveries {
		visible := slices.DeleteFunc(slices.Clone(w.platform.shown), func(m *message) bool { return m.DeliveryID != d.id || m.deleted })
		switch row := rows[d.id]; {
		case row != nil:
			w.checkRow(d, row, visible)
			w.checkQuestion(d, row)
		case len(visible) > 0:
			w.violate(recorded, "%s is visible, and the outbox has no row of it", visible[0].Key)
		case d.owed && d.reason != schemas.ReasonAdmissionRejected:
			w.violate(noLoss, "the delivery %s has neither a row nor a rejection", d.id)
		}
	}
}

func (w *world) checkRow(d *delivery, row *schemas.Delivery, visible []*message) {
	seen, parts := slices.Clone(d.withheld), 0
	for _, m := range visible {
		copies := count(visible, func(o *message) bool { return o.Key == m.Key })
		attempts := count(row.Attempts, func(a schemas.Attempt) bool {
			return a.Key == m.Key && a.Op == "" && (a.Status == schemas.AttemptSent || a.Status == schemas.AttemptPartial || a.Status == schemas.AttemptUnknown)
		})
		if copies > attempts && len(row.Attempts) < keptAttempts {
			w.violate(recorded, "%s is visible %d times, and its row has %d attempts that could have shown it", m.Key, copies, attempts)
		}
		if m.preview() && !m.final {
			continue
		}
		if parts++; m.fate != partial || m.final {
			seen = append(seen, m.words...)
		}
	}
	if d.resolved { // the status is the operator's word, right or wrong
		return
	}
	switch {
	case row.Status == schemas.Sent:
		missing := slices.DeleteFunc(slices.Clone(d.words), func(word string) bool { return slices.Contains(seen, word) || w.leftOut(row, word) })
		if len(missing) > 0 || parts == 0 {
			w.violate(noLoss, "the delivery %s is sent, and %v is not visible", d.id, missing)
		}
		if d.owed && d.asked == 0 && len(d.withheld) == 0 && count(seen, isAuthors) > count(d.words, isAuthors) && !w.ever(func(s settings) bool { return s.resend }) {
			w.violate(noDouble, "the delivery %s is %v, and shows as %v", d.id, d.words, seen)
		}
	case row.Status == schemas.Suppressed && d.owed && row.Reason != schemas.ReasonCancelledByHook && len(d.withheld) == 0:
		w.violate(noLoss, "the delivery %s is suppressed as %s, which nobody chose", d.id, row.Reason)
	case (row.Status == schemas.Failed || row.Status == schemas.Suppressed) && row.Reason != schemas.ReasonAdmissionRejected && parts > 0:
		w.violate(recorded, "the delivery %s is %s, and %d of its parts are visible", d.id, row.Status, parts)
	}
}

func isAuthors(word string) bool { return !isNotice(word) }

// leftOut reports whether a row says that it went without the file of that name.
func (w *world) leftOut(row *schemas.Delivery, name string) bool {
	return slices.ContainsFunc(row.LeftOut, func(o schemas.Omission) bool {
		return o.What == schemas.CanMedia && (o.Name == name || (o.Name == "" && w.erasing))
	})
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

// checkLanes checks that the first copies of a lane's parts appeared in the order that they were queued.
func (w *world) checkLanes() {
	for i, m := range w.platform.shown {
		d, earlier := w.delivery(m.DeliveryID), w.platform.shown[:i]
		if slices.ContainsFunc(earlier, func(o *message) bool { return o.Key == m.Key }) {
			continue
		}
		for _, before := range earlier {
			other, passed := w.delivery(before.DeliveryID), false
			switch {
			case before.account != m.account || before.To != m.To || before.ThreadID != m.ThreadID:
			case other == d:
				passed = before.Part.Part > m.Part.Part && !d.resolved
			case !d.outOfLine && !other.outOfLine:
				passed = other.queued > d.queued || other.handed > cmp.Or(d.handed, other.handed)
			}
			if passed {
				w.violate(inOrder, "%s became visible before %s", before.Key, m.Key)
			}
		}
	}
}
