package console

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chatweir/chatweir/internal/config"
)

// ServerTLS reads the files of http.tls, and returns nil if there are none.
// As for nats.tls, with an authority every client must show a certificate that it signed.
func ServerTLS(files config.TLS) (*tls.Config, error) {
	if files == (config.TLS{}) {
		return nil, nil
	}
	if files.Cert == "" {
		return nil, errors.New("http.tls: want a cert and a key")
	}
	settings, err := server.GenTLSConfig(&server.TLSConfigOpts{CertFile: files.Cert, KeyFile: files.Key, CaFile: files.CA, Verify: files.CA != ""})
	if err != nil {
		return nil, fmt.Errorf("http.tls: %w", err)
	}
	return settings, nil
}
