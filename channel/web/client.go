package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
)

// MaxBody is the most that [Do] reads of an answer.
const MaxBody = 32 << 20

const (
	// maxIdle is above any concurrency in use. With a smaller pool, a burst of
	// calls would close its connections and the next burst would dial them again.
	maxIdle = 1024
	// idleTimeout closes our connections before most servers would. A send that
	// meets a connection just as the server closes it ends unknown.
	idleTimeout = 4 * time.Second
	// writeBuffer lets a prompt with its conversation leave in one write.
	writeBuffer = 16 << 10

	// A stream that is closed early is read on for this long, and this far, in
	// the hope of its end: only then can its connection be used again.
	drainTime  = 50 * time.Millisecond
	drainBytes = 64 << 10
)

// NewClient returns a client that follows no redirect and repeats no POST that
// may have arrived. It has no time-out: each request's context bounds it. Call
// its CloseIdleConnections when the adapter or agent is closed, or embed [Connections].
func NewClient() *http.Client {
	// Over HTTP/2, net/http repeats any request whose stream the server resets
	// with PROTOCOL_ERROR, which does not prove that it was ignored.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		Transport: noReplayTransport{&http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			Protocols:           &protocols,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: maxIdle,
			IdleConnTimeout:     idleTimeout,
			WriteBufferSize:     writeBuffer,
		}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Connections are those of a client from [NewClient]. An adapter or agent that embeds it is an [io.Closer].
type Connections struct{ HTTP *http.Client }

// NewConnections returns those of a new client.
func NewConnections() Connections { return Connections{NewClient()} }

// Close ends the idle connections.
func (c Connections) Close() error {
	c.HTTP.CloseIdleConnections()
	return nil
}

// noReplayTransport stops net/http from replaying a request that bears an
// idempotency header.
type noReplayTransport struct{ *http.Transport }

func (t noReplayTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil {
		req = req.WithContext(req.Context())
		req.GetBody = nil
	}
	return t.Transport.RoundTrip(req)
}

// Response is an answer that was read whole.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// OK reports whether the status is 2xx.
func (r *Response) OK() bool { return r.Status/100 == 2 }

// Do makes the request and reads the answer, whatever its status. Its error is
// a [*channel.SendError] without the secrets: not_dispatched if no byte can
// have left, else unknown. If the status came and the body did not, it returns
// both a response and an error.
func Do(client *http.Client, req *http.Request, secrets ...string) (*Response, error) {
	answer, err := roundTrip(req.Context(), client, req, secrets)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	return Read(answer, secrets...)
}

// Stream is [Do] for an answer that is read as it comes. The caller closes the
// body. Closing it shortly before its end, as after the last event of a model's
// stream, still leaves the connection free for the next request.
func Stream(client *http.Client, req *http.Request, secrets ...string) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	answer, err := roundTrip(ctx, client, req, secrets)
	if err != nil {
		cancel()
		return nil, err
	}
	answer.Body = drainingBody{answer.Body, cancel}
	return answer, nil
}

// Read reads the rest of an answer from [Stream], as [Do] would have. It does not close the body.
func Read(answer *http.Response, secrets ...string) (*Response, error) {
	response := &Response{Status: answer.StatusCode, Header: answer.Header}
	host := answer.Request.URL.Host
	body, err := io.ReadAll(io.LimitReader(answer.Body, MaxBody+1))
	switch {
	case err != nil:
		return response, connectionLost(fmt.Errorf("read the answer of %s: %w", host, err), secrets)
	case len(body) > MaxBody:
		return response, channel.Unknown("answer_too_large", fmt.Errorf("the answer of %s is over %d MiB", host, MaxBody>>20))
	}
	response.Body = body
	return response, nil
}

func roundTrip(ctx context.Context, client *http.Client, req *http.Request, secrets []string) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	answer, err := client.Do(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err == nil {
		return answer, nil
	}
	// The address is left out: a path or a query can be a credential.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("%s: %w", req.URL.Host, failure.Err)
	}
	if !connected.Load() {
		return nil, channel.NotDispatched("unreachable", Redact(err, secrets...))
	}
	return nil, connectionLost(err, secrets)
}

func connectionLost(err error, secrets []string) error {
	code := "connection_lost"
	if errors.Is(err, context.DeadlineExceeded) {
		code = "timeout"
	}
	return channel.Unknown(code, Redact(err, secrets...))
}

// drainingBody tries to reach its end when it is closed.
type drainingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b drainingBody) Close() error {
	defer b.cancel()
	giveUp := time.AfterFunc(drainTime, b.cancel)
	defer giveUp.Stop()
	_, _ = io.CopyN(io.Discard, b.ReadCloser, drainBytes) // a failure costs only the connection
	return b.ReadCloser.Close()
}
