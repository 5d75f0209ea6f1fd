package outbox

import (
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// refusal is why admission rejects a delivery.
type refusal struct{ code, detail string }

// byPolicy puts a destination to the config, and to the operators' denials.
func byPolicy(r step.Reader, settings *roster.Account, to channel.Destination) *refusal {
	switch {
	case !settings.Delivery.Enabled:
		return &refusal{"disabled", "delivery.enabled is false"}
	case settings.Delivery.DenyTo.Has(to.To):
		return &refusal{"deny_to", "the destination is in delivery.deny_to"}
	}
	if denials, err := loadRules(r, denyPrefix+to.To); err != nil || denials.on(to.Channel, to.Account) {
		return &refusal{"denied", "an operator denied the destination; outbox allow undoes that"}
	}
	return nil
}

func byAdapter(settings *roster.Account, phase channel.Phase, to channel.Destination) *refusal {
	admitter, ok := settings.Adapter.(channel.Admitter)
	if !ok {
		return nil
	}
	if err := guard.Call(func() error { return admitter.Admit(phase, to) }); err != nil {
		return &refusal{"adapter", fit.Text(err.Error(), maxErrorBytes)}
	}
	return nil
}

// admit decides on a delivery. Policy is asked every time, so that a denial
// also stops what is queued; the adapter only until it has agreed in this boot.
// A removed account admits all: its deliveries are held, and asked about when it returns.
func (m *machine) admit(tx step.Tx, a *account, phase channel.Phase, d *delivery) *refusal {
	if a.removed {
		return nil
	}
	if why := byPolicy(tx, a.settings, d.destination()); why != nil || d.Boot == m.boot {
		return why
	}
	return byAdapter(a.settings, phase, d.destination())
}

// reject fails a stored delivery that admission turned away. A doubt stays on
// the row, so that a later replay doesn't take the part for unsent.
func (m *machine) reject(tx step.Tx, a *account, d *delivery, why *refusal) error {
	if d.Status.Ended() && d.Reason == schemas.ReasonAdmissionRejected && d.Code == why.code { // a replay that changes nothing is no new end
		return nil
	}
	d.Code, d.Error = why.code, why.detail
	return m.giveUp(tx, a, d, schemas.ReasonAdmissionRejected)
}

// rules say which accounts something holds for. The last one that matches decides.
type rules []rule

// rule is for every channel or account where it names none.
type rule struct {
	Channel string `json:"c,omitempty"`
	Account string `json:"a,omitempty"`
	On      bool   `json:"on,omitempty"`
}

func (r rule) covers(channelName, account string) bool {
	return (r.Channel == "" || r.Channel == channelName) && (r.Account == "" || r.Account == account)
}

func (rs rules) on(channelName, account string) bool {
	for _, r := range slices.Backward(rs) {
		if r.covers(channelName, account) {
			return r.On
		}
	}
	return false
}

// with returns the rules with one more in force, less those that it makes idle.
func (rs rules) with(next rule) rules {
	kept := slices.DeleteFunc(slices.Clone(rs), func(r rule) bool { return next.covers(r.Channel, r.Account) })
	opposed := slices.ContainsFunc(kept, func(r rule) bool {
		overlaps := (next.Channel == "" || r.Channel == "" || r.Channel == next.Channel) && (next.Account == "" || r.Account == "" || r.Account == next.Account)
		return overlaps && r.On != next.On
	})
	if opposed || kept.on(next.Channel, next.Account) != next.On {
		kept = append(kept, next)
	}
	return kept
}

func loadRules(r step.Reader, key string) (rules, error) {
	rs, err := step.Load[rules](r, key)
	if rs == nil {
		return nil, err
	}
	return *rs, nil
}

// setRule puts the call's channel and account under a rule, or takes them out.
func (m *machine) setRule(r step.Reader, tx step.Tx, call step.Call, key, action string, on bool) (step.Page, error) {
	rest := call.Filter
	rest.Channel, rest.Account, rest.To = "", "", ""
	if len(call.IDs) > 0 || filters(rest) {
		return step.Page{}, step.UsageError(call.Op + " takes no ids, and applies by channel and account only")
	}
	before, err := loadRules(r, key)
	if err != nil {
		return step.Page{}, err
	}
	leftOver := slices.ContainsFunc(before, func(r rule) bool { return r.Channel == call.Channel && r.Account == call.Account })
	if !leftOver && !m.configures(call.Channel, call.Account) { // a rule can be lifted after its account has gone
		return step.Page{}, step.UsageError("the config has no account " + groupOf(orAll(call.Channel), orAll(call.Account)))
	}
	after := before.with(rule{call.Channel, call.Account, on})
	change := schemas.Change{ID: call.To, Action: action, Channel: call.Channel, Account: call.Account, To: call.To}
	if call.To == "" {
		change.ID = groupOf(orAll(call.Channel), orAll(call.Account))
	}
	switch {
	case slices.Equal(before, after):
		change.Action, change.Reason, change.Detail = schemas.ActionSkip, "unchanged", "it is so already"
	case tx == nil:
	case len(after) == 0:
		tx.Delete(key)
	default:
		step.Save(tx, key, &after)
	}
	return step.One(&change), nil
}

// configures reports whether the config has an account of that channel and name. Either may be empty, for any.
func (m *machine) configures(channelName, account string) bool {
	cfg := m.env.Roster.Load().Config
	for name := range cfg.Channels {
		if (channelName == "" || channelName == name) && (account == "" || cfg.Account(name, account) != nil) {
			return true
		}
	}
	return channelName == "" && account == ""
}

func orAll(name string) string {
	if name == "" {
		return "*"
	}
	return name
}

// pause is outbox.pause and outbox.resume.
func (m *machine) pause(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
	if call.To != "" {
		return step.Page{}, step.UsageError(call.Op + " applies to whole accounts; outbox.deny closes one destination")
	}
	if call.Op == ops.OutboxPause {
		return m.setRule(r, tx, call, pauseKey, "pause", true)
	}
	return m.setRule(r, tx, call, pauseKey, "resume", false)
}

// deny is outbox.deny and outbox.allow.
func (m *machine) deny(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if call.To == "" {
		return step.Page{}, step.UsageError(call.Op + " needs to")
	}
	if call.Op == ops.OutboxAllow {
		return m.setRule(r, tx, call, denyPrefix+call.To, "allow", false)
	}
	if tx != nil {
		m.reviewBy(tx, toMillis(now))
	}
	return m.setRule(r, tx, call, denyPrefix+call.To, "deny", true)
}
