package node

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/node/client"
	"github.com/chatweir/chatweir/internal/node/sandbox"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/console"
)

// Isolated returns a config with the same accounts and agents, which keeps its data in dir,
// has its own NATS server, listens on free loopback ports and exports no spans.
func Isolated(cfg *config.Config, dir string) *config.Config {
	isolated := *cfg
	isolated.Path, isolated.DataDir, isolated.Partitions, isolated.Tracing = "", dir, 1, config.Tracing{}
	isolated.NATS, isolated.HTTP = config.NATS{Listen: "127.0.0.1:0", Replicas: 1}, config.HTTP{Listen: "127.0.0.1:0"}
	isolated.Ingress = config.Ingress{Listen: "127.0.0.1:0"}
	return &isolated
}

// throwAway is the service behind one of the console's chats.
type throwAway struct {
	admin.Doer
	*client.Client
	*sandbox.Questions
	service *Node
	log     *slog.Logger
}

// sandboxDir is under data_dir, the one place that is sure to be writable.
func (n *Node) sandboxDir() string { return filepath.Join(n.config().DataDir, "try") }

func (n *Node) openSandbox(ctx context.Context, settings *config.Config) (console.Sandbox, error) {
	cfg := Isolated(settings, filepath.Join(n.sandboxDir(), rand.Text()))
	// Its ports are on loopback, but the real ones may be closed to this machine's other users, and so these must be.
	cfg.HTTP.Tokens.Operator = rand.Text()
	cfg.NATS.Users = []config.User{{Name: "nobody", Password: rand.Text(), Role: config.RoleDashboard}}
	questions := new(sandbox.Questions)
	service, err := New(Options{Config: cfg, Register: func(r *roster.Registry) {
		ownFiles := r.Files
		*r = n.roster.Load().Registry
		r.Files, r.Log = ownFiles, slog.New(slog.DiscardHandler)
		questions.World().Replace(r)
	}})
	if err != nil {
		return nil, err
	}
	t := &throwAway{Questions: questions, service: service, log: n.log}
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
