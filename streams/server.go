package streams

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chatweir/chatweir/internal/config"
)

// embedded is the NATS server inside the process. It syncs every write, so that acknowledged means on disk.
type embedded struct {
	*server.Server
	// password is that of the service's own user. It lives only in memory.
	password string
	// applied is what the server has of the config.
	applied config.NATS
	failed  context.Context
}

// startEmbedded starts the server. fail is called, and so failed ends, if it can write no more.
func startEmbedded(ctx context.Context, cfg *config.Config, log *slog.Logger, failed context.Context, fail func(error)) (*embedded, error) {
	e := &embedded{password: rand.Text(), applied: cfg.NATS, failed: failed}
	options, err := e.options(cfg)
	if err != nil {
		return nil, err
	}
	if e.Server, err = server.NewServer(options); err != nil {
		return nil, fmt.Errorf("embedded NATS server: %w", err)
	}
	logger := &serverLog{log: log.With("from", "nats"), fail: fail}
	e.SetLogger(logger, false, false)
	started := make(chan struct{})
	go func() {
		defer close(started)
		e.Start() // returns once the store is open and the listener is tried
	}()
	select {
	case <-started:
	case <-failed.Done():
	case <-ctx.Done():
		select {
		case <-started:
		case <-time.After(stopPatience): // it is reading a large store, which a crash at any point leaves whole
			fail(context.Cause(ctx))
		}
	}
	switch failure := logger.fatal.Load(); {
	case failed.Err() != nil:
		err = context.Cause(failed)
	case failure != nil:
		err = fmt.Errorf("embedded NATS server (nats.listen %s): %s", cfg.NATS.Listen, *failure)
	case !e.ReadyForConnections(10 * time.Second):
		err = errors.New("the embedded NATS server did not start")
	default:
		return e, nil
	}
	e.stop()
	return nil, err
}

func (e *embedded) options(cfg *config.Config) (*server.Options, error) {
	host, portText, _ := net.SplitHostPort(cfg.NATS.Listen) // the config's check has read it
	port, _ := strconv.Atoi(portText)
	if port == 0 {
		port = server.RANDOM_PORT
	}
	options := &server.Options{
		ServerName: "chatweir", Host: host, Port: port, NoSigs: true,
		JetStream: true, SyncAlways: true, StoreDir: filepath.Join(cfg.DataDir, "log"),
		// chatweir keeps its own budget. The server's guess, from the free disk, would refuse streams at a restart.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 64 << 20,
		Users: users(cfg, e.password),
	}
	if files := cfg.NATS.TLS; files.Cert != "" {
		var err error
		options.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: files.Cert, KeyFile: files.Key, CaFile: files.CA, Verify: files.CA != ""})
		if err != nil {
			return nil, fmt.Errorf("nats.tls: %w", err)
		}
		options.TLSVerify = files.CA != ""
	}
	return options, nil
}

// reload applies changed users and reads the certificate again.
func (e *embedded) reload(cfg *config.Config) error {
	if cfg.NATS.TLS.Cert == "" && reflect.DeepEqual(cfg.NATS.Users, e.applied.Users) {
		return nil
	}
	options, err := e.options(cfg)
	if err != nil {
		return err
	}
	if err := e.ReloadOptions(options); err != nil {
		return fmt.Errorf("embedded NATS server: %w", err)
	}
	e.applied = cfg.NATS
	return nil
}

// stopPatience is how long a server that has failed is given to shut down.
const stopPatience = 3 * time.Second

// stop doesn't wait long for a server that has failed: a trim on a full disk deadlocks it. All that it acknowledged is on disk.
func (e *embedded) stop() {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		e.Shutdown()
		e.WaitForShutdown()
	}()
	select {
	case <-stopped:
		return
	case <-e.failed.Done():
	case <-time.After(10 * stopPatience): // it can also hang without a word
	}
	select {
	case <-stopped:
	case <-time.After(stopPatience):
	}
}

// serverLog passes on the server's warnings and errors, and keeps its fatal one, which would otherwise exit.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
	fail  func(error)
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

// Warnf leaves out the advice to hash passwords: they come from the environment, and the server's config is never stored.
func (l *serverLog) Warnf(format string, v ...any) {
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn(fmt.Sprintf(format, v...))
	}
}

func (l *serverLog) Fatalf(format string, v ...any) { l.fatal.Store(new(fmt.Sprintf(format, v...))) }

// Errorf also sees the server give up on a stream, or on JetStream, of which it gives no other sign.
func (l *serverLog) Errorf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	l.log.Error(message)
	if lower := strings.ToLower(message); strings.Contains(lower, "critical write error") || strings.Contains(lower, "will be disabled") {
		l.fail(fmt.Errorf("the log can't be written; nothing accepted is lost: free or repair the disk of data_dir, then start chatweir again (%s)", message))
	}
}
