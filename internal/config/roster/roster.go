// Package roster joins a config with the adapters and agents that it names.
package roster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

// Registry holds, by name, all the Go code that a config can ask for.
type Registry struct {
	Connectors  map[string]channel.Connector
	Agents      map[string]agents.Type
	Dispatchers map[string]agents.Dispatcher
	// Hooks has all three functions: those not written in Go call out over NATS.
	Hooks channel.Hooks
	// Files holds the stored files. It is nil where there is no store, as in `config check`.
	Files channel.FileStore
	Log   *slog.Logger
}

// Live points at the present roster. A reload replaces it, so a machine loads it anew for each step.
type Live = atomic.Pointer[Roster]

// Roster is one config, ready to use. It is safe for concurrent use.
type Roster struct {
	Registry
	Config *config.Config

	agents map[string]*Agent
	named  map[Address]*Account

	mu    sync.RWMutex
	other map[Address]*Account // those that "*" stands for, opened on first use
}

// maxOther bounds the accounts that are kept open for "*".
const maxOther = 20_000

// Address names an account.
type Address struct{ Channel, Account string }

// Account is an account's settings, with its adapter's profile applied.
type Account struct {
	config.Account
	Channel, Name string
	Adapter       channel.Adapter
	// Ingester reads the account's raw events. It is nil for chatweir's own format.
	Ingester channel.Ingester
}

// New opens everything that cfg names. Adapters and agents of before (which may be nil)
// whose options have not changed are kept, with their connections.
func New(cfg *config.Config, registry Registry, before *Roster) (*Roster, error) {
	r := &Roster{Registry: registry, Config: cfg, agents: map[string]*Agent{}, named: map[Address]*Account{}, other: map[Address]*Account{}}
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		if err := r.openAgent(name, cfg.Agents[name], before); err != nil {
			r.Close(before)
			return nil, config.At(cfg.Agents[name].Options, err)
		}
	}
	for name, d := range registry.Dispatchers {
		r.agents[DispatcherName(name)] = &Agent{Agent: config.DefaultAgent(), Name: DispatcherName(name), Runner: d.Agent, runs: new(runs), OnPreDispatchFailure: d.OnPreDispatchFailure}
	}
	for _, entry := range cfg.Entries("", "") {
		if entry.Name == config.AnyAccount && entry.Connector != config.OverNATS && len(cfg.Channels[entry.Channel]) > 1 {
			continue // it may be only what the named accounts share, and lack their credentials
		}
		address := Address{entry.Channel, entry.Name}
		account, err := r.openAccount(address, entry.Account, before)
		if err != nil {
			r.Close(before)
			return nil, config.At(entry.Options, err)
		}
		r.named[address] = account
	}
	r.carryOver(before)
	r.warnOfIdleBindings()
	return r, nil
}

// warnOfIdleBindings refuses none: a binding may outlast its account.
func (r *Roster) warnOfIdleBindings() {
	for i, binding := range r.Config.Bindings {
		match := binding.Match
		found := match.Account == "" || match.Account == config.AnyAccount
		for name := range r.Config.Channels {
			onChannel := match.Channel == "" || match.Channel == "*" || match.Channel == name
			found = found || (onChannel && r.Config.Account(name, match.Account) != nil)
		}
		if !found {
			r.Log.Warn("a binding names an account that the config lacks, so it matches nothing", "binding", i, "account", match.Account)
		}
	}
}

// carryOver keeps the adapters that before opened for "*", where they still fit: a send may be using one.
func (r *Roster) carryOver(before *Roster) {
	if before == nil {
		return
	}
	before.mu.RLock()
	opened := maps.Clone(before.other)
	before.mu.RUnlock()
	for address, old := range opened {
		settings := r.Config.Channels[address.Channel][config.AnyAccount]
		if settings != nil && r.named[address] == nil && (&Account{Account: *settings}).SameAdapter(old) {
			r.other[address], _ = r.openAccount(address, settings, before) // if it no longer opens, it is unknown
		}
	}
}

