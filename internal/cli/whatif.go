package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/whatif"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/remote"
)

type whatifCmd struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The config to try."`
	eventFilter
	Agents       bool `help:"Also have the config's agents answer a sample of the messages, and show the old and the new replies."`
	Sample       int  `default:"20" placeholder:"N" help:"How many messages --agents takes; by default 20."`
	Yes          bool `short:"y" help:"Don't ask before calling the agents. Without a terminal, --agents needs this."`
	FailOnChange bool `help:"Exit 1 if any outcome differs."`
}

func (whatifCmd) Help() string {
	return `The running service must have retention.raw set. Its events of the last 24 hours, or of --since, pass through the config's policy and routing on their own times, with the approvals and pauses of then. Nothing is sent, and nothing in the service changes.

With --agents, each sampled message costs one call. Requests are marked observe_only, and the built-in agent calls no tool.`
}

const defaultWhatIfSpan = 24 * time.Hour

func (c *whatifCmd) Run(ctx context.Context, a *app) error {
	switch {
	case c.Agents && c.Sample < 1:
		return usagef("--sample wants 1 or more")
	case !c.Until.IsZero() && c.Until.Before(c.Since.Time):
		return usagef("--until is before --since")
	}
	settings, unset, err := configFlag{c.Config}.settings()
	if err != nil {
		return err
	}
	if c.Agents && len(unset) > 0 {
		a.Notef("Not set: %s. An agent that needs one of these will fail.", strings.Join(unset, ", "))
	}
	api, err := a.connect()
	if err != nil {
		return err
	}
	// The summary comes first, so the rows wait on disk: there may be a million.
	spool, err := os.CreateTemp("", "chatweir-whatif-")
	if err != nil {
		return fmt.Errorf("%w\nSet TMPDIR to a folder that you can write to", err)
	}
	defer spool.Close()
	if os.Remove(spool.Name()) != nil { // where an open file can't be removed
		defer os.Remove(spool.Name())
	}

	sampler := &whatif.Sampler{}
	if c.Agents {
		sampler.Size = c.Sample
	}
	options := whatif.Options{Source: api, Config: settings, Sampler: sampler}
	for _, variable := range unset {
		options.StandIns = append(options.StandIns, standin.Secret(variable))
	}
	summary, err := c.play(ctx, a, options, spool)
	if err != nil {
		return err
	}
	a.printWhatIfSummary(summary)
	samples := sampler.Samples()
	if c.Agents {
		if err := c.askAgents(ctx, a, api, settings, samples); err != nil {
			return err
		}
	}
	rows, err := a.printWhatIfRows(spool, samples)
	if err == nil && c.FailOnChange && rows > 0 {
		err = fmt.Errorf("the outcome of %s would differ", count(rows, "event"))
	}
	return err
}

func (c *whatifCmd) play(ctx context.Context, a *app, options whatif.Options, spool io.Writer) (*schemas.WhatIfSummary, error) {
	options.Filter = c.filter()
	if options.Filter.Since.IsZero() {
		options.Filter.Since = cmp.Or(options.Filter.Until, time.Now()).Add(-defaultWhatIfSpan)
	}
	const percent = 100
	bar := a.Progress(percent, progressbar.OptionSetDescription("playing"))
	defer func() { _ = bar.Finish() }() // a bar that can't be drawn harms nothing
	options.Progress = func(share float64) { _ = bar.Set(int(share * (percent - 1))) }
	buffer := bufio.NewWriter(spool)
	encoder := json.NewEncoder(buffer)
	options.Row = func(row *schemas.WhatIfRow) error { return encoder.Encode(row) }
	summary, err := whatif.Run(ctx, options)
	return summary, cmp.Or(err, buffer.Flush())
}

// sayf writes a line for people: to stdout, or to stderr when that is for JSON. Its arguments must be safe already.
func (a *app) sayf(format string, args ...any) {
	if a.JSON {
		a.Notef(format, args...)
	} else {
		a.Printf(format+"\n", args...)
	}
}

