package node

import (
	"crypto/tls"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chatweir/chatweir/internal/config"
)

// serverTLS reads the files that a key such as http.tls names, and returns nil if there are none.
// As for nats.tls, with an authority every client must show a certificate that it signed.
func serverTLS(key string, files config.TLS) (*tls.Config, error) {
	if files == (config.TLS{}) {
		return nil, nil
	}
	if files.Cert == "" {
		return nil, fmt.Errorf("%s: want a cert and a key", key)
	}
	settings, err := server.GenTLSConfig(&server.TLSConfigOpts{CertFile: files.Cert, KeyFile: files.Key, CaFile: files.CA, Verify: files.CA != ""})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return settings, nil
}
