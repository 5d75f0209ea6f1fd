// Package cli is the command line: a file for each command, and what they share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// commands has a line for each command. A command is a struct of its flags with
// a method Run(context.Context, *app) error. One tagged `local` needs no running service.
type commands struct {
	Demo   demoCmd   `cmd:"" group:"Start" local:"" help:"Chat with a throw-away service, and watch each stage."`
	Init   initCmd   `cmd:"" group:"Start" local:"" help:"Write a config for a platform and an agent."`
	Config configCmd `cmd:"" group:"Start" local:"" help:"Check a config file."`
	Try    tryCmd    `cmd:"" group:"Start" local:"" help:"Run a file of events through a config, sending nothing."`

	Serve   serveCmd   `cmd:"" group:"Run" local:"" reloads:"" help:"Run the service."`
	Reload  reloadCmd  `cmd:"" group:"Run" help:"Have every node read its config and secrets again."`
	Publish publishCmd `cmd:"" group:"Run" help:"Publish a file of events."`
	Send    sendCmd    `cmd:"" group:"Run" help:"Send a message that answers none."`

	Console consoleCmd `cmd:"" group:"Look" local:"" help:"Print a link that signs in to the console."`
	Status  statusCmd  `cmd:"" group:"Look" help:"Show the backlog, the agents and the accounts."`
	Doctor  doctorCmd  `cmd:"" group:"Look" help:"Find what is wrong, and say what to do about it."`
	Ready   readyCmd   `cmd:"" group:"Look" local:"" help:"Exit 0 if a node is ready: a health check for containers."`
	Trace   traceCmd   `cmd:"" group:"Look" help:"Tell what became of a message, and why."`
	Events  eventsCmd  `cmd:"" group:"Look" help:"Print or follow the stage events."`
	Log     logCmd     `cmd:"" group:"Look" help:"Print a stage's log, or the raw stream, as JSON."`
	Whatif  whatifCmd  `cmd:"" group:"Look" help:"Show what another config would have done with recent events."`
	Actions actionsCmd `cmd:"" group:"Look" help:"List what operators have changed."`

	Outbox   outboxCmd   `cmd:"" group:"Act" help:"List, replay, cancel or pause deliveries."`
	Inbound  inboundCmd  `cmd:"" group:"Act" help:"List or retry quarantined events and failed runs."`
	Pairing  pairingCmd  `cmd:"" group:"Act" help:"Decide who may write direct messages."`
	Sessions sessionsCmd `cmd:"" group:"Act" help:"List, read, take over or answer sessions."`

	Backup  backupCmd  `cmd:"" group:"Store" help:"Copy the running store to a file."`
	Restore restoreCmd `cmd:"" group:"Store" local:"" help:"Fill an empty store from a backup."`
	Erase   eraseCmd   `cmd:"" group:"Store" help:"Remove one person's text from the store."`

	Connector  connectorCmd  `cmd:"" group:"Other" help:"Check a connector that you wrote."`
	Bench      benchCmd      `cmd:"" group:"Other" local:"" help:"Measure this machine: rate, latency and memory."`
	Completion completionCmd `cmd:"" group:"Other" local:"" help:"Print a shell's completion script."`
	Version    versionCmd    `cmd:"" group:"Other" local:"" help:"Print the version."`

	JSON   bool   `help:"Print one JSON object a line, and nothing else, on stdout."`
	Target target `embed:"" group:"Connection"`
}

// app is what every command is given.
type app struct {
	*screen.Screen
	*target
	builtins Builtins
	// hangups gets SIGHUP, for a command that is tagged `reloads`.
	hangups chan os.Signal
}

const (
	exitFailure = 1
	exitUsage   = 2
)

// newParser returns the parser for a command line that starts with the word first, which may be empty.
func newParser(cli *commands, builtins Builtins, first string) *kong.Kong {
	return kong.Must(cli, kong.Name("chatweir"), onlyCommand(first),
		kong.Vars{"platforms": namesOf(builtins.platformStarters()), "agents": namesOf(builtins.agentStarters())},
		kong.Description("chatweir sits between chat platforms and the agents that answer on them. Start with `chatweir demo`."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true}),
		kong.WithHyphenPrefixedParameters(true), // a group's id can be negative
		kong.Help(func(options kong.HelpOptions, parsed *kong.Context) error {
			for _, flag := range parsed.Flags() {
				flag.Hidden = flag.Hidden || !applies(flag, parsed.Selected())
			}
			return kong.DefaultHelpPrinter(options, parsed)
		}))
}

