package chatweir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// The whole service in one program, with a Go agent and a platform that is one function.
func Example() {
	cfg, err := chatweir.ParseConfig([]byte(`
agents:
  helper: {type: shout}
channels:
  shop:
    main: {connector: mine, dm: {policy: open}}
`))
	if err != nil {
		log.Fatal(err)
	}
	shout := agents.Func(func(_ context.Context, c *schemas.Context) (string, error) {
		return strings.ToUpper(c.BodyForAgent), nil
	})
	shown := make(chan string)
	send := channel.SendFunc(func(_ context.Context, part schemas.Part) (messageID string, err error) {
		shown <- part.To + ": " + part.Text
		return "p1", nil
	})

	// A real program passes cfg as it is, and calls service.Run(ctx) in place of Start and Stop.
	dir, _ := os.MkdirTemp("", "chatweir")
	defer os.RemoveAll(dir)
	service, err := chatweir.New(cfg.Isolated(dir),
		chatweir.WithAgent("shout", shout),
		chatweir.WithConnectors(channel.NewConnector("mine", send)),
		chatweir.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := service.Start(ctx); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = service.Stop() }()

	event := `{"id":"m1","text":"hello","sender":{"id":"u1"},"conversation":{"kind":"direct","id":"c1"}}`
	if err := service.Client().Publish(ctx, "shop", "main", []byte(event)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-shown)
	// Output: c1: HELLO
}

// The other examples use this config, and the helpers start, screen and direct in example_setup_test.go.
const shopConfig = `
agents:
  helper: {type: echo}
channels:
  shop:
    main: {connector: mine, dm: {policy: open}}
`

// An agent can be given the session's earlier exchanges, and can ask for another attempt.
func ExampleWithAgent() {
	agent := agents.Func(func(_ context.Context, c *schemas.Context) (string, error) {
		if c.BodyForAgent == "again" && c.Attempt == 1 {
			return "", agents.Retry(errors.New("the model is busy"))
		}
		return fmt.Sprintf("attempt %d, %d earlier entries", c.Attempt, len(c.Transcript)), nil
	})
	shown := make(screen, 2)
	client, stop := start(`
agents:
  helper: {type: counter, transcript: 10}
channels:
  shop:
    main: {connector: mine, dm: {policy: open}}
`, chatweir.WithAgent("counter", agent), mine(shown))
	defer stop()

	for _, event := range [][]byte{direct("m1", "c1", "hello"), direct("m2", "c1", "again")} {
		if err := client.Publish(context.Background(), "shop", "main", event); err != nil {
			log.Fatal(err)
		}
		fmt.Println(<-shown)
	}
	// Output:
	// c1: attempt 1, 0 earlier entries
	// c1: attempt 2, 2 earlier entries
}

// A drop is an outcome like any other, and no error.
func ExampleClient_Run() {
	client, stop := start(shopConfig, mine(make(screen, 1)))
	defer stop()

	for range 2 {
		outcome, err := client.Run(context.Background(), "shop", "main", direct("m1", "c1", "hello"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %q, %d deliveries\n", outcome.Admission, outcome.Reason, len(outcome.Deliveries))
	}
	// Output:
	// dispatch "", 1 deliveries
	// drop "duplicate", 0 deliveries
}

// A channel that applies its own policy hands over a finished context.
func ExampleClient_DispatchReply() {
	shown := make(screen, 1)
	client, stop := start(shopConfig, mine(shown))
	defer stop()

	// The config admits no group, so Run would drop this event.
	built := channel.BuildContext(channel.Facts{
		Channel: "shop", Account: "main",
		Event: schemas.Event{
			ID: "m1", Text: "where is my order?",
			Sender:       schemas.Sender{ID: "u1"},
			Conversation: schemas.Conversation{Kind: schemas.Group, ID: "g1"},
		},
	})
	outcome, err := client.DispatchReply(context.Background(), built)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outcome.Event, "by", outcome.Agent)
	fmt.Println(<-shown)
	// Output:
	// done by helper
	// g1: where is my order?
}

// A dispatcher takes the agent's place. If the session can't be recorded it is not run, and is told so.
func ExampleClient_RunPreparedReply() {
	shown, released := make(screen, 1), make(chan string, 1)
	client, stop := start(shopConfig, mine(shown), chatweir.WithDispatchers(agents.Dispatcher{
		Name: "buttons",
		Agent: agents.Func(func(_ context.Context, c *schemas.Context) (string, error) {
			return "you pressed " + c.BodyForAgent, nil
		}),
		OnPreDispatchFailure: func(_ context.Context, outcome schemas.Trace) {
			released <- outcome.MessageID + " was not run: " + outcome.Reason
		},
	}))
	defer stop()

	press := func(id string, route schemas.Route) {
		built := channel.BuildContext(channel.Facts{
			Channel: "shop", Account: "main", Route: route,
			Event: schemas.Event{
				ID: id, Text: "OK",
				Sender:       schemas.Sender{ID: "u1"},
				Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "c1"},
			},
		})
		if _, err := client.RunPreparedReply(context.Background(), "buttons", built); err != nil {
			log.Fatal(err)
		}
	}
	press("m1", schemas.Route{CreateIfMissing: new(false)})
	fmt.Println(<-released)
	press("m2", schemas.Route{})
	fmt.Println(<-shown)
	// Output:
	// m1 was not run: record_failed
	// c1: you pressed OK
}

// A request that is repeated under its key sends nothing twice.
func ExampleClient_SendBatch() {
	shown := make(screen, 4)
	client, stop := start(shopConfig, mine(shown))
	defer stop()

	for range 2 {
		answer, err := client.SendBatch(context.Background(), "shop", "main", schemas.SendRequest{
			To:             "c1",
			Payloads:       []schemas.Payload{{Text: "Your order has shipped."}, {Text: "It arrives on Monday."}},
			IdempotencyKey: "order-17-shipped",
			Wait:           true,
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(answer.Status, "with", len(answer.Receipt.PlatformMessageIDs), "ids;", len(shown), "messages on the platform")
	}
	// Output:
	// sent with 2 ids; 2 messages on the platform
	// sent with 2 ids; 2 messages on the platform
}

// An account names the hooks that it uses.
func ExampleWithHooks() {
	sent := make(chan schemas.MessageSent, 1)
	hooks := channel.Hooks{
		MessageSending: func(_ context.Context, r schemas.HookRequest) (schemas.HookAnswer, error) {
			if strings.Contains(r.Text, "password") {
				return schemas.HookAnswer{Action: schemas.HookCancel}, nil
			}
			return schemas.HookAnswer{Action: schemas.HookRewrite, Text: r.Text + " (automated)"}, nil
		},
		MessageSent: func(_ context.Context, message schemas.MessageSent) { sent <- message },
	}
	client, stop := start(`
agents:
  helper: {type: echo}
channels:
  shop:
    main: {connector: mine, hooks: [message_sending, message_sent]}
`, chatweir.WithHooks(hooks), mine(make(screen, 1)))
	defer stop()

	answer, err := client.SendBatch(context.Background(), "shop", "main", schemas.SendRequest{
		To: "c1", Payloads: []schemas.Payload{{Text: "The password is 1234."}, {Text: "Welcome!"}}, Wait: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, outcome := range answer.PayloadOutcomes {
		fmt.Printf("%s %q\n", outcome.Status, outcome.Reason)
	}
	fmt.Println((<-sent).Text)
	// Output:
	// suppressed "cancelled_by_hook"
	// sent ""
	// Welcome! (automated)
}
