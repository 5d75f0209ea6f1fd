package natsserve_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/natsserve"
	"github.com/chatweir/chatweir/schemas"
)

// This connector prints what is sent through the account pager.main, until it is interrupted.
func ExampleAdapter() {
	nc, err := nats.Connect(nats.DefaultURL, nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()

	service, err := natsserve.Adapter(nc, "pager", "main", channel.SendFunc(func(_ context.Context, part schemas.Part) (string, error) {
		_, err := fmt.Printf("to %q: %q\n", part.To, part.Text)
		return "", err
	}), natsserve.Options{})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-ctx.Done()
	_ = service.Shutdown(context.Background())
}

// This agent answers in capitals, until it is interrupted.
func ExampleAgent() {
	nc, err := nats.Connect(nats.DefaultURL, nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()

	service, err := natsserve.Agent(nc, "loud", agents.Func(func(_ context.Context, request *schemas.Context) (string, error) {
		return strings.ToUpper(request.BodyForAgent), nil
	}), natsserve.Options{Concurrency: 8})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-ctx.Done()
	_ = service.Shutdown(context.Background())
}
