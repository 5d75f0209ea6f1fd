package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/doctor"
	"github.com/chatweir/chatweir/schemas"
)

type statusCmd struct{}

func (statusCmd) Run(ctx context.Context, a *app) error {
	var partitions []schemas.Status
	err := each(ctx, a, ops.Status, schemas.OpRequest{}, func(status *schemas.Status, raw json.RawMessage) error {
		partitions = append(partitions, *status)
		return a.Object(raw)
	})
	if len(partitions) == 0 {
		return err
	}
	next := slices.Concat(a.printPartitions(partitions), waitingForPeople(partitions), a.printAgents(partitions), a.printAccounts(partitions))
	if len(next) > 0 {
		a.Printf("\n")
	}
	for _, advice := range next {
		a.printNext("", advice)
	}
	return err
}

// printPartitions, like printAgents and printAccounts, prints a table and returns what in it needs a person.
func (a *app) printPartitions(partitions []schemas.Status) (next []string) {
	table := a.Table(screen.Column{Title: "PARTITION"}, screen.Column{Title: "OWNER", Max: 60}, screen.Column{Title: "VERSION", Max: 24},
		screen.Column{Title: "UP"}, screen.Column{Title: "DISK"}, screen.Column{Title: "RETENTION"}, screen.Column{Title: "LAG"})
	var files int
	var fileBytes, fileBudget int64
	for _, p := range partitions {
		var lags []string
		for _, stage := range p.Stages {
			if stage.Lag > 0 {
				lags = append(lags, fmt.Sprint(stage.Stage, " ", stage.Lag))
			}
		}
		disk := p.Disk
		used := size(disk.Raw+disk.Logs+disk.Snapshots+disk.State) + " of " + size(disk.Budget)
		table.Add(fmt.Sprint(p.Partition), p.Owner, p.Version, age(p.Since), used, retentionOf(disk.KeptSince), cmp.Or(strings.Join(lags, ", "), "none"))
		files, fileBytes, fileBudget = files+disk.Files, fileBytes+disk.Media, fileBudget+disk.MediaBudget
		if disk.IntakePaused {
			next = append(next, fmt.Sprintf("Partition %d reads no new events until it has room. Clear its backlog, or raise limits.disk.", p.Partition))
		}
		if !disk.KeptSince.IsZero() {
			next = append(next, fmt.Sprintf("For lack of room, partition %d keeps settled replies, traces and idle sessions only from %s on. Raise limits.disk to keep more.", p.Partition, clock(disk.KeptSince)))
		}
		if !disk.MediaKeptSince.IsZero() {
			next = append(next, fmt.Sprintf("For lack of room, partition %d keeps files only from %s on. Raise limits.media to keep more.", p.Partition, clock(disk.MediaKeptSince)))
		}
	}
	table.Flush()
	if files > 0 {
		a.Printf("%s: %s of %s\n", count(files, "stored file"), size(fileBytes), size(fileBudget))
	}
	return next
}

// retentionOf says how far back a partition's settled rows go.
func retentionOf(keptSince time.Time) string {
	if keptSince.IsZero() {
		return "as configured"
	}
	return age(keptSince)
}

// waitingForPeople returns what the stages hold for an operator, or for someone in the inbox.
func waitingForPeople(partitions []schemas.Status) (next []string) {
	var failed, pairings, customers int
	for _, p := range partitions {
		failed, pairings, customers = failed+p.FailedEvents, pairings+p.PendingPairings, customers+p.NeedsHuman
	}
	if customers > 0 {
		next = append(next, count(customers, "session waits/sessions wait")+" for a person: chatweir sessions list --state needs_human")
	}
	if failed > 0 {
		next = append(next, count(failed, "event")+" quarantined or failed: chatweir inbound list")
	}
	if pairings > 0 {
		next = append(next, count(pairings, "pairing request")+": chatweir pairing list")
	}
	return next
}

func (a *app) printAgents(partitions []schemas.Status) (next []string) {
	agents := doctor.Agents(partitions)
	if len(agents) > 0 {
		a.Printf("\n")
	}
	table := a.Table(screen.Column{Title: "AGENT"}, screen.Column{Title: "STATE", Word: true}, screen.Column{Title: "RUNNING"}, screen.Column{Title: "WAITING"})
	for _, agent := range agents {
		state := "ok"
		if agent.Away != nil {
			state = "away"
			next = append(next, doctor.DescribeAway("The agent "+agent.Agent, agent.Away, time.Now())+" Its runs wait in order.")
		}
		table.Add(agent.Agent, state, fmt.Sprint(agent.Running), fmt.Sprint(agent.Waiting))
	}
	table.Flush()
	return next
}

func (a *app) printAccounts(partitions []schemas.Status) (next []string) {
	var accounts []schemas.AccountStatus
	for _, p := range partitions {
		accounts = append(accounts, p.Accounts...)
	}
	if len(accounts) > 0 {
		a.Printf("\n")
	}
	slices.SortFunc(accounts, func(a, b schemas.AccountStatus) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Account, b.Account))
	})
	shown := []schemas.DeliveryStatus{schemas.Queued, schemas.Sending, schemas.Retrying, schemas.Held, schemas.Failed, schemas.Unknown}
	columns := []screen.Column{{Title: "ACCOUNT"}, {Title: "STATE", Word: true}}
	for _, status := range shown {
		columns = append(columns, screen.Column{Title: strings.ToUpper(string(status))})
	}
	table, held, troubled := a.Table(append(columns, screen.Column{Title: "OLDEST"})...), 0, 0
	for _, account := range accounts {
		name, state := address(account.Channel, account.Account), "ok"
		for _, hook := range slices.Sorted(maps.Keys(account.HooksAway)) {
			state = "waiting"
			next = append(next, doctor.DescribeAway("The hook "+string(hook)+" of "+name, account.HooksAway[hook], time.Now())+" Replies wait for it.")
		}
		if account.Away != nil {
			state = "away"
			next = append(next, doctor.DescribeAway(name, account.Away, time.Now())+" Its replies wait in order.")
		}
		if account.Paused {
			state = "paused"
			next = append(next, fmt.Sprintf("%s is paused: chatweir outbox resume --account %[1]s", name))
		}
		if account.ReceiveError != "" {
			state, next = "failing", append(next, name+" can't receive: "+screen.Fit(account.ReceiveError, 200))
		}
		if len(account.Denied) > 0 {
			next = append(next, name+" sends nothing to "+screen.Fit(strings.Join(account.Denied, ", "), 200)+": chatweir outbox allow --to ID")
		}
		cells := []string{name, state}
		for _, status := range shown {
			n := account.Deliveries[status]
			if status == schemas.Failed {
				n += account.Deliveries[schemas.PartialFailed]
			}
			cells = append(cells, fmt.Sprint(n))
			if status.Ended() {
				troubled += n
			}
		}
		held += account.Deliveries[schemas.Held]
		table.Add(append(cells, age(account.Oldest))...)
	}
	table.Flush()
	if troubled > 0 {
		next = append(next, count(troubled, deliveryRows.noun)+" failed or unknown: chatweir outbox causes")
	}
	if held > 0 {
		next = append(next, count(held, deliveryRows.noun)+" held: chatweir outbox list --status held")
	}
	return next
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(0, time.Since(since)).Round(time.Second).String()
}
