// Package web is what connectors that speak HTTP share: a client that never
// repeats a request unasked, errors that say whether a request may have
// arrived, and guarded access to local media.
package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
)

// MaxBody is the most that [Do] reads of an answer.
const MaxBody = 32 << 20

// maxWait caps what a platform may ask us to wait.
const maxWait = 24 * time.Hour

// NewClient returns a client that follows no redirect and repeats no POST that
// may have arrived. It has no time-out: each request's context bounds it.
func NewClient() *http.Client {
	// Over HTTP/2, net/http repeats any request whose stream the server resets
	// with PROTOCOL_ERROR, which does not prove that it was ignored.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		Transport: once{&http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			Protocols:           &protocols,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 64,
			// A send that meets a connection just as the server closes it ends
			// unknown, so ours are closed before most servers would.
			IdleConnTimeout: 4 * time.Second,
		}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// once stops net/http from replaying a request that bears an idempotency
// header. It still moves one to another connection if nothing was written.
type once struct{ *http.Transport }

func (t once) RoundTrip(req *http.Request) (*http.Response, error) {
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
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	answer, err := client.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err != nil {
		// The address is left out: a path or a query can be a credential.
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = fmt.Errorf("%s: %w", req.URL.Host, failure.Err)
		}
		if !connected.Load() {
			return nil, channel.NotDispatched("unreachable", Redact(err, secrets...))
		}
		return nil, lost(err, secrets)
	}
	defer answer.Body.Close()
	response := &Response{Status: answer.StatusCode, Header: answer.Header}
	body, err := io.ReadAll(io.LimitReader(answer.Body, MaxBody+1))
	switch {
	case err != nil:
		return response, lost(fmt.Errorf("read the answer of %s: %w", req.URL.Host, err), secrets)
	case len(body) > MaxBody:
		return response, channel.Unknown("answer_too_large", fmt.Errorf("the answer of %s is over %d MiB", req.URL.Host, MaxBody>>20))
	}
	response.Body = body
	return response, nil
}

func lost(err error, secrets []string) error {
	code := "connection_lost"
	if errors.Is(err, context.DeadlineExceeded) {
		code = "timeout"
	}
	return channel.Unknown(code, Redact(err, secrets...))
}

// NewRequest builds a request with a body, which may be nil. Its error is a
// rejected [*channel.SendError] that does not quote the address.
func NewRequest(ctx context.Context, method, address, contentType string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, channel.Rejected("bad_request", errors.New("the request's address is not valid"))
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	req.Header.Set("User-Agent", "chatweir")
	return req, nil
}

// NewJSON is [NewRequest] with v as a JSON body.
func NewJSON(ctx context.Context, method, address string, v any) (*http.Request, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return nil, channel.Rejected("bad_request", err)
	}
	return NewRequest(ctx, method, address, "application/json; charset=utf-8", bytes.NewReader(body))
}

// RetryAfter reads the Retry-After header, in seconds or as a date. It is 0
// if the header is absent, unreadable or past, and at most a day.
func RetryAfter(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(value, 64); err == nil {
		return Seconds(seconds)
	}
	if at, err := http.ParseTime(value); err == nil {
		return Seconds(time.Until(at).Seconds())
	}
	return 0
}

// Seconds turns a wait that a platform asked for into a duration from 0 to a day.
func Seconds(seconds float64) time.Duration {
	if seconds > 0 { // false for NaN too
		return time.Duration(min(seconds, maxWait.Seconds()) * float64(time.Second))
	}
	return 0
}

// BaseURL checks the option named key and returns it with no slash at its end.
// Its error does not quote the value.
func BaseURL(key, value string) (string, error) {
	value = strings.TrimSpace(value)
	u, err := url.Parse(value)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(value, "?#") {
		return "", fmt.Errorf("%s: want an address such as https://host/path, with no query", key)
	}
	return strings.TrimRight(value, "/"), nil
}

// Sleep waits for d. It returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
