package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/echo"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/streams/remote"
)

const defaultConfig = "chatweir.yaml"

// configFlag is the flag of every command that reads the config.
type configFlag struct {
	Config string `short:"c" placeholder:"FILE" help:"The config file; by default chatweir.yaml."`
}

func (c configFlag) path() string { return cmp.Or(c.Config, defaultConfig) }

// absent reports whether no file was named and the default one is not there, not even as a broken link.
func (c configFlag) absent() bool {
	_, err := os.Lstat(defaultConfig)
	return c.Config == "" && errors.Is(err, fs.ErrNotExist)
}

// load reads the config, which is the demo's if there is none.
func (c configFlag) load() (*chatweir.Config, error) {
	if c.absent() {
		return chatweir.ParseConfig([]byte(config.Demo))
	}
	cfg, err := chatweir.LoadConfig(c.path())
	return cfg, explainConfig(err)
}

// wholeSettings reads the config as serve would, with every secret.
func (c configFlag) wholeSettings() (*config.Config, error) {
	if c.absent() {
		return config.Parse("config", []byte(config.Demo))
	}
	settings, err := config.Load(c.path())
	return settings, explainConfig(err)
}

// settings reads the config for a command that needs none of its secrets. Each
// variable that is not set gets a stand-in, and is named in unset.
func (c configFlag) settings() (settings *config.Config, unset []string, err error) {
	for {
		settings, err = c.wholeSettings()
		variable, isUnset := errors.AsType[config.UnsetError](err)
		if !isUnset || os.Setenv(string(variable), standin.Secret(string(variable))) != nil {
			return settings, unset, err
		}
		unset = append(unset, string(variable))
	}
}

func explainConfig(err error) error {
	if unset, ok := errors.AsType[config.UnsetError](err); ok {
		return fmt.Errorf("%w\nSet it first: export %s=…", err, string(unset))
	}
	if _, placed := errors.AsType[*config.Error](err); err == nil || placed {
		return err
	}
	return fmt.Errorf("%w\nName the file with --config, or write one with `chatweir init`", err)
}

// openConfig reads a config and opens its connectors and agents, which check their options and contact nothing.
func (a *app) openConfig(path string, log *slog.Logger) (*roster.Roster, error) {
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	if err := checkFiles(cfg); err != nil {
		return nil, err
	}
	peers, err := remote.New(nil, cfg.Namespace)
	if err != nil {
		return nil, err
	}
	return a.openRoster(cfg, peers, log)
}

// openRoster opens a config's connectors and agents with no service around them.
func (a *app) openRoster(cfg *config.Config, peers *remote.Remote, log *slog.Logger) (*roster.Roster, error) {
	registry := roster.Registry{Connectors: map[string]channel.Connector{}, Agents: map[string]agents.Type{}, Log: log}
	for _, option := range a.builtins.options(chatweir.WithConnectors(peers.Connector()), chatweir.WithAgentTypes(peers.AgentType(), echo.Type())) {
		option(&registry)
	}
	return roster.New(cfg, registry, nil)
}

// checkFiles reads the certificates and credentials that a start would.
func checkFiles(cfg *config.Config) error {
	readable := func(path string) (err error) {
		if path != "" {
			_, err = os.ReadFile(path)
		}
		return err
	}
	loadable := func(files config.TLS) (err error) {
		if files.Cert != "" {
			_, err = tls.LoadX509KeyPair(files.Cert, files.Key)
		}
		return cmp.Or(err, readable(files.CA))
	}
	for _, fault := range []*config.Error{
		{Key: "nats.creds", Err: readable(cfg.NATS.Creds)}, {Key: "nats.tls", Err: loadable(cfg.NATS.TLS)},
		{Key: "http.tls", Err: loadable(cfg.HTTP.TLS)}, {Key: "ingress.tls", Err: loadable(cfg.Ingress.TLS)},
	} {
		fault.File = cfg.Path
		if fault.Err != nil {
			return fault
		}
	}
	return nil
}

type configCmd struct {
	Check configCheckCmd `cmd:"" help:"Read a config as serve would, with its secrets. Nothing is started or contacted."`
}

type configCheckCmd struct {
	File string `arg:"" optional:"" help:"The same as --config."`
	configFlag
}

// checkedConfig is what a config comes to. It holds no secret.
type checkedConfig struct {
	File     string           `json:"file"`
	Agents   []checkedAgent   `json:"agents"`
	Accounts []checkedAccount `json:"accounts"`
}

type checkedAgent struct {
	Agent   string `json:"agent"`
	Type    string `json:"type"`
	Default bool   `json:"default,omitempty"`
}

type checkedAccount struct {
	Channel   string        `json:"channel"`
	Account   string        `json:"account"`
	Connector string        `json:"connector"`
	DM        config.Policy `json:"dm"`
	Groups    config.Policy `json:"groups"`
}

func (c *configCheckCmd) Run(a *app) error {
	if c.File != "" && c.Config != "" {
		return usagef("name the file once")
	}
	checked := checkedConfig{File: cmp.Or(c.File, c.path())}
	opened, err := a.openConfig(checked.File, a.logger(slog.LevelWarn))
	if err != nil {
		return explainConfig(err)
	}
	defer opened.Close(nil)
	cfg := opened.Config
	a.Printf("%s %s is valid.\n", a.mark("ok"), screen.Safe(checked.File))
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		agent := checkedAgent{name, cfg.Agents[name].Type, name == cfg.DefaultAgent}
		checked.Agents = append(checked.Agents, agent)
		a.Printf("  agent %s: %s%s\n", name, agent.Type, map[bool]string{true: ", the default"}[agent.Default])
	}
	for _, account := range cfg.Entries("", "") {
		checked.Accounts = append(checked.Accounts, checkedAccount{account.Channel, account.Name, account.Connector, account.DM.Policy, account.Groups.Policy})
		a.Printf("  account %s: %s, dm %s, groups %s\n", account.Address(), screen.Safe(account.Connector), account.DM.Policy, account.Groups.Policy)
	}
	return a.Object(checked)
}