func (r *Roster) openAccount(address Address, settings *config.Account, before *Roster) (*Account, error) {
	a := &Account{Account: *settings, Channel: address.Channel, Name: address.Account}
	if old := before.find(address); a.SameAdapter(old) {
		a.Adapter, a.Ingester = old.Adapter, old.Ingester
	} else if err := guard.Call(func() error { return r.openAdapter(a) }); err != nil {
		return nil, err
	}
	if profiler, ok := a.Adapter.(channel.Profiler); ok {
		if err := guard.Call(func() error { a.Delivery = a.Delivery.WithProfile(profiler.Profile()); return nil }); err != nil {
			return nil, err
		}
	}
	if window := a.Delivery.IdempotentFor; window > 0 && window < a.Delivery.Timeout {
		r.Log.Warn("delivery.idempotent_for is shorter than delivery.timeout, so a slow send can outlive its key and show twice", "channel", a.Channel, "account", a.Name)
	}
	if lacking := channel.Lacks(a.Adapter, a.Delivery.Capabilities); len(lacking) > 0 {
		return nil, fmt.Errorf("the connector %s can't do %q", a.Connector, lacking)
	}
	if a.Delivery.Streaming == config.StreamPreview && !a.Delivery.Can(schemas.CanEdit) {
		return nil, errors.New("streaming: preview needs the capability edit")
	}
	return a, nil
}

func (r *Roster) openAdapter(a *Account) (err error) {
	connector, ok := r.Connectors[a.Connector]
	if !ok {
		return missing("connector", a.Connector, r.Connectors)
	}
	account := channel.Account{Channel: a.Channel, Name: a.Name, Options: a.Options, Log: r.Log.With("channel", a.Channel, "account", a.Name)}
	if r.Files != nil {
		account.Files = r.Files.For(a.Channel, a.Name)
	}
	if a.Format != "" && a.Format != config.NativeFormat && a.Format != a.Connector {
		format := r.Connectors[a.Format].Format
		if format == nil {
			return fmt.Errorf("format: no connector here reads %q", a.Format)
		}
		// The connector nats has no keys, so the format gets them. Any other connector keeps them.
		forFormat := account
		if a.Connector == config.OverNATS {
			account.Options = config.NoOptions
		} else {
			forFormat.Options = config.NoOptions
		}
		if a.Ingester, err = format(forFormat); err != nil {
			return err
		}
	}
	if a.Adapter, err = connector.Open(account); err != nil {
		return err
	}
	if a.Format == "" || a.Format == a.Connector {
		a.Ingester, _ = a.Adapter.(channel.Ingester)
	}
	return nil
}

func missing[T any](key, name string, known map[string]T) error {
	return fmt.Errorf("%s: %q is not one of %s", key, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

func (r *Roster) find(address Address) *Account {
	if r == nil {
		return nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return cmp.Or(r.named[address], r.other[address])
}

// Account returns an account, or nil if the config doesn't know it.
func (r *Roster) Account(channelName, name string) *Account {
	address := Address{channelName, name}
	if account := r.named[address]; account != nil && name != config.AnyAccount {
		return account
	}
	settings := r.Config.Channels[channelName][config.AnyAccount]
	if settings == nil || !config.ValidName(name) {
		return nil
	}
	r.mu.RLock()
	account, ok := r.other[address]
	r.mu.RUnlock()
	if ok {
		return account
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if account, ok := r.other[address]; ok { // another stage was first
		return account
	}
	if len(r.other) >= maxOther {
		// Those that hold nothing open can be made again. The others may be in use, so they stay until a reload.
		maps.DeleteFunc(r.other, func(_ Address, a *Account) bool { return a.closer() == nil })
		if len(r.other) >= maxOther {
			return nil
		}
	}
	address = Address{strings.Clone(channelName), strings.Clone(name)}
	account, err := r.openAccount(address, settings, nil)
	if err != nil {
		r.Log.Warn("an account can't be opened", "channel", channelName, "account", name, "error", err)
	}
	r.other[address] = account
	return account
}

// Named returns the accounts that the config names, in order.
func (r *Roster) Named() []*Account {
	accounts := slices.DeleteFunc(slices.Collect(maps.Values(r.named)), func(a *Account) bool { return a.Name == config.AnyAccount })
	slices.SortFunc(accounts, func(a, b *Account) int { return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Name, b.Name)) })
	return accounts
}

// Close closes the adapters and agents that other (which may be nil) doesn't share.
func (r *Roster) Close(other *Roster) {
	r.closeAgents(other)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, accounts := range []map[Address]*Account{r.named, r.other} {
		for address, account := range accounts {
			if closer := account.closer(); closer != nil && !account.SameAdapter(other.find(address)) {
				if err := guard.Call(closer.Close); err != nil {
					r.Log.Warn("an adapter did not close", "channel", address.Channel, "account", address.Account, "error", err)
				}
			}
		}
	}
}

func (a *Account) closer() io.Closer {
	if a == nil {
		return nil
	}
	closer, _ := a.Adapter.(io.Closer)
	return closer
}

// SameAdapter reports whether other (which may be nil) is this account in another roster, with the same adapter.
func (a *Account) SameAdapter(other *Account) bool {
	return other != nil && other.Connector == a.Connector && other.Format == a.Format && config.SameOptions(other.Options, a.Options)
}
