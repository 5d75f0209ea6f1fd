// Package mcptool is chatweir as an MCP server. Its one tool, message, lets any
// agent send, schedule and react through the outbox.
package mcptool

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/version"
	"github.com/chatweir/chatweir/schemas"
)

// Sender takes send requests. A node's operator API is one.
type Sender interface {
	Send(ctx context.Context, channel, account string, body []byte, actor string) *schemas.SendAnswer
}

// Caller is whose token a request carries.
type Caller struct {
	// Actor is the name under which its sends are recorded.
	Actor string
	// MayUse reports whether its token covers an account.
	MayUse func(channel, account string) bool
}

const (
	maxRequestBytes = 1 << 20
	// outcomeWait is how long a call waits to tell whether the platform took its message. After that it answers queued.
	outcomeWait = 10 * time.Second
	// maxListed is how many accounts the tool's description names.
	maxListed = 50
)

// Serve answers one request of MCP's Streamable HTTP transport, for a caller
// whose token has been checked. It keeps no session, so any node can answer the next.
func Serve(w http.ResponseWriter, r *http.Request, sender Sender, cfg *config.Config, caller Caller) {
	t := tool{sender, cfg, caller}
	server := mcp.NewServer(&mcp.Implementation{Name: "chatweir", Version: version.String()}, &mcp.ServerOptions{SchemaCache: schemaCache})
	mcp.AddTool(server, &mcp.Tool{
		Name: "message", Description: t.description(), InputSchema: inputSchema(),
		Annotations: &mcp.ToolAnnotations{Title: "Send a chat message", DestructiveHint: new(false), OpenWorldHint: new(true)},
	}, t.call)
	// The check of the Host header protects servers that ask for no token. Here it would only shut out a reverse proxy.
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: maxRequestBytes}
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options).ServeHTTP(w, r)
}

// input has the names of a send request. It leaves out what an agent must not choose: the author, and files by their path.
type input struct {
	Channel        string     `json:"channel,omitempty" jsonschema:"The channel, unless account names it."`
	Account        string     `json:"account,omitempty" jsonschema:"The account to send from, as channel.account. It may be left out if there is only one."`
	To             schemas.ID `json:"to,omitempty" jsonschema:"The id of the chat on its platform."`
	SessionKey     string     `json:"session_key,omitempty" jsonschema:"In place of to: the session whose chat gets the message."`
	ThreadID       schemas.ID `json:"thread_id,omitempty" jsonschema:"A thread in that chat."`
	Text           string     `json:"text,omitempty" jsonschema:"The message, in Markdown."`
	Media          []file     `json:"media,omitempty" jsonschema:"Files to attach."`
	Buttons        []string   `json:"buttons,omitempty" jsonschema:"Up to ten choices, which make the text a question. The answer goes to the chat's own agent."`
	ReplyToID      schemas.ID `json:"reply_to_id,omitempty" jsonschema:"The id of the message to answer or to react to."`
	React          string     `json:"react,omitempty" jsonschema:"An emoji to put on the message reply_to_id."`
	NotBefore      string     `json:"not_before,omitempty" jsonschema:"When to send it: a time in RFC 3339 with its zone, or a delay such as 20m, 2h or 1d. By default now."`
	IdempotencyKey schemas.ID `json:"idempotency_key,omitempty" jsonschema:"Any text that is new for each new message. A repeated call with the same key and chat sends nothing, and reports the first."`
}

type file struct {
	URL         string `json:"url,omitempty" jsonschema:"An address for the platform to fetch or show."`
	Data        string `json:"data,omitempty" jsonschema:"The bytes in base64."`
	ID          string `json:"id,omitempty" jsonschema:"A file that chatweir has stored for this account."`
	Name        string `json:"name,omitempty"`
	ContentType string `json:"content_type,omitempty"`
}

type output struct {
	Status     string `json:"status" jsonschema:"sent, suppressed, or queued for one that will be sent without a further call."`
	DeliveryID string `json:"delivery_id,omitempty"`
	MessageID  string `json:"message_id,omitempty" jsonschema:"The platform's id of the sent message."`
}

var schemaCache = mcp.NewSchemaCache()

var inputSchema = sync.OnceValue(func() *jsonschema.Schema {
	id := &jsonschema.Schema{Types: []string{"string", "integer"}}
	schema, err := jsonschema.For[input](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[schemas.ID](): id}})
	if err != nil {
		panic(err) // the type is fixed, and every test of this package builds it
	}
	return schema
})

// tool is the tool as one caller has it.
type tool struct {
	sender Sender
	cfg    *config.Config
	caller Caller
}

// accounts is [config.Config.Entries], less those that the caller may not use.
func (t tool) accounts(channel, name string) []config.Entry {
	return slices.DeleteFunc(t.cfg.Entries(channel, name), func(e config.Entry) bool { return !t.caller.MayUse(e.Channel, e.Name) })
}

func (t tool) listAccounts() string {
	var names []string
	for _, account := range t.accounts("", "") {
		names = append(names, account.Address())
	}
	return strings.Join(names[:min(len(names), maxListed)], ", ")
}

