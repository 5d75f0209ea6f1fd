package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/console"
	"github.com/chatweir/chatweir/schemas"
)

type demoCmd struct{}

func (demoCmd) Help() string {
	return "Chat with an echo agent in the web chat, or here: each line of stdin is a direct message. The service takes the default ports if they are free, so other commands reach it from a second terminal. Its data is removed when you leave."
}

// webChat is the connector that gives the demo a chat in the browser.
const webChat = "webchat"

// orFree returns an address to listen on: the wanted one if it is free, and otherwise any on loopback.
func orFree(wanted string) string {
	if listener, err := net.Listen("tcp", wanted); err == nil && listener.Close() == nil {
		return wanted
	}
	return "127.0.0.1:0"
}

// demoConfig returns the YAML of the demo's service.
func demoConfig(dir string, builtins Builtins) ([]byte, error) {
	defaults, err := config.Parse("config", []byte(config.Demo))
	if err != nil {
		return nil, err
	}
	yaml := []byte(config.Demo) // which ends inside channels
	if _, built := builtins.platformStarters()[webChat]; built {
		yaml = fmt.Appendf(yaml, "  web: {main: {connector: %s, title: chatweir demo, dm: {policy: open}, words: {greeting: %q}}}\n", webChat, demoHint)
	}
	return fmt.Appendf(yaml, "data_dir: %q\nnats: {listen: %q}\nhttp: {listen: %q}\ningress: {listen: %q}\n",
		dir, orFree(defaults.NATS.Listen), orFree(defaults.HTTP.Listen), orFree(defaults.Ingress.Listen)), nil
}

const demoHint = "I repeat what you write. Try `Tea? [Yes] [No]` for a question, or `human` to be answered from the console's inbox."

func (demoCmd) Run(ctx context.Context, a *app) error {
	platform := standin.Platform{Live: webChat}
	var settings *config.Config
	configure := func(dir string) (*chatweir.Config, error) {
		yaml, err := demoConfig(dir, a.builtins)
		if err != nil {
			return nil, err
		}
		if settings, err = config.Parse("config", yaml); err != nil {
			return nil, err
		}
		return chatweir.ParseConfig(yaml)
	}
	err := a.throwaway(ctx, configure, &platform, func(ctx context.Context, service *chatweir.Service) error {
		link, err := console.SignInLink(settings, service.HTTPAddr())
		if err != nil {
			return err
		}
		flag := ""
		if a.Server != defaultServer {
			flag = " --server " + a.Server
		}
		a.Notef("This is chatweir with an agent that echoes.")
		if chat := service.PublicURL("web", "main"); chat != "" {
			a.Notef("web chat           %s/", strings.TrimSuffix(chat, "/"))
		}
		a.Notef("console            %s", link)
		a.Notef("another terminal   chatweir trace%s", flag)
		if a.Interactive {
			a.Notef("%s", demoHint)
			a.Notef("/new resets the session, and Ctrl-D leaves.")
		}
		chat := terminalChat{app: a, client: service.Client(), platform: &platform, shown: map[string]bool{}}
		return chat.run(ctx)
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// terminalChat is the demo's conversation on stdin and stdout, on the account demo.main.
type terminalChat struct {
	*app
	client   *chatweir.Client
	platform *standin.Platform
	// shown holds the deliveries that have been printed.
	shown map[string]bool
}

// unaskedEvery is how often the chat looks for a message that answers none of its lines, such as a person's from the inbox.
const unaskedEvery = 200 * time.Millisecond

func (c terminalChat) run(ctx context.Context) error {
	typed := c.Interactive && c.Width > 0 // then the terminal shows the line itself
	prompt := func() {
		if typed {
			c.Printf("\n%s ", c.Paint(screen.Cyan, "you ›"))
		}
	}
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	lines, readErr := c.readLines(ctx)
	prompt()
	for sent := 0; ; {
		if err := c.Flush(); err != nil {
			return err
		}
		select {
		case <-time.After(unaskedEvery):
			if c.printUnasked() {
				prompt()
			}
		case line, more := <-lines:
			if !more {
				if typed {
					c.Printf("\n")
				}
				return readErr()
			}
			if strings.TrimSpace(line) != "" {
				if !typed {
					c.Printf("\n%s %s\n", c.Paint(screen.Cyan, "you ›"), screen.Safe(line))
				}
				sent++
				if err := c.exchange(ctx, fmt.Sprint("m", sent), line); err != nil {
					return err
				}
			}
			prompt()
		}
	}
}

// readLines passes stdin on until it or ctx ends. Once the channel is closed, the function says why.
func (c terminalChat) readLines(ctx context.Context) (<-chan string, func() error) {
	scanner, lines := bufio.NewScanner(c.input(ctx, c.In)), make(chan string)
	scanner.Buffer(nil, schemas.MaxEventBytes)
	go func() {
		defer close(lines)
		for scanner.Scan() {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines, func() error {
		if errors.Is(scanner.Err(), bufio.ErrTooLong) {
			return errors.New("a line may be 256 KiB at most; send a shorter one")
		}
		return scanner.Err()
	}
}

func (c terminalChat) botLabel(reply) string { return c.Paint(screen.Green, "bot ›") + " " }

// printUnasked prints what was sent to the terminal since the last exchange, and reports whether there was any.
func (c terminalChat) printUnasked() (printed bool) {
	for _, id := range c.platform.Sent() {
		if c.shown[id] {
			continue
		}
		c.shown[id], printed = true, true
		c.Printf("\n")
		unasked := replyOf(id, c.platform)
		unasked.Status = string(schemas.Sent)
		c.printReplies([]reply{unasked}, c.botLabel, len("bot > "))
	}
	return printed
}

// exchange sends one message, and prints its way and its reply.
func (c terminalChat) exchange(ctx context.Context, id, text string) error {
	event, err := json.Marshal(schemas.Event{ID: id, Text: text, Sender: schemas.Sender{ID: "you"}, Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "terminal"}})
	if err != nil {
		return err
	}
	trace, err := c.client.Run(ctx, "demo", "main", event)
	if err != nil {
		return err
	}
	c.printStages(&trace)
	deliveries, err := admin.AwaitDeliveries(ctx, c.target, trace.Deliveries)
	if err != nil {
		return err
	}
	last := map[string]*schemas.StageEvent{}
	for _, id := range trace.Deliveries {
		last[id] = &schemas.StageEvent{Event: string(schemas.Failed), Reason: schemas.ReasonAdmissionRejected} // which leaves no row
	}
	for _, d := range deliveries {
		last[d.ID] = &schemas.StageEvent{Event: string(d.Status), Reason: d.Reason, Code: d.Code}
	}
	result := outcomeOf(&trace, c.platform, last)
	for _, r := range result.Replies {
		c.shown[r.DeliveryID] = len(r.Parts) > 0
	}
	c.printReplies(result.Replies, c.botLabel, len("bot > "))
	c.printNext("  ", join(" ", trace.Error, trace.Hint))
	return c.Object(result)
}
