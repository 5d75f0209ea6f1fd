package console

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/config"
)

// TokenFile is the file in data_dir that holds the operator's token when the config names none.
const TokenFile = "console-token"

// minStoredToken is the length that the config asks of its own tokens.
const minStoredToken = 16

// OperatorToken returns http.tokens.operator. If that is not set, it returns
// the token in data_dir/console-token, and first makes that file if need be.
func OperatorToken(cfg *config.Config) (string, error) {
	if token := cfg.HTTP.Tokens.Operator; token != "" {
		return token, nil
	}
	path := filepath.Join(cfg.DataDir, TokenFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createTokenFile(path); err != nil {
			return "", fmt.Errorf("make the console's token: %w", err)
		}
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return "", fmt.Errorf("read the console's token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if len(token) < minStoredToken {
		return "", fmt.Errorf("%s holds fewer than %d characters; delete it to get a new token", path, minStoredToken)
	}
	return token, nil
}

// createTokenFile writes a new token under another name and then links it into
// place. So a crash leaves no half token, and of two processes that race, both
// read the winner's.
func createTokenFile(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), TokenFile+"-*") // its mode is 0600
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, rand.Text())
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	err = os.Link(draft.Name(), path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(draft.Name(), path) // some file systems have no hard links
}

// SignInLink returns an address that signs a browser in as the operator. It
// holds a ticket that expires and works once, and not the token. addr is where
// the node listens, or empty for http.listen.
func SignInLink(cfg *config.Config, addr string) (string, error) {
	token, err := OperatorToken(cfg)
	if err != nil {
		return "", err
	}
	if addr == "" {
		addr = cfg.HTTP.Listen
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "", fmt.Errorf("http.listen: %w", err)
	}
	if ip, err := netip.ParseAddr(host); host == "" || (err == nil && ip.IsUnspecified()) {
		host = "127.0.0.1"
	}
	scheme := "http"
	if cfg.HTTP.TLS != (config.TLS{}) {
		scheme = "https"
	}
	ticket := sign(forTicket, token, time.Now().Add(signInLifetime))
	return scheme + "://" + net.JoinHostPort(host, port) + "/sign-in?ticket=" + ticket, nil
}

// credential is a token with the caller that it stands for.
type credential struct {
	token string
	caller
}

// keyring remembers the credentials of one config, so that the token's file is read once for each reload.
type keyring struct {
	mu          sync.Mutex
	cfg         *config.Config
	credentials []credential
}

func (k *keyring) of(cfg *config.Config) ([]credential, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.cfg == cfg {
		return k.credentials, nil
	}
	token, err := OperatorToken(cfg)
	if err != nil {
		return nil, err
	}
	tokens := cfg.HTTP.Tokens
	credentials := []credential{{token, caller{role: operator}}}
	if tokens.ReadOnly != "" {
		credentials = append(credentials, credential{tokens.ReadOnly, caller{role: readOnly}})
	}
	for _, name := range slices.Sorted(maps.Keys(tokens.People)) {
		credentials = append(credentials, credential{tokens.People[name], caller{role: person, name: name}})
	}
	for _, name := range slices.Sorted(maps.Keys(tokens.Senders)) {
		credentials = append(credentials, credential{tokens.Senders[name].Token, caller{role: sender, name: name}})
	}
	k.cfg, k.credentials = cfg, credentials
	return credentials, nil
}
