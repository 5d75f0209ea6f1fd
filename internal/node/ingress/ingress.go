// Package ingress is the public port: the one listener on which connectors serve platforms and visitors.
// It knows only what connectors have mounted, so nothing of the console can be reached through it.
package ingress

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/guard"
)

// Route is a mount, at the path "/<area>/<channel>/<account>".
type Route struct {
	channel.Mount
	// Ctx ends the route's requests.
	Ctx context.Context
}

// Server is the public port. It listens only while it has a route.
type Server struct {
	// Listen is the address, and TLS returns the present certificate or is nil.
	Listen string
	TLS    func() *tls.Config
	Limits Limits
	Log    *slog.Logger

	routes atomic.Pointer[map[string]Route]
	addr   atomic.Pointer[net.TCPAddr]
	bodies bodies

	mu      sync.Mutex
	server  *http.Server // nil while it is closed
	serving sync.WaitGroup
}

// Addr returns where the port listens, or nil while it is closed.
func (s *Server) Addr() *net.TCPAddr { return s.addr.Load() }

// Serve replaces the routes, by path, and opens or closes the port as they need. After an error nothing has changed.
func (s *Server) Serve(routes map[string]Route) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var listener net.Listener
	if len(routes) > 0 && s.server == nil {
		var err error
		if listener, err = net.Listen("tcp", s.Listen); err != nil {
			return fmt.Errorf("ingress.listen: %w", err)
		}
	}
	s.routes.Store(&routes)
	switch {
	case listener != nil:
		s.open(listener)
	case len(routes) == 0 && s.server != nil:
		s.close()
	}
	return nil
}

func (s *Server) open(listener net.Listener) {
	s.addr.Store(listener.Addr().(*net.TCPAddr))
	listener = newSharedListener(listener, s.Limits.Connections)
	if s.TLS != nil {
		listener = tls.NewListener(listener, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.TLS(), nil },
		})
	}
	server := &http.Server{
		Handler: http.HandlerFunc(s.route), MaxHeaderBytes: s.Limits.HeaderBytes,
		ReadHeaderTimeout: s.Limits.HeaderTime, ReadTimeout: s.Limits.RequestTime, WriteTimeout: 2 * s.Limits.RequestTime, IdleTimeout: time.Minute,
		ConnContext: withConnection, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	s.server = server
	s.serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Log.Error("the public port has stopped", "error", err)
		}
	})
}

// closeGrace is how long a request that is being answered may take when the port closes.
const closeGrace = time.Second

func (s *Server) close() {
	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.server.Shutdown(grace) != nil {
		s.server.Close()
	}
	s.serving.Wait()
	s.server = nil
	s.addr.Store(nil)
}

// route hands a request to the connector whose path it is under.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	client := web.ClientNetwork(r)
	connectionOf(r).countFor(client)
	parts := strings.SplitN(r.URL.Path, "/", 5)
	path := strings.Join(parts[:min(len(parts), 4)], "/")
	route, found := (*s.routes.Load())[path]
	if !found {
		http.NotFound(w, r)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(route.Ctx, cancel)()
	r = r.WithContext(ctx)

	err := guard.Call(func() error {
		http.StripPrefix(path, s.limitBody(route.Mount, client)).ServeHTTP(w, r)
		return nil
	})
	if caught, ok := errors.AsType[*guard.PanicError](err); ok {
		if caught.Value != http.ErrAbortHandler.Error() {
			s.Log.Error("a connector panicked on the public port", "path", path, "stack", string(caught.Stack))
		}
		panic(http.ErrAbortHandler) // so that the caller takes no part of an answer for the whole
	}
}

// Path returns where a mount of an account is served.
func Path(mount channel.Mount, channelName, account string) string {
	return "/" + cmp.Or(mount.Area, "in") + "/" + channelName + "/" + account
}
