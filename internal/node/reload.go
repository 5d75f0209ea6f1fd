package node

import (
	"errors"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/config/roster"
)

// Reload reads the config file again, with its secrets. If the new config is bad, the old one stays.
func (n *Node) Reload() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.reload(); err != nil {
		n.log.Error("the config was not reloaded; the old one stays", "error", err)
		return err
	}
	n.log.Info("the config was reloaded")
	return nil
}

func (n *Node) refuseReloads() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ended = true
}

func (n *Node) reload() error {
	old := n.roster.Load()
	if n.ended {
		return errors.New("the service has stopped")
	}
	if old.Config.Path == "" {
		return errors.New("the service was started without a config file")
	}
	cfg, err := config.Load(old.Config.Path)
	if err != nil {
		return err
	}
	if err := old.Config.Frozen(cfg); err != nil {
		return err
	}
	secure, err := serverTLS("http.tls", cfg.HTTP.TLS)
	if err != nil {
		return err
	}
	ingressTLS, err := serverTLS("ingress.tls", cfg.Ingress.TLS)
	if err != nil {
		return err
	}
	next, err := roster.New(cfg, old.Registry, old)
	if err != nil {
		return err
	}
	if n.bus != nil {
		if err := n.bus.Reload(cfg); err != nil {
			next.Close(old)
			return err
		}
	}
	if err := n.mount(next); err != nil {
		next.Close(old)
		return errors.Join(err, n.bus.Reload(old.Config))
	}
	n.roster.Store(next)
	n.ingressTLS.Store(ingressTLS)
	n.httpTLS.Store(secure)
	for _, p := range n.owned {
		p.receivers.match(next)
		p.Poke()
	}
	old.Close(next)
	return nil
}
