package whatif

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// report compares the events that come out of the players, and sums them up.
type report struct {
	*Options
	total   schemas.WhatIfSummary
	changes map[changeKey]*changeCount
	// leftOut counts the events that can't be compared, by the end of a sentence that says why.
	leftOut map[string]int
	seed    maphash.Seed
}

// changeKey is what the events of one [schemas.WhatIfChange] share.
type changeKey struct {
	channel, account string
	before, after    verdict
}

type verdict struct {
	admission     schemas.Admission
	reason, agent string
}

type changeCount struct {
	events  int
	senders map[uint64]struct{}
}

func newReport(options *Options) *report {
	return &report{
		Options: options, total: schemas.WhatIfSummary{Changes: []schemas.WhatIfChange{}, Caveats: []string{}},
		changes: map[changeKey]*changeCount{}, leftOut: map[string]int{}, seed: maphash.MakeSeed(),
	}
}

func (r *report) caveat(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(r.total.Caveats, sentence) {
		r.total.Caveats = append(r.total.Caveats, sentence)
	}
}

// whyNotComparable returns the end of a sentence about events like e, or "" if it can be compared.
func whyNotComparable(e *event, now *record.Record) string {
	switch then := e.then; {
	case then == nil:
		return "the outcome is not known, because there is none yet or its trace has expired"
	case e.unread:
		return "only the account's connector could read the platform's payload"
	case then.Outcome == schemas.EventError && then.EndedBy < record.Dispatch && then.Reason != schemas.ReasonRecordFailed:
		return "the stages failed at the time"
	case then.Reason == schemas.ReasonPaused && !now.Ended() && now.SessionKey != then.SessionKey:
		return "the session was paused, and the new config has another session there"
	}
	for _, note := range e.Notes {
		if note.Adapter {
			return "the account's adapter had a say, and whatif calls no adapter"
		}
	}
	return ""
}

// compare takes an event as the stage record has passed it on under the other config.
func (r *report) compare(p *player, e *event, now *record.Record) error {
	// The trace has the header as an erasure or a deletion has left it.
	header := cmp.Or(e.then, now)
	row := &schemas.WhatIfRow{
		Ref: now.Ref, Time: e.at, Channel: now.Channel, Account: now.Account, ConversationID: now.ConversationID,
		MessageID: now.MessageID, SenderID: now.SenderID, SenderName: header.SenderName, Preview: header.Preview,
	}
	if e.Deleted {
		row.Preview = ""
	}
	if !r.selects(row, header.Reason, now.Reason) {
		return nil
	}
	if r.total.Since.IsZero() || e.at.Before(r.total.Since) {
		r.total.Since = e.at
	}
	r.total.Until = later(r.total.Until, e.at)
	if why := whyNotComparable(e, now); why != "" {
		r.leftOut[why]++
		return nil
	}
	facts, err := now.Facts.Get()
	if err != nil {
		return err
	}
	row.Before, row.After = outcomes(e.then, now, facts)
	r.total.Compared++
	if runs(row.Before) {
		r.total.RunsBefore++
	}
	if runs(row.After) {
		r.total.RunsAfter++
		if r.Sampler != nil && !e.Deleted && facts.Kind == "" {
			r.Sampler.offer(p, e, now, row)
		}
	}
	if !Differs(row) {
		return nil
	}
	r.count(row)
	if r.Row == nil {
		return nil
	}
	return r.Row(row)
}

// selects applies the filter, whose reason may be that of either side. The span has applied its times.
func (r *report) selects(row *schemas.WhatIfRow, reasonBefore, reasonAfter string) bool {
	want := r.Filter
	want.Since, want.Until = time.Time{}, time.Time{}
	have := schemas.Filter{
		Channel: row.Channel, Account: row.Account, Ref: row.Ref, MessageID: row.MessageID, Sender: row.SenderID, SenderName: row.SenderName,
		Conversation: row.ConversationID, To: row.ConversationID, Search: row.Preview, Reason: reasonBefore,
	}
	if want.Reason == reasonAfter {
		have.Reason = reasonAfter
	}
	return step.Matches(want, have, row.Time)
}

