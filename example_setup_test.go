package chatweir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// start runs a throw-away service, as the first example does.
func start(yaml string, options ...chatweir.Option) (client *chatweir.Client, stop func()) {
	dir, err := os.MkdirTemp("", "chatweir")
	if err != nil {
		log.Fatal(err)
	}
	service, err := startIn(dir, yaml, options...)
	if err != nil {
		log.Fatal(err)
	}
	return service.Client(), func() {
		if err := errors.Join(service.Stop(), os.RemoveAll(dir)); err != nil {
			log.Fatal(err)
		}
	}
}

var quiet = chatweir.WithLogger(slog.New(slog.DiscardHandler))

func startIn(dir, yaml string, options ...chatweir.Option) (*chatweir.Service, error) {
	cfg, err := chatweir.ParseConfig([]byte(yaml))
	if err != nil {
		return nil, err
	}
	service, err := chatweir.New(cfg.Isolated(dir), append([]chatweir.Option{quiet}, options...)...)
	if err != nil {
		return nil, err
	}
	return service, service.Start(context.Background())
}

// mine registers an adapter as `connector: mine`.
func mine(adapter channel.Adapter) chatweir.Option {
	return chatweir.WithConnectors(channel.NewConnector("mine", adapter))
}

// screen is a platform that shows each part as a line.
type screen chan string

func (s screen) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	select {
	case s <- part.To + ": " + part.Text:
		return channel.Result{MessageIDs: []string{part.Key}}, nil
	case <-ctx.Done():
		return channel.Result{}, channel.NotDispatched("full", ctx.Err())
	}
}

// direct returns a direct message, whose sender has the conversation's id.
func direct(id, conversation, text string) []byte {
	return fmt.Appendf(nil, `{"id":%q,"text":%q,"sender":{"id":%[3]q},"conversation":{"kind":"direct","id":%[3]q}}`, id, text, conversation)
}
