package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/node/ingress"
	"github.com/chatweir/chatweir/schemas"
)

// mounted is an account whose adapter is on the public port. It is that adapter's [channel.Port].
type mounted struct {
	node    *Node
	account *roster.Account
	route   ingress.Route
	path    atomic.Pointer[string] // nil while it serves nothing
	end     context.CancelFunc
}

// openIngress serves the public port, until the returned function is called.
func (n *Node) openIngress() (closeIngress func(), err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	settings := n.config().Ingress
	secure, err := serverTLS("ingress.tls", settings.TLS)
	if err != nil {
		return nil, err
	}
	n.ingressTLS.Store(secure)
	server := &ingress.Server{Listen: settings.Listen, Limits: ingress.DefaultLimits, Log: n.log}
	if settings.TLS != (config.TLS{}) {
		server.TLS = func() *tls.Config { return n.ingressTLS.Load() }
	}
	n.ingress.Store(server)
	if err := n.mount(n.roster.Load()); err != nil {
		n.ingress.Store(nil)
		return nil, err
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, m := range n.mounts {
			m.end()
		}
		_ = n.ingress.Swap(nil).Serve(nil) // closing can't fail
	}, nil
}

// mount makes the public port serve the accounts of a roster. After an error it serves what it did before. The caller holds mu.
func (n *Node) mount(want *roster.Roster) (err error) {
	server := n.ingress.Load()
	if server == nil {
		return nil
	}
	next, routes := map[roster.Address]*mounted{}, map[string]ingress.Route{}
	defer func() {
		kept, dropped := next, n.mounts
		if err != nil {
			kept, dropped = n.mounts, next
		}
		for address, m := range dropped {
			if kept[address] != m {
				m.end()
			}
		}
		n.mounts = kept
	}()
	for _, account := range want.Named() {
		adapter, ok := account.Adapter.(channel.Mounter)
		if !ok {
			continue
		}
		address := roster.Address{Channel: account.Channel, Account: account.Name}
		m := n.mounts[address]
		if m == nil || !m.account.SameAdapter(account) {
			if m, err = n.newMount(account, adapter); err != nil {
				return err
			}
		}
		next[address] = m
		if path := m.path.Load(); path != nil {
			routes[*path] = m.route
		}
	}
	return server.Serve(routes)
}

func (n *Node) newMount(account *roster.Account, adapter channel.Mounter) (*mounted, error) {
	m := &mounted{node: n, account: account}
	m.route.Ctx, m.end = context.WithCancel(context.Background())
	err := guard.Call(func() error {
		m.route.Mount = adapter.Mount(m.route.Ctx, m)
		if area := m.route.Area; area != "" && !config.ValidName(area) {
			return fmt.Errorf("its area %q is not a name", area)
		}
		return nil
	})
	if err != nil {
		m.end()
		return nil, fmt.Errorf("mount %s.%s on the public port: %w", account.Channel, account.Name, err)
	}
	if m.route.Handler != nil {
		m.path.Store(new(ingress.Path(m.route.Mount, account.Channel, account.Name)))
	}
	return m, nil
}

// PublicURL returns the address of an account's path on the public port, or "" if it has none.
func (n *Node) PublicURL(channelName, account string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if m := n.mounts[roster.Address{Channel: channelName, Account: account}]; m != nil {
		return m.URL()
	}
	return ""
}

func (m *mounted) URL() string {
	path, server := m.path.Load(), m.node.ingress.Load()
	if path == nil || server == nil {
		return ""
	}
	settings := m.node.config().Ingress
	return strings.TrimRight(reachedAt(settings.URL, server.Addr(), settings.TLS), "/") + *path
}

func (m *mounted) Accept(ctx context.Context, events ...channel.Raw) error {
	return m.node.Client().Accept(ctx, m.account.Channel, m.account.Name, events...)
}

func (m *mounted) Query(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error) {
	if known, ok := ops.Find(op); !ok || known.Changes {
		return schemas.OpPage{}, fmt.Errorf("%q is not an op that only reads", op)
	}
	request.Channel, request.Account = m.account.Channel, m.account.Name
	return m.node.admin.Do(ctx, op, request)
}

func (m *mounted) ChatLog() channel.ChatLog {
	return m.node.chats.For(m.account.Channel, m.account.Name)
}

// noteSubject ends with the store's id for the same reason as a log's subject: nobody else can aim an answer at it.
func (m *mounted) noteSubject() string {
	return m.node.bus.Space.Subject("note", m.account.Channel, m.account.Name, m.node.bus.StoreID)
}

func (m *mounted) Announce(note []byte) error { return m.node.bus.Conn.Publish(m.noteSubject(), note) }

func (m *mounted) Listen(hear func(note []byte)) error {
	subscription, err := m.node.bus.Conn.Subscribe(m.noteSubject(), func(message *nats.Msg) {
		if err := guard.Call(func() error { hear(message.Data); return nil }); err != nil {
			m.node.log.Error("a connector panicked over a note", "channel", m.account.Channel, "account", m.account.Name)
		}
	})
	if err != nil {
		return err
	}
	context.AfterFunc(m.route.Ctx, func() { _ = subscription.Unsubscribe() }) // it fails only when the connection is closed
	return nil
}