func runs(outcome schemas.WhatIfOutcome) bool {
	return outcome.Admission == schemas.Dispatch || outcome.Admission == schemas.ObserveOnly
}

// outcomes returns what became of an event, and what would have. Where dispatch had the event
// then and would have it now, its part is taken as it was, since that depends on the agent.
func outcomes(then, now *record.Record, facts *record.Facts) (before, after schemas.WhatIfOutcome) {
	before = schemas.WhatIfOutcome{Admission: then.Admission, Reason: then.Reason, Agent: then.Agent, SessionKey: then.SessionKey}
	after = schemas.WhatIfOutcome{Admission: now.Admission, Reason: now.Reason, Agent: now.Agent, SessionKey: now.SessionKey}
	dispatchedThen := then.EndedBy >= record.Dispatch
	// These three are what dispatch ends an event with that was never to run.
	neverToRun := slices.Contains([]string{schemas.ReasonEdited, schemas.ReasonReaction, schemas.ReasonCommand}, then.Reason)
	switch {
	case now.Ended():
	case facts.NoRun != "":
		after.Admission, after.Reason = schemas.Handled, facts.NoRun
	case facts.Command != "" && (!dispatchedThen || (facts.CommandAuthorized && then.Reason == schemas.ReasonCommandDenied)):
		after.Admission, after.Reason = schemas.Handled, schemas.ReasonCommand
	case !dispatchedThen || (neverToRun && facts.Command == ""):
	case !runs(before): // it was merged, revoked or over budget, say, while it waited
		after.Admission, after.Reason = before.Admission, before.Reason
	case after.Admission == before.Admission && after.Agent == before.Agent:
		after.Reason = before.Reason
	}
	return before, after
}

// Differs reports whether the two sides of a row differ. The agent and the session count only for an event that runs.
func Differs(row *schemas.WhatIfRow) bool {
	before, after := &row.Before, &row.After
	if before.Admission != after.Admission || before.Reason != after.Reason || before.Error != after.Error || !slices.Equal(before.Replies, after.Replies) {
		return true
	}
	return runs(*before) && (before.Agent != after.Agent || before.SessionKey != after.SessionKey)
}

func verdictOf(outcome schemas.WhatIfOutcome) verdict {
	if !runs(outcome) {
		return verdict{outcome.Admission, outcome.Reason, ""}
	}
	return verdict{outcome.Admission, "", outcome.Agent}
}

func (r *report) count(row *schemas.WhatIfRow) {
	r.total.Changed++
	key := changeKey{row.Channel, row.Account, verdictOf(row.Before), verdictOf(row.After)}
	count := r.changes[key]
	if count == nil {
		count = &changeCount{senders: map[uint64]struct{}{}}
		r.changes[key] = count
	}
	count.events++
	count.senders[maphash.String(r.seed, row.SenderID)] = struct{}{}
}

// effect tells whether the sender gains or loses an answer. A message that is merged is answered with another.
func (k changeKey) effect() string {
	switch before, after := k.before.admission == schemas.Dispatch, k.after.admission == schemas.Dispatch; {
	case before == after || k.before.reason == schemas.ReasonMerged || k.after.reason == schemas.ReasonMerged:
		return schemas.EffectOther
	case after:
		return schemas.EffectGains
	}
	return schemas.EffectLoses
}

func (r *report) summary() *schemas.WhatIfSummary {
	for key, count := range r.changes {
		r.total.Changes = append(r.total.Changes, schemas.WhatIfChange{
			Effect: key.effect(), Channel: key.channel, Account: key.account, Events: count.events, Senders: len(count.senders),
			Before: schemas.WhatIfOutcome{Admission: key.before.admission, Reason: key.before.reason, Agent: key.before.agent},
			After:  schemas.WhatIfOutcome{Admission: key.after.admission, Reason: key.after.reason, Agent: key.after.agent},
		})
	}
	slices.SortFunc(r.total.Changes, func(a, b schemas.WhatIfChange) int {
		return cmp.Or(cmp.Compare(a.Effect, b.Effect), cmp.Compare(b.Events, a.Events), cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
	for _, why := range slices.Sorted(maps.Keys(r.leftOut)) {
		r.caveat("Left out, %d of the events: %s.", r.leftOut[why], why)
	}
	return &r.total
}
