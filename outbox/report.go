package outbox

import (
	"maps"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// maxDenied bounds the denied destinations that a status names.
const maxDenied = 1000

// Report covers this partition's accounts: those that the config names, and any other that has had deliveries.
func (m *machine) Report(tx step.Tx, status *schemas.Status) error {
	current := m.env.Roster.Load()
	all := map[string]counts{}
	for _, settings := range current.Named() {
		if names.Partition(settings.Channel, settings.Name, current.Config.Partitions) == status.Partition {
			all[groupOf(settings.Channel, settings.Name)] = counts{}
		}
	}
	for group, value := range step.Under(tx, countPrefix) {
		all[group] = parseCounts(value)
	}
	pauses, err := loadRules(tx, pauseKey)
	if err != nil {
		return err
	}
	denials, err := readDenials(tx)
	if err != nil {
		return err
	}

	for _, group := range slices.Sorted(maps.Keys(all)) {
		s := schemas.AccountStatus{Deliveries: map[schemas.DeliveryStatus]int{}}
		s.Channel, s.Account, _ = strings.Cut(group, ".")
		for i, n := range all[group] {
			if n > 0 {
				s.Deliveries[counted[i]] = int(n)
			}
		}
		if len(s.Deliveries) == 0 && current.Config.Account(s.Channel, s.Account) == nil {
			continue
		}
		s.Paused = pauses.on(s.Channel, s.Account)
		for _, denial := range denials {
			if denial.on(s.Channel, s.Account) {
				s.Denied = append(s.Denied, denial.to)
			}
		}
		if s.Deliveries[schemas.Queued]+s.Deliveries[schemas.Sending]+s.Deliveries[schemas.Retrying] > 0 {
			a := m.account(tx, group)
			s.Away, s.HooksAway = a.peer.Away(), m.hooksAway(a)
			if s.Away != nil && s.Away.Code == schemas.AwayAbsent {
				s.Absent = true
			} else if s.Away != nil {
				s.WaitingCode = s.Away.Code
			}
			s.Oldest = m.oldest(tx, group).time()
		}
		status.Accounts = append(status.Accounts, s)
	}
	return nil
}

func (m *machine) hooksAway(a *account) (all map[schemas.Hook]*schemas.Away) {
	for i, hook := range decidingHooks {
		if away := m.hooks[i].Away(); away != nil && !a.removed && a.hooks(hook) {
			if all == nil {
				all = map[schemas.Hook]*schemas.Away{}
			}
			all[hook] = away
		}
	}
	return all
}

type denial struct {
	to string
	rules
}

func readDenials(r step.Reader) (denials []denial, err error) {
	for to, value := range step.Under(r, denyPrefix) {
		rs, err := step.Parse[rules](value)
		if err != nil {
			return nil, err
		}
		denials = append(denials, denial{to, *rs})
		if len(denials) == maxDenied {
			break
		}
	}
	return denials, nil
}

// oldest returns when the delivery at the front of an account's line became
// due, or the oldest that is retrying if that is earlier.
func (m *machine) oldest(tx step.Tx, group string) (due millis) {
	for key := range step.Under(tx, delayedPrefix+group+"\x00") {
		due = millis(step.ParseNumber(key))
		break
	}
	for lane := range m.lanes.Line(tx, group) {
		id, ticket := parseItem(m.lanes.First(tx, lane))
		d, _ := read(tx, id) // an unreadable row is set aside when its turn comes
		if d.holds(ticket) && (due == 0 || d.Due < due) {
			due = d.Due
		}
		break
	}
	return due
}
