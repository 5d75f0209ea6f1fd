package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/console"
)

// serveHTTP serves the console, its API, the metrics and the health checks at http.listen, until the returned function is called.
func (n *Node) serveHTTP() (stop func(), err error) {
	settings := n.config().HTTP
	secure, err := serverTLS("http.tls", settings.TLS)
	if err != nil {
		return nil, err
	}
	if _, err := console.OperatorToken(n.config()); err != nil {
		return nil, err
	}
	if err := os.RemoveAll(n.sandboxDir()); err != nil { // what a crash left of the console's chats
		return nil, err
	}
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w", err)
	}
	n.httpAddr.Store(listener.Addr().(*net.TCPAddr))
	n.httpTLS.Store(secure)
	if settings.TLS != (config.TLS{}) {
		listener = tls.NewListener(listener, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return n.httpTLS.Load(), nil },
		})
	}
	handler := console.New(console.Options{
		API: n.admin, Config: n.config, NotReady: n.whyNotReady, NATS: n.bus.Conn.Opts, Node: n.name,
		OpenAPI: n.openAPI, Metrics: n.metrics.Handler(), OpenSandbox: n.openSandbox,
		Files: &n.files, SignedFiles: &n.files, ReplyWindow: n.replyWindow,
	})
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.stop(fmt.Errorf("http.listen: %w", err))
		}
	}()
	return func() { server.Close(); <-done; handler.Close() }, nil
}

// replyWindow returns how long after someone's last message an account's platform takes free-form replies, or 0 for always.
func (n *Node) replyWindow(channelName, name string) time.Duration {
	account := n.roster.Load().Account(channelName, name)
	if account == nil {
		return 0
	}
	if limited, ok := account.Adapter.(channel.ReplyWindower); ok {
		return limited.ReplyWindow()
	}
	return 0
}
