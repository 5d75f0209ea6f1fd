// Package agui is the agent type `agui`: an agent that another program serves by the AG-UI protocol.
//
// A session is a thread, and each run posts the conversation so far. When the
// agent ends a run with interrupts, each becomes a question in the chat, and a
// new run takes it the answers. No connection stays open meanwhile.
package agui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tmaxmax/go-sse"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/endpoint"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// maxEventBytes bounds one event of an agent's stream, which may be a snapshot of all messages.
const maxEventBytes = 16 << 20

// Type returns the agent type `agui`.
func Type() agents.Type {
	return agents.Type{
		Name: "agui", Open: open, Transcript: 20,
		Starter: channel.Starter{Keys: "url: http://127.0.0.1:8000/ # where the agent takes its runs", Note: "an agent that speaks AG-UI"},
	}
}

type agent struct{ *endpoint.Endpoint }

func open(config agents.Config) (agents.Agent, error) {
	address, err := endpoint.Open(config)
	if err != nil {
		return nil, err
	}
	return agent{address}, nil
}

// Check posts a body that is no run. An agent that is there, and takes the headers, refuses it as invalid.
func (a agent) Check(ctx context.Context) error {
	response, err := a.post(ctx, struct{}{})
	if err != nil {
		return a.RunError(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusMethodNotAllowed {
		return endpoint.StatusError(response.StatusCode)
	}
	return nil
}

func (a agent) Run(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
	payloads, err := newTurn(a, agents.AttemptOf(ctx), request, stream).take(ctx)
	return payloads, a.RunError(ctx, err)
}

func (a agent) post(ctx context.Context, body any) (*http.Response, error) {
	request, err := web.NewJSON(ctx, http.MethodPost, a.URL.String(), body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "text/event-stream")
	return a.Client.Do(request)
}

// run posts an input, and gives its events to result until the run has finished.
func (a agent) run(ctx context.Context, input web.Object, result *runResult) error {
	response, err := a.post(ctx, input)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		detail, _ := io.ReadAll(io.LimitReader(response.Body, 400)) // without it the status still tells
		return fmt.Errorf("%w: %q", endpoint.StatusError(response.StatusCode), detail)
	}
	for frame, err := range sse.Read(response.Body, &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		if web.IsRejected(err) {
			return err
		} else if err != nil {
			break
		}
		if frame.Data == "" {
			continue
		}
		var next event
		if web.Unmarshal([]byte(frame.Data), &next) != nil {
			return errors.New("the agent sent an event that is not AG-UI")
		}
		if err := result.apply(&next); err != nil || result.finished {
			return err
		}
	}
	if !result.started && response.Header.Get("Content-Type") != "" && !isEventStream(response) {
		return errors.New("the answer is no event stream; check url")
	}
	return endpoint.ErrBrokeOff
}

func isEventStream(response *http.Response) bool {
	return web.ContentType(schemas.Media{ContentType: response.Header.Get("Content-Type")}) == "text/event-stream"
}