func (a *app) printWhatIfSummary(s *schemas.WhatIfSummary) {
	switch {
	case s.Since.IsZero():
		a.sayf("No recorded event matches. The recording holds what came in since retention.raw was set, for as long as it says.")
	case s.Changed == 0:
		a.sayf("Compared %s from %s to %s: no outcome would differ.", count(s.Compared, "event"), clock(s.Since), clock(s.Until))
	default:
		a.sayf("Compared %s from %s to %s: %s would differ.", count(s.Compared, "event"), clock(s.Since), clock(s.Until), count(s.Changed, "outcome"))
		a.sayf("Runs: %d then, %d with this config (%+d).", s.RunsBefore, s.RunsAfter, s.RunsAfter-s.RunsBefore)
	}
	for _, caveat := range s.Caveats {
		a.sayf("%s", screen.Safe(caveat))
	}
	if len(s.Changes) == 0 || a.JSON {
		return
	}
	effects := map[string]string{schemas.EffectGains: "gain an answer", schemas.EffectLoses: "lose an answer", schemas.EffectOther: "change otherwise"}
	a.Printf("\n")
	table := a.Table(screen.Column{Title: "EFFECT"}, screen.Column{Title: "EVENTS"}, screen.Column{Title: "SENDERS"},
		screen.Column{Title: "ACCOUNT"}, screen.Column{Title: "BEFORE"}, screen.Column{Title: "AFTER"})
	for _, change := range s.Changes {
		table.Add(effects[change.Effect], strconv.Itoa(change.Events), strconv.Itoa(change.Senders),
			address(change.Channel, change.Account), describeOutcome(change.Before), describeOutcome(change.After))
	}
	table.Flush()
}

func describeOutcome(outcome schemas.WhatIfOutcome) string {
	if outcome.Admission == schemas.Dispatch || outcome.Admission == schemas.ObserveOnly {
		return join(": ", string(outcome.Admission)+" to "+outcome.Agent, outcome.Reason)
	}
	return join(": ", string(outcome.Admission), outcome.Reason)
}

func (c *whatifCmd) askAgents(ctx context.Context, a *app, api admin.Client, settings *config.Config, samples []*whatif.Sample) error {
	if len(samples) == 0 {
		a.Notef("No message would go to an agent, so none is called.")
		return nil
	}
	calls := count(len(samples), "call") + " to the agents of " + c.Config
	switch {
	case c.Yes:
		a.Notef("Making %s.", calls)
	case !a.Interactive:
		return usagef("this would make %s, and there is no terminal to ask on\nAdd --yes", calls)
	case !a.Confirm(ctx, "Make "+calls+"?"):
		return errors.New("no agent was called")
	}

	peers, err := remote.New(api.Conn, string(a.Namespace))
	if err != nil {
		return err
	}
	defer peers.Close()
	onlyAgents := *settings
	onlyAgents.Channels, onlyAgents.Bindings = nil, nil
	opened, err := a.openRoster(&onlyAgents, peers, a.logger(slog.LevelError))
	if err != nil {
		return explainConfig(err)
	}
	defer opened.Close(nil)
	bar := a.Progress(int64(len(samples)), progressbar.OptionSetDescription("asking"))
	defer func() { _ = bar.Finish() }()
	return whatif.Ask(ctx, opened, samples, func() { _ = bar.Add(1) })
}