// onlyCommand leaves all other commands out of a parser, if name is that of one.
// Reading the flags of them all would take over a third of a short command's time.
func onlyCommand(name string) kong.Option {
	var all []string
	for field := range reflect.TypeFor[commands]().Fields() {
		if _, isCommand := field.Tag.Lookup("cmd"); isCommand {
			all = append(all, field.Name)
		}
	}
	others := slices.DeleteFunc(slices.Clone(all), func(field string) bool { return strings.ToLower(field) == name })
	if len(others) == len(all) {
		return kong.IgnoreFields()
	}
	return kong.IgnoreFields(`^commands\.(` + strings.Join(others, "|") + `)$`)
}

// applies reports whether a flag means anything to a command.
func applies(flag *kong.Flag, command *kong.Node) bool {
	return flag.Group == nil || flag.Group.Key != "Connection" || !isLocal(command)
}

func isLocal(command *kong.Node) bool {
	return command != nil && command.Parent != nil && (command.Tag.Has("local") || isLocal(command.Parent))
}

// Run carries out a command line, less the program's name, and returns the exit code.
func Run(args []string, builtins Builtins) int {
	// Signals are caught before all else, so that one that comes during the start is acted on.
	signals, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() { // it ends with the process
		awaitSignals(signals, cancel)
		fmt.Fprintln(os.Stderr, "chatweir: stopped at once by a second signal")
		os.Exit(exitFailure)
	}()

	if len(args) > 1 && args[0] == completeCommand {
		fmt.Print(strings.Join(append(Completer(builtins)(args[1:]), ""), "\n"))
		return 0
	}
	a := &app{Screen: screen.Standard(), builtins: builtins, hangups: hangups}
	return a.execute(ctx, args)
}

// execute parses a command line, runs its command, reports any error, and returns the exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	switch {
	case len(args) == 0 || args[0] == "help":
		args = append(args[min(1, len(args)):], "--help")
	case slices.Equal(args, []string{"--version"}):
		args = []string{"version"}
	}
	var cli commands
	parsed, err := newParser(&cli, a.builtins, args[0]).Parse(args)
	if wrong, ok := errors.AsType[*kong.ParseError](err); ok {
		parsed, err = wrong.Context, step.UsageError(err.Error()+configAdvice(wrong))
	}
	a.JSON, a.target = cli.JSON, &cli.Target
	if err == nil {
		err = a.run(ctx, parsed)
	}
	if err == nil {
		return 0
	}
	a.Notef("chatweir: %v", a.explain(err))
	if _, usage := errors.AsType[step.UsageError](err); !usage {
		return exitFailure
	}
	path := "chatweir"
	if command := parsed.Selected(); command != nil {
		path = strings.Join(commandPath(command), " ")
	}
	a.Notef("See `%s --help`.", path)
	return exitUsage
}

// configAdvice is a second line for who names a config in a way that the command doesn't take.
func configAdvice(wrong *kong.ParseError) string {
	command := wrong.Context.Selected()
	if command == nil {
		return ""
	}
	takesConfig := slices.ContainsFunc(command.Flags, func(flag *kong.Flag) bool { return flag.Name == "config" })
	switch fault, _, _ := strings.Cut(wrong.Error(), ","); {
	case takesConfig && strings.HasPrefix(fault, "unexpected argument") && (strings.HasSuffix(fault, ".yaml") || strings.HasSuffix(fault, ".yml")):
		return "\nName the config with --config"
	case !isLocal(command) && (fault == "unknown flag --config" || fault == "unknown flag -c"):
		return "\nThis command reads no config; name the running service with --server and --namespace"
	}
	return ""
}

func commandPath(command *kong.Node) []string {
	if command == nil {
		return nil
	}
	return append(commandPath(command.Parent), command.Name)
}

func (a *app) run(ctx context.Context, parsed *kong.Context) error {
	for _, element := range parsed.Path {
		if flag := element.Flag; flag != nil && !applies(flag, parsed.Selected()) {
			return usagef("--%s is for commands that reach a running service", flag.Name)
		}
	}
	if err := refuseEmpty(parsed); err != nil {
		return err
	}
	if err := splitAccount(parsed); err != nil {
		return err
	}
	if !parsed.Selected().Tag.Has("reloads") {
		signal.Stop(a.hangups)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a.forbidden = cancel
	defer a.disconnect()
	parsed.BindTo(ctx, (*context.Context)(nil))
	err := parsed.Run(a)
	if flushErr := a.Flush(); err == nil {
		return flushErr
	}
	return err
}

// signalEcho is how long after a signal another counts as the same one: timeout(1), for one, signals a process and then its group.
const signalEcho = 250 * time.Millisecond

// awaitSignals calls stop at the first signal, and returns at the second.
func awaitSignals(signals <-chan os.Signal, stop func()) {
	<-signals
	first := time.Now()
	stop()
	for range signals {
		if time.Since(first) >= signalEcho {
			return
		}
	}
}

// usagef returns an error that exits with 2.
func usagef(format string, args ...any) error { return step.UsageError(fmt.Sprintf(format, args...)) }