func (t tool) description() string {
	return "Send a message to a chat, now or later, or react to one with an emoji. Don't use it for your reply to the message that you are answering, " +
		"which is sent anyway. Your accounts: " + t.listAccounts() + "."
}

// account returns the account that a call names, or the only one that fits what it says.
func (t tool) account(in input) (channel, account string, err error) {
	if channel, account, err = ops.SplitAccount(in.Channel, in.Account); err != nil {
		return "", "", err
	}
	if fitting := t.accounts(channel, account); len(fitting) == 1 {
		channel, account = fitting[0].Channel, fitting[0].Name
	}
	if !config.ValidName(account) || !t.caller.MayUse(channel, account) || t.cfg.Account(channel, account) == nil {
		return "", "", errors.New("account must be one of yours: " + t.listAccounts())
	}
	return channel, account, nil
}

func (t tool) request(in input) (schemas.SendRequest, error) {
	request := schemas.SendRequest{
		To: string(in.To), SessionKey: in.SessionKey, ThreadID: string(in.ThreadID), ReplyToID: string(in.ReplyToID),
		Text: in.Text, Payload: schemas.Payload{React: in.React}, Author: schemas.Author{Kind: schemas.AuthorAgent},
	}
	// Models make up keys such as "reminder-1", which must not hold back another caller's message or one to another chat.
	scope := []string{t.caller.Actor, request.To, request.SessionKey, request.ThreadID, string(in.IdempotencyKey)}
	request.IdempotencyKey = fmt.Sprintf("tool-%x", sha256.Sum256(codec.Marshal(&scope)))
	for _, f := range in.Media {
		request.Media = append(request.Media, schemas.Media{URL: f.URL, Data: f.Data, ID: f.ID, Name: f.Name, ContentType: f.ContentType})
	}
	for _, label := range in.Buttons {
		request.Buttons = append(request.Buttons, schemas.Button{ID: label, Label: label})
	}
	switch {
	case strings.TrimSpace(in.Text) == "" && request.Empty():
		return request, errors.New("there is nothing to send: give text, media or react")
	case in.React != "" && in.ReplyToID == "":
		return request, errors.New("react needs the message's id in reply_to_id")
	}
	var err error
	request.NotBefore, err = parseWhen(strings.TrimSpace(in.NotBefore))
	request.Wait = request.NotBefore.IsZero()
	return request, err
}

func parseWhen(text string) (time.Time, error) {
	var delay schemas.Duration
	if text == "" {
		return time.Time{}, nil
	} else if delay.UnmarshalText([]byte(text)) == nil {
		return time.Now().Add(time.Duration(delay)).UTC(), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, errors.New("not_before must be a time with its zone, such as 2026-01-31T14:00:00+01:00, or a delay such as 20m")
	}
	return at.UTC(), nil
}

// restoreIDs takes the ids that are whole numbers from the arguments as they were written. The SDK
// reads a number as a float, which changes the last digits of a long id, such as one of Discord's.
func (in *input) restoreIDs(arguments []byte) {
	var written input
	_ = codec.Unmarshal(arguments, &written) // the SDK has read and checked them
	for id, exact := range map[*schemas.ID]schemas.ID{
		&in.To: written.To, &in.ThreadID: written.ThreadID, &in.ReplyToID: written.ReplyToID, &in.IdempotencyKey: written.IdempotencyKey,
	} {
		if exact != "" && strings.Trim(string(exact), "-0123456789") == "" {
			*id = exact
		}
	}
}

// call sends. Its error goes to the model as the tool's result, so it says what to do next.
func (t tool) call(ctx context.Context, call *mcp.CallToolRequest, in input) (*mcp.CallToolResult, output, error) {
	in.restoreIDs(call.Params.Arguments)
	in.IdempotencyKey = cmp.Or(in.IdempotencyKey, schemas.ID(rand.Text()))
	channel, account, err := t.account(in)
	if err != nil {
		return nil, output{}, err
	}
	request, err := t.request(in)
	if err != nil {
		return nil, output{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, outcomeWait)
	defer cancel()
	answer := t.sender.Send(ctx, channel, account, codec.Marshal(&request), t.caller.Actor)
	cause := strings.TrimSuffix(answer.Reason+": "+answer.Error, ": ")
	switch answer.Status {
	case schemas.Unknown:
		return nil, output{}, fmt.Errorf("the message may or may not have been sent (%s); repeat the call only with the idempotency_key %q", cause, in.IdempotencyKey)
	case schemas.PartialFailed:
		return nil, output{}, fmt.Errorf("only a part of the message was sent (%s)", cause)
	case schemas.Failed, schemas.Cancelled:
		return nil, output{}, fmt.Errorf("the message was not sent (%s)", cause)
	}
	out := output{Status: string(answer.Status)}
	if len(answer.PayloadOutcomes) > 0 {
		out.DeliveryID = answer.PayloadOutcomes[0].DeliveryID
	}
	if answer.Receipt != nil {
		out.MessageID = answer.Receipt.PrimaryPlatformMessageID
	}
	return nil, out, nil
}
