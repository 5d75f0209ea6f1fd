package chatweir

import (
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/console"
)

//go:embed docs/openapi.json
var openAPI []byte

// serveHTTP serves the console, its API, the metrics and the health checks at http.listen, until the returned function is called.
func (s *Service) serveHTTP() (stop func(), err error) {
	settings := s.config().HTTP
	secure, err := console.ServerTLS(settings.TLS)
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(s.sandboxDir()); err != nil { // what a crash left of the console's chats
		return nil, err
	}
	if s.listener, err = net.Listen("tcp", settings.Listen); err != nil {
		return nil, fmt.Errorf("http.listen: %w", err)
	}
	if s.httpTLS.Store(secure); settings.TLS != (config.TLS{}) {
		s.listener = tls.NewListener(s.listener, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.httpTLS.Load(), nil },
		})
	}
	handler := console.New(console.Options{
		API: s.admin, Config: s.config, Ready: s.ready, NATS: s.bus.Conn.Opts, Node: s.node,
		OpenAPI: openAPI, Metrics: s.metrics.Handler(), OpenSandbox: s.openSandbox,
	})
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.stop(fmt.Errorf("http.listen: %w", err))
		}
	}()
	return func() { server.Close(); <-done; handler.Close() }, nil
}
