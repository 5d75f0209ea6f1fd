// Package doctor says what is wrong with a running service, and what to do about it.
package doctor

import (
	"cmp"
	"fmt"
	"maps"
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

// Beyond these, a stage counts as behind and a delivery or a customer as kept waiting.
const (
	maxLag  = 1000
	maxWait = 5 * time.Minute
)

type findings []schemas.Finding

func (f *findings) add(check, level, fix, format string, args ...any) {
	finding := schemas.Finding{Check: check, Level: level, Message: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(*f, finding) { // several partitions can run another version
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
		f.partition(now, p)
		for _, account := range p.Accounts {
			f.account(now, account)
		}
	}
	for _, agent := range Agents(partitions) {
		if agent.Away != nil {
			f.add("agents", Error, fixFor(agent.Away, "messages"), "%s", DescribeAway("The agent "+agent.Agent, agent.Away, now))
		}
	}
	for _, check := range [][2]string{
		{"partitions", "Every partition has an owner."}, {"disk", "The store is well within its budget."}, {"stages", "No stage is behind."},
		{"agents", "No agent is away."}, {"sessions", "No session has waited long for a person."}, {"inbound", "No event waits for an operator."},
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

func (f *findings) partition(now time.Time, p schemas.Status) {
	const diskFix = "Clear a backlog, raise limits.disk, or free the disk."
	used, limit := p.Disk.Logs+p.Disk.Snapshots+p.Disk.State, p.Disk.Budget/2
	if p.Disk.IntakePaused {
		f.add("disk", Error, diskFix, "Partition %d takes no new events: it uses %s of the %s at which intake pauses, or the disk is full.", p.Partition, size(used), size(limit))
	} else if !p.Disk.KeptSince.IsZero() {
		f.add("disk", Warning, "Raise limits.disk to keep more. No waiting work is lost.", "For lack of room, partition %d keeps settled replies, traces and idle sessions for only %s.", p.Partition, now.Sub(p.Disk.KeptSince).Round(time.Second))
	} else if live := p.Disk.Snapshots + p.Disk.State; live > limit/4*3 {
		f.add("disk", Warning, diskFix, "The state of partition %d takes %s of the %s at which intake pauses.", p.Partition, size(live), size(limit))
	}
	if !p.Disk.MediaKeptSince.IsZero() {
		f.add("disk", Warning, "Raise limits.media to keep more.", "For lack of room, partition %d keeps files for only %s.", p.Partition, now.Sub(p.Disk.MediaKeptSince).Round(time.Second))
	}
	for _, stage := range p.Stages {
		if stage.Lag > maxLag && !p.Disk.IntakePaused {
			f.add("stages", Warning, "If it doesn't shrink, batch publishes or add partitions and nodes.", "In partition %d, %s is %d messages behind.", p.Partition, stage.Stage, stage.Lag)
		}
	}
	if waited := now.Sub(p.WaitingSince); p.NeedsHuman > 0 && !p.WaitingSince.IsZero() && waited > maxWait {
		f.add("sessions", Warning, "Open the console's inbox, or run `chatweir sessions list --state needs_human`.", "A session of partition %d has waited %s for a person.", p.Partition, waited.Round(time.Second))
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
		f.add("connectors", Error, "Fix the cause. It tries again by itself.", "The connector of %s can't receive: %s.", name, a.ReceiveError)
	}
	for _, hook := range slices.Sorted(maps.Keys(a.HooksAway)) {
		f.add("connectors", Error, fixFor(a.HooksAway[hook], "replies"), "%s", DescribeAway("The hook "+string(hook)+" of "+name, a.HooksAway[hook], now))
	}
	switch waited := now.Sub(a.Oldest); {
	case a.Paused:
		f.add("connectors", Warning, "Run `chatweir outbox resume "+flags+"`.", "The outbox of %s is paused.", name)
	case a.Away != nil:
		f.add("connectors", Error, fixFor(a.Away, "replies"), "%s", DescribeAway(name, a.Away, now))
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
