// Package endpoint is the part of the SDK for a type of agent that another
// program serves at a URL: its options, its HTTP client, which of its errors
// pass, and what of a request it is given as text and files.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Endpoint is an agent's address, with the headers that open it.
type Endpoint struct {
	URL *url.URL
	// Client sends every request to the host of URL, whichever host the request
	// names. So no answer can lead the headers, or chatweir, anywhere else.
	Client *http.Client

	header  http.Header
	secrets []string
	direct  *http.Client
	files   channel.FileStore
}

// Open reads the options `url` and `headers`. It does no I/O.
func Open(config agents.Config) (*Endpoint, error) {
	var options struct {
		URL     string            `yaml:"url"`
		Headers map[string]string `yaml:"headers"`
	}
	if err := config.Options.Decode(&options); err != nil {
		return nil, err
	}
	address, ok := web.ParseURL(options.URL)
	if !ok {
		return nil, errors.New("url: want the agent's http or https address")
	}
	header, err := web.Headers(options.Headers)
	if err != nil {
		return nil, err
	}
	secrets := web.SecretsIn(slices.Collect(maps.Values(options.Headers)))
	e := &Endpoint{URL: address, header: header, secrets: secrets, direct: web.NewClient(), files: config.Files}
	e.Client = &http.Client{Transport: transport{e}}
	return e, nil
}

// Close ends the idle connections.
func (e *Endpoint) Close() error {
	e.direct.CloseIdleConnections()
	return nil
}

// Files returns the files of a request's account, or nil if there is no store.
func (e *Endpoint) Files(request *schemas.Context) channel.Files {
	if e.files == nil {
		return nil
	}
	return e.files.For(request.Channel, request.Account).Of(request.Conversation.ID, request.Sender.ID)
}

type transport struct{ *Endpoint }

// protocolStatuses have a body that the agent's protocol explains, so the caller reads them.
var protocolStatuses = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusConflict, http.StatusUnprocessableEntity}

// RoundTrip turns every failure on the way, also one while the body is read, into a [*channel.SendError].
func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.URL.User, request.Host = t.URL.Scheme, t.URL.Host, t.URL.User, ""
	maps.Copy(request.Header, t.header)
	response, err := web.Stream(t.direct, request, t.secrets...)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices && !slices.Contains(protocolStatuses, response.StatusCode) {
		response.Body.Close()
		return nil, web.Classify(&web.Response{Status: response.StatusCode, Header: response.Header}, StatusError(response.StatusCode))
	}
	response.Body = classifiedBody{http.MaxBytesReader(nil, response.Body, maxAnswerBytes)}
	return response, nil
}

// StatusError is an HTTP status other than success.
type StatusError int

func (s StatusError) Error() string {
	advice := ""
	switch {
	case s == http.StatusUnauthorized || s == http.StatusForbidden:
		advice = "; check headers"
	case s == http.StatusNotFound || s == http.StatusMethodNotAllowed || s < http.StatusBadRequest:
		advice = "; check url"
	}
	return fmt.Sprintf("the agent answered %d%s", int(s), advice)
}

// maxAnswerBytes leaves room for a file of the default limits.file, in base64.
const maxAnswerBytes = 128 << 20

type classifiedBody struct{ io.ReadCloser }

func (b classifiedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = channel.Rejected("too_large", errors.New("the agent's answer is over 128 MiB"))
	} else if err != nil && !errors.Is(err, io.EOF) {
		err = ErrBrokeOff
	}
	return n, err
}

// ErrBrokeOff is the error of an answer that ended before it was complete.
var ErrBrokeOff error = channel.Unknown("broke_off", errors.New("the agent's answer broke off"))

// RunError returns err as a run's error: with no secret in it, and marked as
// passing if the agent was out of reach, overloaded or broke off.
func (e *Endpoint) RunError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	failure, classified := errors.AsType[*channel.SendError](err)
	if !classified {
		return web.Redact(err, e.secrets...)
	}
	// The failure stands alone, since what wraps it quotes the whole address, which can hold a secret.
	status, _ := errors.AsType[StatusError](err)
	misconfigured := status == http.StatusUnauthorized || (status != 0 && status < http.StatusBadRequest)
	if misconfigured || failure.Status == schemas.AttemptRejected {
		return failure
	}
	return agents.RetryAfter(failure.RetryAfter, failure)
}

// Save passes state as JSON to an attempt's SaveCheckpoint or SetMemo.
func Save[State any](store func([]byte) error, state State) error {
	encoded, err := web.Marshal(state)
	if err != nil {
		return err
	}
	return store(encoded)
}
