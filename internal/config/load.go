package config

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"time"

	"github.com/chatweir/chatweir/channel/markup"
)

// maxFileBytes is the largest config file.
const maxFileBytes = 4 << 20

// Load reads a config file.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	cfg, err := Parse(path, data)
	if err == nil {
		cfg.Path = path
	}
	return cfg, err
}

// Parse reads a config from memory. Its errors call it name.
func Parse(name string, data []byte) (*Config, error) { return parseConfig(name, data, expand) }

// ParseSealed is [Parse] for a config that came over the network. It reads no file
// and no variable: a reference to one stays the text that it is.
func ParseSealed(name string, data []byte) (*Config, error) {
	return parseConfig(name, data, func(text string, at place) (*node, error) { return &node{place: at, kind: scalar, text: text}, nil })
}

func parseConfig(name string, data []byte, readScalar scalarReader) (*Config, error) {
	if len(data) > maxFileBytes {
		return nil, place{file: name}.errorf("a config may be 4 MiB at most")
	}
	root, err := parse(name, data, readScalar)
	if err != nil {
		return nil, err
	}
	cfg := &Config{
		DataDir: "./data", Namespace: "chatweir", Partitions: 1, DrainTimeout: 35 * time.Second,
		NATS:      NATS{Listen: "127.0.0.1:4222", Replicas: 1, Sync: SyncVerified},
		HTTP:      HTTP{Listen: "127.0.0.1:8422"},
		Ingress:   Ingress{Listen: "127.0.0.1:8424"},
		Tracing:   Tracing{Sample: 1},
		Limits:    Limits{Disk: 10 << 30, Events: 1 << 30, Cache: 32 << 20, Media: 5 << 30, File: 50 << 20},
		Retention: Retention{Dedupe: 96 * time.Hour, Settled: 168 * time.Hour, Traces: 168 * time.Hour, Sessions: 2160 * time.Hour, Media: 168 * time.Hour},
		Session:   Session{Scope: ScopePerAccountChannelPeer, Keep: 200},
		root:      root,
	}
	if err := decode(root, reflect.ValueOf(cfg)); err != nil {
		return nil, err
	}
	if err := cfg.check(root); err != nil {
		return nil, err
	}
	return cfg, nil
}

// Demo is the config that is used when there is no file.
const Demo = `agents:
  echo: {type: echo}
channels:
  demo:
    main:
      dm: {policy: open}
      groups: {policy: open}
`

// DefaultAgent returns the settings of an agent that sets none.
func DefaultAgent() Agent {
	return Agent{Type: OverNATS, Timeout: 2 * time.Minute, RetryFor: 15 * time.Minute, Concurrency: 256, Busy: BusyQueue, Options: NoOptions}
}

func defaultAccount() Account {
	return Account{
		Connector:         OverNATS,
		DM:                DM{Policy: Pairing},
		Groups:            Groups{Policy: Allowlist, RequireMention: true, History: 50},
		ContextVisibility: VisibleAll,
		ErrorReply:        "Sorry, I couldn't answer that. Please try again.",
		SenderBudget:      Budget{Per: 24 * time.Hour},
		Edits:             EditsRerun,
		Delivery: Delivery{
			Enabled: true, OnUnknown: Park, Markup: markup.Raw, MaxLength: 4000, Streaming: StreamOff,
			Timeout: 30 * time.Second, ExpireAfter: 24 * time.Hour, Concurrency: 64,
			Backoff: []time.Duration{time.Second, 5 * time.Second, 25 * time.Second, 2 * time.Minute, 10 * time.Minute},
		},
	}
}
