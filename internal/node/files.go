package node

import (
	"context"
	"net"
	"strconv"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/streams/files"
)

// bindFiles makes the store of files usable, until the returned function is called.
func (n *Node) bindFiles(ctx context.Context) (closeFiles func(), err error) {
	js, err := n.bus.Connect("files")
	if err != nil {
		return nil, err
	}
	err = n.files.Bind(ctx, files.Options{
		JS: js, Space: n.bus.Space, Partitions: n.config().Partitions, Budget: n.bus.Budgets.Media,
		MaxSize: func() int64 { return int64(n.config().Limits.File) },
		BaseURL: func() string {
			settings := n.config().HTTP
			return reachedAt(settings.URL, n.httpAddr.Load(), settings.TLS)
		},
	})
	if err != nil {
		js.Conn().Close()
		return nil, err
	}
	return js.Conn().Close, nil
}

// reachedAt returns the URL of a listener: the one that the config gives, or else its own address.
func reachedAt(configured string, listening *net.TCPAddr, secure config.TLS) string {
	if configured != "" || listening == nil {
		return configured
	}
	scheme, host := "http://", listening.IP.String()
	if secure != (config.TLS{}) {
		scheme = "https://"
	}
	if listening.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(listening.Port))
}
