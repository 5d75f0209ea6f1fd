// Package doctor says what is wrong with a running service, and what to do about it.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/chatweir/chatweir/schemas"
)

// The levels of a finding.
const (
	OK         = "ok"
	Unverified = "unverified"
	Warning    = "warning"
	Error      = "error"
)

// Beyond these, a stage counts as behind and a delivery as late.
const (
	maxLag  = 1000
	maxWait = 5 * time.Minute
)

type findings []schemas.Finding

func (f *findings) add(check, level, fix, format string, args ...any) {
	finding := schemas.Finding{Check: check, Level: level, Message: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(*f, finding) { // several partitions can miss one agent
		*f = append(*f, finding)
	}
}

// maxPerCheck findings of one check are listed, so that a thousand accounts with one fault stay readable.
const maxPerCheck = 20

// Status judges the status of the partitions that answered, of total.
func Status(now time.Time, partitions []schemas.Status, total int) (all []schemas.Finding) {
	var f findings
	for number := range total {
		if !slices.ContainsFunc(partitions, func(p schemas.Status) bool { return p.Partition == number }) {
			f.add("partitions", Error, "A takeover needs some seconds. If it lasts, read the nodes' logs.", "No node answers for partition %d.", number)
		}
	}
	for _, p := range partitions {
		if p.Version != partitions[0].Version {
			f.add("partitions", Warning, "Finish the upgrade.", "Nodes run both %s and %s.", partitions[0].Version, p.Version)
		}
		f.partition(p)
		for _, account := range p.Accounts {
			f.account(now, account)
		}
	}
	for _, check := range [][2]string{
		{"partitions", "Every partition has an owner."}, {"disk", "The store is well within its budget."}, {"stages", "No stage is behind."},
		{"agents", "No work waits for an absent agent."}, {"inbound", "No event waits for an operator."},
		{"connectors", "No account is stalled."}, {"outbox", "No delivery is late or waits for an operator."},
	} {
		found := slices.DeleteFunc(slices.Clone(f), func(finding schemas.Finding) bool { return finding.Check != check[0] })
		if more := len(found) - maxPerCheck; more > 0 {
			// Errors first, so that none is cut off behind warnings.
			slices.SortStableFunc(found, func(a, b schemas.Finding) int { return cmp.Compare(a.Level, b.Level) })
			found = found[:maxPerCheck]
			found.add(check[0], Warning, "Run `chatweir status`.", "There are %d more findings like these.", more)
		} else if len(found) == 0 && len(partitions) < total {
			found.add(check[0], Unverified, "Run `chatweir doctor` again once every partition has an owner.", "%d of %d partitions could not be checked.", total-len(partitions), total)
		} else if len(found) == 0 {
			found.add(check[0], OK, "", "%s", check[1])
		}
		all = append(all, found...)
	}
	return all
}

func (f *findings) partition(p schemas.Status) {
	const diskFix = "Raise limits.disk, shorten retention, free the disk, or clear a backlog."
	used, limit := p.Disk.Logs+p.Disk.Snapshots+p.Disk.State, p.Disk.Budget/2
	if p.Disk.IntakePaused {
		f.add("disk", Error, diskFix, "Partition %d takes no new events: it uses %s of the %s at which intake pauses, or the disk is full.", p.Partition, size(used), size(limit))
	} else if live := p.Disk.Snapshots + p.Disk.State; live > limit/4*3 {
		f.add("disk", Warning, diskFix, "The state of partition %d takes %s of the %s at which intake pauses.", p.Partition, size(live), size(limit))
	}
	for _, stage := range p.Stages {
		if stage.Lag > maxLag && !p.Disk.IntakePaused {
			f.add("stages", Warning, "If it doesn't shrink, batch publishes or add partitions and nodes.", "In partition %d, %s is %d messages behind.", p.Partition, stage.Stage, stage.Lag)
		}
	}
	for _, agent := range p.Agents {
		if agent.Absent {
			f.add("agents", Error, "Start it. Its messages wait, and use no attempt.", "The agent %s doesn't answer.", agent.Agent)
		}
	}
	if p.FailedEvents > 0 {
		f.add("inbound", Warning, "Run `chatweir inbound list`, then `inbound retry` or `inbound discard`.", "Partition %d has %s.", p.Partition, english.Plural(p.FailedEvents, "quarantined event or failed run", "quarantined events or failed runs"))
	}
	if p.PendingPairings > 0 {
		f.add("inbound", Warning, "Run `chatweir pairing list`.", "Partition %d has %s.", p.Partition, english.Plural(p.PendingPairings, "pairing request", ""))
	}
}

func (f *findings) account(now time.Time, a schemas.AccountStatus) {
	name, flags := a.Channel+"."+a.Account, fmt.Sprintf("--channel %s --account %s", a.Channel, a.Account)
	if a.ReceiveError != "" {
		f.add("connectors", Error, "Mend the cause. It tries again by itself.", "The connector of %s can't receive: %s.", name, a.ReceiveError)
	}
	switch waited := now.Sub(a.Oldest); {
	case a.Paused:
		f.add("connectors", Warning, "Run `chatweir outbox resume "+flags+"`.", "The outbox of %s is paused.", name)
	case a.Absent:
		f.add("connectors", Error, "Start it. Its replies wait, and use no retry.", "The connector of %s doesn't answer.", name)
	case a.WaitingCode != "":
		f.add("connectors", Error, "If its token was revoked, replace it and run `chatweir reload`.", "The platform refuses all sends of %s: %s.", name, a.WaitingCode)
	case !a.Oldest.IsZero() && waited > maxWait:
		f.add("outbox", Warning, "Run `chatweir outbox list "+flags+" --status queued,retrying`.", "A delivery of %s has waited %s.", name, waited.Round(time.Second))
	}
	for _, need := range [][2]string{
		{string(schemas.Failed), "replay"}, {string(schemas.PartialFailed), "replay"}, {string(schemas.Unknown), "resolve"}, {string(schemas.Held), "approve"},
	} {
		if n := a.Deliveries[schemas.DeliveryStatus(need[0])]; n > 0 {
			f.add("outbox", Warning, fmt.Sprintf("Run `chatweir outbox list %s --status %s`, then `outbox %s`.", flags, need[0], need[1]), "%s has %s with the status %s.", name, english.Plural(n, "delivery", "deliveries"), need[0])
		}
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