// printWhatIfRows prints the rows that wait in the spool, then the samples, and returns how many differ.
func (a *app) printWhatIfRows(spool io.ReadSeeker, samples []*whatif.Sample) (rows int, err error) {
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	sampled := map[string]bool{}
	for _, sample := range samples {
		sampled[sample.Row.Ref] = true
	}
	table := a.Table(screen.Column{Title: "REF"}, screen.Column{Title: "MESSAGE", Max: 24}, screen.Column{Title: "SENDER", Max: 24},
		screen.Column{Title: "BEFORE"}, screen.Column{Title: "AFTER"}, screen.Column{Title: "TEXT", Max: 40, Spare: true})
	for decoder, first := json.NewDecoder(bufio.NewReader(spool)), true; decoder.More(); first = false {
		var row schemas.WhatIfRow
		if err := decoder.Decode(&row); err != nil {
			return rows, err
		}
		if first {
			a.Printf("\n")
		}
		before, after := describeOutcome(row.Before), describeOutcome(row.After)
		if before == after {
			before, after = row.Before.SessionKey, row.After.SessionKey
		}
		table.Add(row.Ref, row.MessageID, cmp.Or(row.SenderName, row.SenderID), before, after, row.Preview)
		if sampled[row.Ref] { // it comes below, with its replies
			continue
		}
		rows++
		if err := a.Object(&row); err != nil {
			return rows, err
		}
	}
	table.Flush()
	differing, err := a.printSamples(samples)
	return rows + differing, err
}

func (a *app) printSamples(samples []*whatif.Sample) (differing int, _ error) {
	var before, after schemas.Usage
	unfaithful := 0
	for _, sample := range samples {
		row := sample.Row
		before, after = before.Plus(row.Before.Usage), after.Plus(row.After.Usage)
		a.Printf("\n%s  %s\n", a.Paint(screen.Bold, screen.Fit(cmp.Or(row.SenderName, row.SenderID)+": "+row.Preview, 100)), a.Paint(screen.Dim, row.Ref))
		a.printSideBySide(describeSide("before", row.Before), describeSide("after", row.After))
		for _, caveat := range sample.Caveats {
			a.sayf("  %s: %s", row.Ref, screen.Safe(caveat))
		}
		if len(sample.Caveats) > 0 {
			unfaithful++
		}
		if whatif.Differs(row) {
			differing++
			if err := a.Object(row); err != nil {
				return differing, err
			}
		}
	}
	if len(samples) > 0 {
		a.Printf("\n")
		a.sayf("%d of %s would be answered differently. Tokens: %s then, %s with this config.",
			differing, count(len(samples), "sampled message"), describeUsage(before), describeUsage(after))
	}
	if unfaithful > 0 {
		a.sayf("%d of them could not be played as they were, for the reasons given above.", unfaithful)
	}
	return differing, nil
}

func describeUsage(usage schemas.Usage) string {
	if usage == (schemas.Usage{}) {
		return "none reported"
	}
	return fmt.Sprintf("%d in and %d out", usage.InputTokens, usage.OutputTokens)
}

// describeSide returns a heading, then the replies.
func describeSide(title string, outcome schemas.WhatIfOutcome) string {
	heading := title + ": " + describeOutcome(outcome)
	if outcome.Usage != (schemas.Usage{}) {
		heading += fmt.Sprintf(" (%d + %d tokens)", outcome.Usage.InputTokens, outcome.Usage.OutputTokens)
	}
	if outcome.Error != "" {
		return heading + "\n(failed: " + outcome.Error + ")"
	}
	return heading + "\n" + cmp.Or(strings.Join(outcome.Replies, "\n\n"), "(no reply)")
}

// printSideBySide prints two texts, which need not be safe, in columns. The first line of each is its heading.
func (a *app) printSideBySide(left, right string) {
	const gutter, narrowest = 5, 20
	width := max(narrowest, (cmp.Or(a.Width, 120)-gutter)/2)
	lefts, rights := screen.Wrap(left, width), screen.Wrap(right, width)
	for i := range max(len(lefts), len(rights)) {
		var cells [2]string
		for side, lines := range [...][]string{lefts, rights} {
			if i < len(lines) {
				cells[side] = lines[i]
			}
		}
		line := "  " + screen.Pad(cells[0], width) + " │ " + cells[1]
		if i == 0 {
			line = a.Paint(screen.Dim, line)
		}
		a.Printf("%s\n", line)
	}
}
