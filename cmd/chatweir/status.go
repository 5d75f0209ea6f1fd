package main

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
	next := slices.Concat(a.printPartitions(partitions), a.printAgents(partitions), a.printAccounts(partitions))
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
		screen.Column{Title: "UP"}, screen.Column{Title: "DISK"}, screen.Column{Title: "LAG"})
	failed, pairings := 0, 0
	for _, p := range partitions {
		var lags []string
		for _, stage := range p.Stages {
			if stage.Lag > 0 {
				lags = append(lags, fmt.Sprint(stage.Stage, " ", stage.Lag))
			}
		}
		disk := humanize.IBytes(uint64(p.Disk.Raw+p.Disk.Logs+p.Disk.Snapshots+p.Disk.State)) + " of " + humanize.IBytes(uint64(p.Disk.Budget))
		table.Add(fmt.Sprint(p.Partition), p.Owner, p.Version, age(p.Since), disk, cmp.Or(strings.Join(lags, ", "), "none"))
		if failed, pairings = failed+p.FailedEvents, pairings+p.PendingPairings; p.Disk.IntakePaused {
			next = append(next, fmt.Sprintf("Partition %d reads no new events until it has room. Raise limits.disk, or shorten retention.", p.Partition))
		}
	}
	if table.Flush(); failed > 0 {
		next = append(next, count(failed, "event")+" quarantined or failed: chatweir inbound list")
	}
	if pairings > 0 {
		next = append(next, count(pairings, "pairing request")+": chatweir pairing list")
	}
	return next
}

func (a *app) printAgents(partitions []schemas.Status) (next []string) {
	agents := map[string]schemas.AgentStatus{}
	for _, p := range partitions {
		for _, share := range p.Agents {
			sum := agents[share.Agent]
			agents[share.Agent] = schemas.AgentStatus{Running: sum.Running + share.Running, Waiting: sum.Waiting + share.Waiting, Absent: sum.Absent || share.Absent}
		}
	}
	if len(agents) > 0 {
		a.Printf("\n")
	}
	table := a.Table(screen.Column{Title: "AGENT"}, screen.Column{Title: "STATE", Word: true}, screen.Column{Title: "RUNNING"}, screen.Column{Title: "WAITING"})
	for _, name := range slices.Sorted(maps.Keys(agents)) {
		state := "ok"
		if agents[name].Absent {
			state, next = "away", append(next, "The agent "+name+" doesn't answer. Its runs wait until you start it.")
		}
		table.Add(name, state, fmt.Sprint(agents[name].Running), fmt.Sprint(agents[name].Waiting))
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
		switch {
		case account.Paused:
			state, next = "paused", append(next, fmt.Sprintf("%s is paused: chatweir outbox resume --channel %s --account %s", name, account.Channel, account.Account))
		case account.WaitingCode != "":
			state, next = "waiting", append(next, fmt.Sprintf("%s waits, since its connector answers %s: chatweir doctor", name, account.WaitingCode))
		case account.Absent:
			state, next = "away", append(next, "The connector of "+name+" doesn't answer. Its deliveries wait until you start it.")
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
			if cells = append(cells, fmt.Sprint(n)); status.Ended() {
				troubled += n
			}
		}
		held += account.Deliveries[schemas.Held]
		table.Add(append(cells, age(account.Oldest))...)
	}
	if table.Flush(); troubled > 0 {
		next = append(next, count(troubled, deliveryRows.noun)+" failed or unknown: chatweir outbox causes")
	}
	if held > 0 {
		next = append(next, count(held, deliveryRows.noun)+" held: chatweir outbox list --status held")
	}
	return next
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(0, time.Since(since)).Round(time.Second).String()
}
