package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

type readyCmd struct {
	Address string `arg:"" optional:"" default:"127.0.0.1:8422" help:"The node's http.listen, or its https:// URL; by default 127.0.0.1:8422."`
}

func (readyCmd) Help() string {
	return "It asks the node's /readyz, for an image that has no shell and no curl."
}

func (c *readyCmd) Run(ctx context.Context, a *app) error {
	address := strings.TrimSpace(c.Address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	node, err := url.Parse(address)
	if err != nil || node.Host == "" {
		return usagef("%q is neither HOST:PORT nor a URL", c.Address)
	}
	node.Path = "/readyz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, node.String(), nil)
	if err != nil {
		return err
	}
	// A container's proxy settings are for the way out, so this transport has none.
	client := http.Client{Transport: &http.Transport{}, Timeout: 3 * time.Second}
	response, err := client.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w\nUse a name that its certificate has; for a private authority, set SSL_CERT_FILE", err)
	} else if err != nil {
		return fmt.Errorf("no node answers at %s: %.160s\nStart it with `chatweir serve`, or name its http.listen", node.Host, err.Error())
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusBadRequest && node.Scheme == "http" {
		return fmt.Errorf("%s refuses plain HTTP (%s)\nWith http.tls, name it as https://%[1]s", node.Host, response.Status)
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the node at %s is not ready (%s); its log says why", node.Host, response.Status)
	}
	a.Printf("The node is ready.\n")
	return a.Object(struct {
		Ready bool `json:"ready"`
	}{true})
}
