package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lmittmann/tint"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/operator/console"
)

type serveCmd struct {
	configFlag
	LogLevel word `default:"info" of:"debug,info,warn,error" placeholder:"LEVEL" help:"The least that is logged: debug, info (the default), warn or error."`
}

func (serveCmd) Help() string {
	return `With no --config and no chatweir.yaml, it serves the account demo.main, open to all, with an echo agent.

SIGTERM or Ctrl-C lets the work under way end and exits 0; a second one exits at once, which can leave sends unknown, as a crash does. SIGHUP reads the config again. The log goes to stderr, as JSON unless that is a terminal.`
}

func (c *serveCmd) Run(ctx context.Context, a *app) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return err
	}
	log := a.logger(level)
	slog.SetDefault(log)
	cfg, err := c.load()
	if err != nil {
		return err
	}
	if c.absent() {
		log.Warn("there is no chatweir.yaml, so this serves the account demo.main, open to all, with an echo agent; `chatweir init` writes a config")
	}
	service, err := chatweir.New(cfg, a.builtins.options(chatweir.WithLogger(log))...)
	if err != nil {
		return err
	}
	running, ended := context.WithCancel(ctx)
	var beside sync.WaitGroup
	defer beside.Wait()
	defer ended()
	beside.Go(func() { tuneCollector(running) })
	beside.Go(func() {
		for {
			select {
			case <-a.hangups: // also one from before the config was read, since the file may be newer
				_ = service.Reload() // it logs the outcome
			case <-running.Done():
				return
			}
		}
	})
	switch err := service.Start(ctx); {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return nil
	case portInUse(err):
		return fmt.Errorf("%w\nStop what listens there, or choose another address in the config", err)
	case err != nil:
		return err
	}
	if a.Watched { // anywhere else, stderr may be kept or passed on
		c.offerConsole(a, service.HTTPAddr())
	}
	return service.Run(ctx)
}

// offerConsole prints a link that signs in to the console of the node at address.
func (c *serveCmd) offerConsole(a *app, address string) {
	var link string
	settings, _, err := c.settings()
	if err == nil {
		link, err = console.SignInLink(settings, address)
	}
	if err != nil {
		a.Notef("There is no link to the console: %v", err)
		return
	}
	a.Notef("The console: %s\n`chatweir console` prints another link.", link)
}

// portInUse goes by the text too, since the embedded NATS server reports its fault only as text.
func portInUse(err error) bool {
	return errors.Is(err, syscall.EADDRINUSE) || (err != nil && strings.Contains(err.Error(), syscall.EADDRINUSE.Error()))
}

// logger writes to stderr: for people on a terminal, and as JSON otherwise.
func (a *app) logger(level slog.Level) *slog.Logger {
	if a.Watched && !a.JSON {
		return slog.New(tint.NewTextHandler(a.Err, &tint.Options{Level: level, TimeFormat: time.TimeOnly, NoColor: !screen.WantsColour()}))
	}
	return slog.New(slog.NewJSONHandler(a.Err, &slog.HandlerOptions{Level: level, ReplaceAttr: spellDurations}))
}

// spellDurations writes 250ms where JSON would have a count of nanoseconds.
func spellDurations(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindDuration {
		return slog.String(attr.Key, attr.Value.Duration().String())
	}
	return attr
}
