package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/console"
	"github.com/chatweir/chatweir/schemas"
)

type demoCmd struct{}

func (demoCmd) Help() string {
	return "Each line of stdin is a direct message to an echo agent. The service takes the default ports if they are free, so other commands reach it from a second terminal. Its data is removed when you leave."
}

// orFree returns an address to listen on: the wanted one if it is free, and otherwise any on loopback.
func orFree(wanted string) string {
	if listener, err := net.Listen("tcp", wanted); err == nil && listener.Close() == nil {
		return wanted
	}
	return "127.0.0.1:0"
}

// demoConfig returns the YAML of the demo's service.
func demoConfig(dir string) ([]byte, error) {
	defaults, err := config.Parse("config", []byte(config.Demo))
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%sdata_dir: %q\nnats: {listen: %q}\nhttp: {listen: %q}\n",
		config.Demo, dir, orFree(defaults.NATS.Listen), orFree(defaults.HTTP.Listen)), nil
}

func (demoCmd) Run(ctx context.Context, a *app) error {
	var platform standin.Platform
	var settings *config.Config
	configure := func(dir string) (*chatweir.Config, error) {
		yaml, err := demoConfig(dir)
		if err != nil {
			return nil, err
		}
		if settings, err = config.Parse("config", yaml); err != nil {
			return nil, err
		}
		return chatweir.ParseConfig(yaml)
	}
	err := a.throwaway(ctx, configure, &platform, func(ctx context.Context, service *chatweir.Service) error {
		link, err := console.SignInLink(settings, service.HTTPAddr())
		if err != nil {
			return err
		}
		flag := ""
		if a.Server != defaultServer {
			flag = " --server " + a.Server
		}
		a.Notef("This is chatweir with the account demo.main and an agent that echoes.\nconsole            %s\nanother terminal   chatweir trace%s", link, flag)
		if a.Interactive {
			a.Notef("Type a message, a question such as `Tea? [Yes] [No]`, or /new to reset the session. Ctrl-D leaves.")
		}
		return a.chat(ctx, service.Client(), &platform)
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (a *app) chat(ctx context.Context, client *chatweir.Client, platform *standin.Platform) error {
	typed := a.Interactive && a.Width > 0 // then the terminal shows the line itself
	lines := bufio.NewScanner(a.input(ctx, a.In))
	lines.Buffer(nil, schemas.MaxEventBytes)
	for sent := 0; ; {
		if typed {
			a.Printf("\n%s ", a.Paint(screen.Cyan, "you ›"))
		}
		if err := a.Flush(); err != nil {
			return err
		}
		if !lines.Scan() {
			break
		}
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		if sent++; !typed {
			a.Printf("\n%s %s\n", a.Paint(screen.Cyan, "you ›"), screen.Safe(lines.Text()))
		}
		if err := a.exchange(ctx, client, platform, fmt.Sprint("m", sent), lines.Text()); err != nil {
			return err
		}
	}
	if typed {
		a.Printf("\n")
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("a line may be 256 KiB at most; send a shorter one")
	}
	return lines.Err()
}

// exchange sends one message, and prints its way and its reply.
func (a *app) exchange(ctx context.Context, client *chatweir.Client, platform *standin.Platform, id, text string) error {
	event, err := json.Marshal(schemas.Event{ID: id, Text: text, Sender: schemas.Sender{ID: "you"}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "terminal"}})
	if err != nil {
		return err
	}
	trace, err := client.Run(ctx, "demo", "main", event)
	if err != nil {
		return err
	}
	a.printStages(&trace)
	// A reply comes at once, unless someone has paused or denied it from another terminal.
	last := map[string]*schemas.StageEvent{}
	for began, ended := time.Now(), 0; ended < len(trace.Deliveries) && time.Since(began) < 5*time.Second; {
		if err := sleep(ctx, 2*time.Millisecond+time.Since(began)/4); err != nil {
			return err
		}
		rows, err := a.deliveriesOf(ctx, &trace)
		if err != nil {
			return err
		}
		ended = 0
		for _, id := range trace.Deliveries {
			last[id] = &schemas.StageEvent{Event: string(schemas.Failed), Reason: schemas.ReasonAdmissionRejected} // which leaves no row
			if d := rows[id]; d != nil {
				if last[id] = (&schemas.StageEvent{Event: string(d.Status), Reason: d.Reason, Code: d.Code}); d.Status.Ended() {
					ended++
				}
			}
		}
	}
	result := outcomeOf(&trace, platform, last)
	a.printReplies(result.Replies, func(reply) string { return a.Paint(screen.Green, "bot ›") + " " }, len("bot > "))
	a.printNext("  ", join(" ", trace.Error, trace.Hint))
	return a.Object(result)
}
