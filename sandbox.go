package chatweir

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/node/sandbox"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/console"
)

// throwAway is the service behind one of the console's chats.
type throwAway struct {
	admin.Doer
	*Client
	service *Service
	log     *slog.Logger
}

// sandboxDir is under data_dir, the one place that is sure to be writable.
func (s *Service) sandboxDir() string { return filepath.Join(s.config().DataDir, "try") }

func (s *Service) openSandbox(ctx context.Context, settings *config.Config) (console.Sandbox, error) {
	cfg := (&Config{settings}).Isolated(filepath.Join(s.sandboxDir(), rand.Text()))
	// Its ports are on loopback, but the real ones may be closed to this machine's other users, and so these must be.
	cfg.settings.HTTP.Tokens.Operator = rand.Text()
	cfg.settings.NATS.Users = []config.User{{Name: "nobody", Password: rand.Text(), Role: config.RoleDashboard}}
	registered := func(r *roster.Registry) { *r = s.roster.Load().Registry }
	service, err := New(cfg, registered, sandbox.Disarm(sandbox.Native), WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	t := &throwAway{service: service, log: s.log}
	if err := service.Start(ctx); err != nil {
		t.Close()
		return nil, err
	}
	t.Doer, t.Client = service.admin, service.Client()
	return t, nil
}

func (t *throwAway) Close() {
	if err := errors.Join(t.service.Stop(), os.RemoveAll(t.service.config().DataDir)); err != nil {
		t.log.Warn("a throw-away service did not end cleanly", "error", err)
	}
}
