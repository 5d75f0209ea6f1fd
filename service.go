// Package chatweir embeds the whole service in a Go program: the log, the nine
// stages, the outbox and the operator API. Every accepted message gets one
// recorded outcome, and no reply is lost or doubled silently, whatever crashes.
//
// Platforms are connected through package channel, and agents written with package agents.
package chatweir

import (
	"context"
	_ "embed"

	"github.com/chatweir/chatweir/internal/node"
)

//go:embed docs/openapi.json
var openAPI []byte

// Service is one node of chatweir. It runs once.
type Service struct{ node *node.Node }

// New checks that every connector and agent that cfg names is registered and
// accepts its options. It starts nothing and touches no file.
func New(cfg *Config, options ...Option) (*Service, error) {
	made, err := node.New(node.Options{Config: cfg.settings, OpenAPI: openAPI, Register: func(r *registry) {
		for _, option := range options {
			option(r)
		}
	}})
	if err != nil {
		return nil, err
	}
	return &Service{made}, nil
}

// Run starts the service, unless Start has, and returns when it has stopped: after ctx ends and
// the work under way has drained, or with an error if it can't go on.
func (s *Service) Run(ctx context.Context) error { return s.node.Run(ctx) }

// Start returns once the service takes events, or stands by for another node. ctx bounds only the start.
func (s *Service) Start(ctx context.Context) error { return s.node.Start(ctx) }

// Stop lets the work under way end, for at most drain_timeout, and shuts down.
// It returns the error that stopped the service before, if one did.
func (s *Service) Stop() error { return s.node.Stop() }

// Reload reads the config file again, with its secrets. If the new config is bad, the old one stays.
func (s *Service) Reload() error { return s.node.Reload() }

// NATSURL returns where connectors and agents reach a started service.
func (s *Service) NATSURL() string { return s.node.NATSURL() }

// HTTPAddr returns the host and port of a started service's console, metrics and health checks.
func (s *Service) HTTPAddr() string { return s.node.HTTPAddr() }

// PublicURL returns the address of an account's path on a started service's public port, or "" if it has none.
func (s *Service) PublicURL(channel, account string) string {
	return s.node.PublicURL(channel, account)
}

// Client returns a client of a started service, on the service's own connection.
func (s *Service) Client() *Client { return &Client{s.node.Client()} }
