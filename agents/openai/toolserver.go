package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// connectTimeout allows for a command that installs its server first, as npx and uvx do.
	connectTimeout     = time.Minute
	defaultToolTimeout = time.Minute
	maxListedTools     = 10_000
)

// inheritedVariables are all that a command gets of chatweir's environment, which holds the platforms' tokens.
var inheritedVariables = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ", "TMPDIR", "SYSTEMROOT"}

type toolServerOptions struct {
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`

	Allow     []string      `yaml:"allow"`
	Approve   []string      `yaml:"approve"`
	Approvers []string      `yaml:"approvers"`
	Timeout   time.Duration `yaml:"timeout"`
}

// toolServer is one MCP server. All runs share its session, which is opened when it is first needed.
type toolServer struct {
	toolServerOptions
	name string
	// functions holds the name by which the model knows each allowed tool.
	functions map[string]string
	secrets   []string
	client    *http.Client
	log       *slog.Logger

	// connecting is held while a session is opened. It is a channel, so that a run can give up waiting for it.
	connecting chan struct{}
	session    atomic.Pointer[mcp.ClientSession]
	// background counts the goroutines that watch or close a session.
	background sync.WaitGroup
}

func newToolServer(name string, o toolServerOptions, client *http.Client, log *slog.Logger) (*toolServer, error) {
	o.URL, o.Timeout = strings.TrimSpace(o.URL), cmp.Or(o.Timeout, defaultToolTimeout)
	if len(o.Command) == 1 {
		o.Command = strings.Fields(o.Command[0])
	}
	_, isAddress := web.ParseURL(o.URL)
	switch {
	case (o.URL == "") == (len(o.Command) == 0):
		return nil, errors.New("url: want either the address of an MCP server here, or the command that starts one in command")
	case o.URL != "" && !isAddress:
		return nil, errors.New("url: want an address such as https://host/mcp")
	case len(o.Allow) == 0:
		return nil, errors.New("allow: want the names of the tools that the model may call")
	}
	for _, toolName := range o.Approve {
		if !slices.Contains(o.Allow, toolName) { // A slip here would let the tool that was meant run unasked.
			return nil, fmt.Errorf("approve: %q is not in allow", toolName)
		}
	}
	header, err := web.Headers(o.Headers)
	if err != nil {
		return nil, err
	}
	return &toolServer{
		toolServerOptions: o, name: name, functions: map[string]string{}, log: log, connecting: make(chan struct{}, 1),
		// The address may hold a key in its path or query.
		secrets: web.SecretsIn(slices.Concat(slices.Collect(maps.Values(o.Headers)), slices.Collect(maps.Values(o.Env)), []string{o.URL})),
		client:  &http.Client{Transport: toolTransport{client.Transport, header}, CheckRedirect: client.CheckRedirect},
	}, nil
}

// list returns a session that has just answered, and its tools by name.
func (s *toolServer) list(ctx context.Context) (*mcp.ClientSession, map[string]*mcp.Tool, error) {
	for {
		session, isNew, err := s.connect(ctx)
		if err != nil {
			return nil, nil, err
		}
		tools, err := s.allowedTools(ctx, session)
		if err == nil || errors.Is(ctx.Err(), context.Canceled) { // A run that is cancelled says nothing about the session.
			return session, tools, err
		}
		// An old session may only have been lost in a restart of the server.
		s.disconnect(session)
		if isNew || ctx.Err() != nil {
			return nil, nil, err
		}
	}
}

func (s *toolServer) allowedTools(ctx context.Context, session *mcp.ClientSession) (map[string]*mcp.Tool, error) {
	tools, listed := map[string]*mcp.Tool{}, 0
	for t, err := range session.Tools(ctx, nil) {
		listed++
		switch {
		case err != nil:
			return nil, err
		case listed > maxListedTools:
			return nil, errors.New("its list of tools does not end")
		case slices.Contains(s.Allow, t.Name):
			tools[t.Name] = t
		}
	}
	return tools, nil
}

func (s *toolServer) connect(ctx context.Context) (session *mcp.ClientSession, isNew bool, err error) {
	select {
	case s.connecting <- struct{}{}:
		defer func() { <-s.connecting }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if session := s.session.Load(); session != nil {
		return session, false, nil
	}
	// The SDK would repeat a call by itself to supply more input. We offer no input, and repeat nothing unasked.
	client := mcp.NewClient(&mcp.Implementation{Name: "chatweir", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	if session, err = client.Connect(ctx, s.transport(), nil); err != nil {
		return nil, false, err
	}
	s.session.Store(session)
	s.log.Debug("connected to a tool server", "server", s.name)
	s.background.Go(func() {
		_ = session.Wait() // The next run finds out why, when it connects again.
		s.disconnect(session)
	})
	return session, true, nil
}

func (s *toolServer) transport() mcp.Transport {
	if s.URL != "" {
		return &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: s.client, DisableStandaloneSSE: true}
	}
	// What the command writes to its standard error is dropped, since it may quote arguments, which are message text.
	command := exec.Command(s.Command[0], s.Command[1:]...)
	command.Env = []string{}
	for _, name := range inheritedVariables {
		if value, isSet := os.LookupEnv(name); isSet {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	for name, value := range s.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	return &mcp.CommandTransport{Command: command, TerminateDuration: 2 * time.Second}
}

// disconnect makes the next run open a new session. The old one closes once the calls of other runs on it have ended.
func (s *toolServer) disconnect(session *mcp.ClientSession) {
	wasCurrent := s.session.CompareAndSwap(session, nil)
	if wasCurrent {
		s.background.Go(func() { session.Close() })
	}
}

func (s *toolServer) close() {
	if session := s.session.Load(); session != nil {
		s.disconnect(session)
	}
	s.background.Wait()
}

// delivery records what became of the HTTP requests of one call. The SDK's errors don't tell whether a request arrived.
type delivery struct {
	turnedAway, mayHaveArrived atomic.Bool
	// turnedAwayWith is the status of the refusal, or 0 if the server was not reached.
	turnedAwayWith atomic.Int32
}

type deliveryKey struct{}

func watchDelivery(ctx context.Context) (context.Context, *delivery) {
	d := new(delivery)
	return context.WithValue(ctx, deliveryKey{}, d), d
}

func (d *delivery) wasTurnedAway() bool { return d.turnedAway.Load() && !d.mayHaveArrived.Load() }

// toolTransport adds a server's headers to each request, and fills in the [delivery] of its context.
type toolTransport struct {
	next   http.RoundTripper
	header http.Header
}

func (t toolTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	maps.Copy(req.Header, t.header)
	answer, err := t.next.RoundTrip(req)
	d, isWatched := req.Context().Value(deliveryKey{}).(*delivery)
	switch {
	case !isWatched:
	case err != nil && !connected.Load():
		d.turnedAway.Store(true)
	case err == nil && web.Classify(&web.Response{Status: answer.StatusCode, Header: answer.Header}, nil).Status != schemas.AttemptUnknown:
		d.turnedAway.Store(true)
		d.turnedAwayWith.Store(int32(answer.StatusCode))
	default:
		d.mayHaveArrived.Store(true)
	}
	return answer, err
}
