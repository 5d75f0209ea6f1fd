package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/schemas"
)

// throwaway runs use on a service that reaches no platform and whose data is removed afterwards. a is connected to it meanwhile.
func (a *app) throwaway(ctx context.Context, configure func(dir string) (*chatweir.Config, error), platform *standin.Platform, use func(context.Context, *chatweir.Service) error) (err error) {
	// Left to themselves, a closed terminal or pipe would end the process before it has cleaned up.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)
	dir, err := os.MkdirTemp("", "chatweir-")
	if err != nil {
		return fmt.Errorf("%w\nSet TMPDIR to a folder that you can write to", err)
	}
	defer os.RemoveAll(dir)
	start := func() (*chatweir.Service, error) {
		cfg, err := configure(dir)
		if err != nil {
			return nil, err
		}
		service, err := chatweir.New(cfg, a.builtins.options(platform.Replace, chatweir.WithLogger(a.logger(slog.LevelError)))...)
		if err != nil {
			return nil, err
		}
		if err := service.Start(ctx); err != nil {
			_ = service.Stop() // it reports the same error
			return nil, err
		}
		return service, nil
	}
	service, err := start()
	// Another program can take a port between the look at it and the start.
	for retries := 0; retries < 3 && portInUse(err); retries++ {
		service, err = start()
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.Stop()) }()
	a.Server = service.NATSURL()
	api, err := a.connect()
	if err != nil {
		return err
	}
	defer a.disconnect()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	api.Conn.SetDisconnectErrHandler(func(*nats.Conn, error) { cancel(errors.New("the throw-away service has stopped")) })
	return use(ctx, service)
}

// outcome is what became of an event in a throw-away service.
type outcome struct {
	schemas.Trace
	Replies []reply `json:"replies"`
}

type reply struct {
	DeliveryID string `json:"delivery_id"`
	Status     string `json:"status"`
	Reason     string `json:"reason,omitempty"`
	To         string `json:"to,omitempty"`
	ThreadID   string `json:"thread_id,omitempty"`
	// Parts are the texts that the platform would get.
	Parts []string `json:"parts"`
	// Buttons are the labels under the last part, on a platform that has buttons.
	Buttons []string `json:"buttons,omitempty"`
}

// replyOf returns what the platform has got of a delivery.
func replyOf(id string, platform *standin.Platform) reply {
	r := reply{DeliveryID: id, Status: string(schemas.Queued), Parts: []string{}}
	for _, part := range platform.Parts(id) {
		r.To, r.ThreadID = part.To, part.ThreadID
		shown := []string{part.Text}
		for _, item := range part.Media {
			shown = append(shown, "["+describeMedia(item)+"]")
		}
		r.Parts = append(r.Parts, join(" ", shown...))
		for _, button := range part.Buttons {
			r.Buttons = append(r.Buttons, button.Label)
		}
	}
	return r
}

// outcomeOf joins a trace with what was sent for it, and with the outbox's last event on each delivery.
func outcomeOf(trace *schemas.Trace, platform *standin.Platform, last map[string]*schemas.StageEvent) outcome {
	result := outcome{Trace: *trace, Replies: []reply{}}
	for _, id := range trace.Deliveries {
		r := replyOf(id, platform)
		if event := last[id]; event != nil {
			r.Status, r.Reason = event.Event, join(": ", event.Reason, event.Code)
		}
		result.Replies = append(result.Replies, r)
	}
	return result
}

// printReplies prints each part after a label of width cells.
func (a *app) printReplies(replies []reply, label func(reply) string, width int) {
	for _, r := range replies {
		for _, part := range r.Parts {
			a.Printf("%s%s\n", label(r), screen.Block(part, screen.Pad("", width)))
		}
		if len(r.Buttons) > 0 {
			a.Printf("%s%s\n", screen.Pad("", width), a.Paint(screen.Cyan, screen.Safe("["+strings.Join(r.Buttons, "] [")+"]")))
		}
		if r.Status != string(schemas.Sent) {
			a.Printf("  %s the reply is %s\n", a.mark(r.Status), join(": ", a.Word(r.Status), screen.Safe(r.Reason)))
		}
	}
}
