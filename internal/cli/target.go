package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/names"
)

const defaultServer = "nats://127.0.0.1:4222"

// target is the way to a running service.
type target struct {
	Server    string `env:"NATS_URL" placeholder:"URL" help:"The service's NATS, as nats://[USER:PASSWORD@]HOST:PORT; by default nats://127.0.0.1:4222."`
	Creds     string `placeholder:"FILE" help:"A NATS credentials file."`
	Namespace name   `default:"chatweir" placeholder:"NAME" help:"The service's namespace; by default chatweir."`
	TLSCA     string `name:"tls-ca" placeholder:"FILE" help:"The authority that signed the server's certificate."`
	TLSCert   string `name:"tls-cert" placeholder:"FILE" and:"tls" help:"A client certificate."`
	TLSKey    string `name:"tls-key" placeholder:"FILE" and:"tls" help:"The client certificate's key."`

	conn *nats.Conn
	// forbidden ends the command when the server refuses it a subject, since the request would only time out.
	forbidden func(error)
}

// name is that of a namespace, typed in any letter case.
type name string

func (n *name) UnmarshalText(text []byte) error {
	*n = name(strings.ToLower(strings.TrimSpace(string(text))))
	if !config.ValidName(string(*n)) {
		return fmt.Errorf("%q is no name: a name holds only a-z, 0-9, _ and -", text)
	}
	return nil
}

// servers returns the URLs of --server.
func (t *target) servers() (servers []*url.URL, _ error) {
	for address := range strings.SplitSeq(cmp.Or(strings.TrimSpace(t.Server), defaultServer), ",") {
		address = strings.TrimSpace(address)
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		server, err := url.Parse(address)
		if err != nil || server.Host == "" { // the cause would quote the password
			return nil, usagef("--server (or NATS_URL) wants nats://[USER:PASSWORD@]HOST:PORT, with any special character in the password percent-encoded")
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// where names the servers without their logins.
func (t *target) where() string {
	servers, _ := t.servers() // connect has reported the error
	var hosts []string
	for _, server := range servers {
		hosts = append(hosts, server.Host)
	}
	return strings.Join(hosts, ",")
}

// connect returns the operator API. The connection is made once, and closed when the command ends.
func (t *target) connect() (admin.Client, error) {
	api := admin.Client{Conn: t.conn, Space: names.Space(t.Namespace)}
	if t.conn != nil {
		return api, nil
	}
	servers, err := t.servers()
	if err != nil {
		return api, err
	}
	// Without a reconnect buffer, a request that was reported as failed can't be made later.
	options := []nats.Option{nats.Name("chatweir command"), nats.MaxReconnects(-1), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				t.forbidden(err)
			}
		})}
	if _, login := servers[0].User.Password(); login { // alone, the user part is a token
		options = append(options, nats.CustomInboxPrefix("_INBOX_"+servers[0].User.Username()))
	}
	if t.Creds != "" {
		options = append(options, nats.UserCredentials(t.Creds))
	}
	if t.TLSCA != "" {
		options = append(options, nats.RootCAs(t.TLSCA))
	}
	if t.TLSCert != "" {
		options = append(options, nats.ClientCert(t.TLSCert, t.TLSKey))
	}
	t.conn, err = nats.Connect(cmp.Or(strings.TrimSpace(t.Server), defaultServer), options...)
	api.Conn = t.conn
	switch {
	case err == nil:
		return api, nil
	case errors.Is(err, nats.ErrNoServers):
		return api, fmt.Errorf("nothing listens at %s\nStart the service with `chatweir serve`, or name its NATS with --server or NATS_URL", t.where())
	case errors.Is(err, nats.ErrAuthorization):
		return api, fmt.Errorf("the NATS server at %s refused the login\nPut a user and its password in the URL (nats://USER:PASSWORD@HOST:PORT), or pass --creds", t.where())
	}
	return api, fmt.Errorf("connect to %s: %w\nCheck --server, --creds and the --tls flags", t.where(), err)
}

// Do implements [admin.Doer], in the name of whoever runs the command.
func (t *target) Do(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error) {
	if !request.Until.IsZero() && request.Until.Before(request.Since) {
		return schemas.OpPage{}, usagef("--until is before --since, so nothing can match")
	}
	api, err := t.connect()
	if err != nil {
		return schemas.OpPage{}, err
	}
	request.Actor = actor()
	return api.Do(ctx, op, request)
}

func (t *target) disconnect() { t.conn.Close() }

// reader returns a pass through all of one of the service's streams, and the stream's state at this moment.
func (t *target) reader(ctx context.Context, name string) (streams.Reader, jetstream.StreamState, error) {
	api, err := t.connect()
	if err != nil {
		return streams.Reader{}, jetstream.StreamState{}, err
	}
	js, err := jetstream.New(api.Conn)
	if err != nil {
		return streams.Reader{}, jetstream.StreamState{}, err
	}
	stream, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) {
		err = admin.ErrNoService
	}
	if err != nil {
		return streams.Reader{}, jetstream.StreamState{}, err
	}
	return streams.Reader{JS: js, Stream: name}, stream.CachedInfo().State, nil
}

// read visits a stream's messages. What was printed shows whenever the reader
// has caught up, and Ctrl-C is the normal end of one that follows.
func (a *app) read(ctx context.Context, reader streams.Reader, visit streams.Visit) error {
	err := reader.Each(ctx, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
		if err := visit(message, meta); err != nil || meta.NumPending > 0 {
			return err
		}
		return a.Flush()
	})
	if reader.Follow && errors.Is(context.Cause(ctx), context.Canceled) {
		return nil
	}
	return err
}

// explain adds the next step to the errors that any command can meet.
func (t *target) explain(err error) error {
	switch {
	case errors.Is(err, admin.ErrNoService):
		return fmt.Errorf("no chatweir answers at %s in the namespace %s\nStart it with `chatweir serve`, or check --server and --namespace", t.where(), t.Namespace)
	case t.conn != nil && errors.Is(t.conn.LastError(), nats.ErrPermissionViolation):
		return fmt.Errorf("%w\nLog in as a user whose role allows this, such as operator", t.conn.LastError())
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted before the end; if this was a change, a part of it may be made")
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout), errors.Is(err, nats.ErrReconnectBufExceeded):
		return fmt.Errorf("%w\nThe service stopped answering. See `chatweir status` and its log; `chatweir actions` shows whether a change was made", err)
	}
	return err
}

// actor is who the record of operator actions names.
func actor() string {
	who := fmt.Sprint("uid", os.Getuid()) // a container's user may have no name
	if current, err := user.Current(); err == nil {
		who = current.Username
	}
	host, _ := os.Hostname() // the user alone still says something
	return who + "@" + host
}
