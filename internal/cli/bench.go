package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/chatweir/chatweir/internal/cli/bench"
)

type benchCmd struct {
	Dir           string        `type:"existingdir" default:"." help:"Folder on the disk to measure. What is stored there is removed afterwards."`
	Time          time.Duration `default:"10s" help:"How long to send for."`
	Events        int           `help:"Send this many events instead, and report each tenth."`
	Batch         int           `default:"100" help:"Events a publish."`
	Window        int           `default:"2000" help:"The most events that await a reply."`
	Conversations int           `default:"1000" help:"Conversations to spread the events over."`
	Accounts      int           `default:"1" help:"Accounts to spread the conversations over."`
	TextBytes     int           `default:"200" help:"Length of each message."`
	Stuck         int           `help:"First queue this many events behind an agent that hangs."`
	Backlog       int           `help:"First queue this many deliveries behind an absent connector, and time a restart."`
	Failures      int           `help:"First make this many deliveries fail, and time listing and replaying them."`
	Set           []string      `sep:"none" placeholder:"YAML" help:"A top-level line for the service's config, such as 'partitions: 4' or 'nats: {url: URL, replicas: 3}'. May be repeated."`
}

func (benchCmd) Help() string {
	return "Starts a throw-away service with every guarantee on, and plays publisher, agent and connector to it. Each reply must come once, in order."
}

func (c *benchCmd) Run(ctx context.Context, a *app) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	options := bench.Options{
		Binary: binary, Dir: c.Dir, Time: c.Time, Events: c.Events, Batch: c.Batch, Window: c.Window,
		Conversations: c.Conversations, Accounts: c.Accounts, TextBytes: c.TextBytes,
		Stuck: c.Stuck, Backlog: c.Backlog, Failures: c.Failures,
	}
	for _, line := range c.Set {
		options.Config += fmt.Sprintln(line)
	}
	if err := options.Check(); err != nil {
		return usagef("%v", err)
	}
	var printErr error
	err = bench.Run(ctx, options, func(figure bench.Figure) {
		a.Printf("%-22s %10.1f %s\n", figure.Name, figure.Value, figure.Unit)
		printErr = errors.Join(a.Object(figure), a.Flush())
	})
	return errors.Join(err, printErr)
}
