// Package streams runs the machines on NATS: the embedded server, the streams,
// the runner that commits each stage's frames, and the leases on partitions.
// It is wired by the node, and has nothing for other programs to call.
package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/streams/names"
)

// Bus is a node's access to NATS, with the streams in place.
type Bus struct {
	// Conn carries everything but the logs, which have a connection per partition.
	Conn  *nats.Conn
	JS    jetstream.JetStream
	Space names.Space
	// StoreID tells this set of logs from any other.
	StoreID string
	Budgets Budgets
	// HalfRestored is true if a restore into this store did not finish.
	HalfRestored bool
	// Failed ends when the embedded server can write no more, which only a new start cures.
	Failed context.Context

	config *config.Config
	log    *slog.Logger
	lock   *flock.Flock
	server *embedded // nil with an outside server
	// restoring is true if a store that is new is to be marked as half restored.
	restoring bool
}

// Open locks the data folder, starts or reaches NATS, and makes the streams that are missing.
func Open(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Bus, error) {
	return open(ctx, cfg, log, false)
}

func open(ctx context.Context, cfg *config.Config, log *slog.Logger, restoring bool) (_ *Bus, err error) {
	b := &Bus{Failed: context.Background(), restoring: restoring, Space: names.Space(cfg.Namespace), config: cfg, log: log, lock: flock.New(filepath.Join(cfg.DataDir, "lock"))}
	if err := checkMonitorsListed(cfg.NATS); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	if locked, err := b.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", cfg.DataDir, err)
	} else if !locked {
		return nil, fmt.Errorf("another chatweir is using %s; stop it, or give this one its own data_dir", cfg.DataDir)
	}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if err := b.fitBudgets(); err != nil {
		return nil, err
	}
	if cfg.NATS.URL == "" {
		var fail context.CancelCauseFunc
		b.Failed, fail = context.WithCancelCause(b.Failed)
		if b.server, err = startEmbedded(ctx, cfg, log, b.Failed, fail); err != nil {
			return nil, err
		}
	}
	if err := b.reach(ctx); err != nil {
		return nil, err
	}
	if err := b.verifySync(ctx); err != nil {
		return nil, err
	}
	if err := b.ensureStreams(ctx); err != nil {
		return nil, err
	}
	return b, nil
}

// reach connects to NATS, and waits for a server that is not up yet: they are often started
// together. A server that is up and refuses the login or the certificate is not waited for.
func (b *Bus) reach(ctx context.Context) (err error) {
	for warned := (time.Time{}); ; {
		b.Conn, b.JS, err = b.connect("service")
		network, _ := errors.AsType[*net.OpError](err)
		absent := errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.Is(err, nats.ErrTimeout) ||
			(network != nil && (network.Op == "dial" || network.Op == "read"))
		if !absent || errors.Is(err, nats.ErrTLS) || b.Embedded() {
			return err
		}
		if time.Since(warned) > 30*time.Second {
			warned = time.Now()
			b.log.Warn("NATS is not reachable; waiting for it", "error", err)
		}
		if err := web.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

func (b *Bus) connect(purpose string) (*nats.Conn, jetstream.JetStream, error) {
	log := b.log.With("connection", purpose)
	options := []nats.Option{
		nats.Name("chatweir " + purpose),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		// Buffered requests would go out after their time-out, when their senders have moved on.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost NATS; work waits for it", "error", err) }),
		nats.ReconnectHandler(func(nc *nats.Conn) { log.Info("NATS is back", "server", nc.ConnectedUrlRedacted()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports a fault", "error", err) }),
	}
	if settings := b.config.NATS; b.server != nil {
		options = append(options, nats.InProcessServer(b.server), nats.UserInfo(config.ServiceUser, b.server.password))
	} else {
		options = append(options, nats.PingInterval(2*time.Second), nats.MaxPingsOutstanding(3))
		if settings.Creds != "" {
			options = append(options, nats.UserCredentials(settings.Creds))
		}
		if settings.TLS.CA != "" {
			options = append(options, nats.RootCAs(settings.TLS.CA))
		}
		if settings.TLS.Cert != "" {
			options = append(options, nats.ClientCert(settings.TLS.Cert, settings.TLS.Key))
		}
	}
	nc, err := nats.Connect(b.config.NATS.URL, options...)
	if err != nil {
		return nil, nil, fmt.Errorf("connect to NATS (nats.url): %w", err)
	}
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncTimeout(requestTimeout))
	return nc, js, err
}

// Connect opens another connection to the same servers, for traffic that must not delay the rest. The caller closes it.
func (b *Bus) Connect(purpose string) (jetstream.JetStream, error) {
	_, js, err := b.connect(purpose)
	return js, err
}

// URL returns where clients reach NATS, without credentials.
func (b *Bus) URL() string {
	if b.server != nil {
		return b.server.ClientURL()
	}
	return b.Conn.ConnectedUrlRedacted()
}

// Embedded reports whether NATS runs in this process.
func (b *Bus) Embedded() bool { return b.server != nil }

// Reload gives the embedded server the users of a new config.
func (b *Bus) Reload(cfg *config.Config) error {
	if b.server == nil {
		return nil
	}
	return b.server.reload(cfg)
}

// Close ends the connection and the embedded server, and frees the data folder.
func (b *Bus) Close() {
	if b.Conn != nil {
		_ = b.Conn.FlushTimeout(time.Second) // last answers; without NATS there is nobody to give them to
		b.Conn.Close()
	}
	if b.server != nil {
		b.server.stop()
	}
	_ = b.lock.Close() // the lock ends with the process anyway
}
