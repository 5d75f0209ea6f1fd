//go:build real

package matrix_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

func TestRealDendrite(t *testing.T) { testOn(t, startDendrite(t)) }

func TestRealSynapse(t *testing.T) { testOn(t, startSynapse(t)) }

// Federation is off, so the server contacts nobody. SQLite doesn't sync, for speed.
const dendriteConfig = `
version: 2
global:
  server_name: hs.test
  private_key: key.pem
  disable_federation: true
  trusted_third_party_id_servers: []
  jetstream: {storage_path: ./, in_memory: true}
client_api: {registration_disabled: false, rate_limiting: {enabled: false}}
federation_api: {key_perspectives: [], database: {connection_string: "file:federation.db?_sync=0"}}
key_server: {database: {connection_string: "file:keys.db?_sync=0"}}
media_api: {base_path: ./media, database: {connection_string: "file:media.db?_sync=0"}}
mscs: {database: {connection_string: "file:mscs.db?_sync=0"}}
relay_api: {database: {connection_string: "file:relay.db?_sync=0"}}
room_server: {database: {connection_string: "file:rooms.db?_sync=0"}}
sync_api: {database: {connection_string: "file:sync.db?_sync=0"}}
user_api: {bcrypt_cost: 4, account_database: {connection_string: "file:users.db?_sync=0"}}
logging: [{type: std, level: warn}]
`

func startDendrite(t *testing.T) *homeserver {
	t.Helper()
	program, dir := servertest.Program(t, "dendrite"), t.TempDir()
	key := &pem.Block{Type: "MATRIX PRIVATE KEY", Headers: map[string]string{"Key-ID": "ed25519:test"}, Bytes: []byte(rand.Text() + rand.Text())[:32]}
	servertest.WriteFile(t, dir, "key.pem", string(pem.EncodeToMemory(key)))
	servertest.WriteFile(t, dir, "dendrite.yaml", dendriteConfig)
	address := rig.FreeAddr()
	return startHomeserver(t, dir, address, program, "-http-bind-address", address, "-really-enable-open-registration")
}

// It too contacts nobody. Its rate limits are lifted, as an operator would for a bot.
const synapseConfig = `
server_name: hs.test
report_stats: false
signing_key_path: signing.key
macaroon_secret_key: test
trusted_key_servers: []
federation_domain_whitelist: []
listeners: [{port: %s, bind_addresses: [127.0.0.1], type: http, resources: [{names: [client]}]}]
database: {name: sqlite3, args: {database: homeserver.db}}
media_store_path: media
max_upload_size: 10M
enable_registration: true
enable_registration_without_verification: true
bcrypt_rounds: 4
presence: {enabled: false}
caches: {sync_response_cache_duration: 0}
rc_message: &unlimited {per_second: 1000, burst_count: 1000}
rc_registration: *unlimited
rc_room_creation: *unlimited
rc_joins: {local: *unlimited}
rc_joins_per_room: *unlimited
rc_invites: {per_room: *unlimited, per_user: *unlimited, per_issuer: *unlimited}
`

func startSynapse(t *testing.T) *homeserver {
	t.Helper()
	program, dir, address := servertest.Program(t, "synapse_homeserver"), t.TempDir(), rig.FreeAddr()
	_, port, _ := net.SplitHostPort(address)
	servertest.WriteFile(t, dir, "signing.key", "ed25519 test "+base64.RawStdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32]))
	servertest.WriteFile(t, dir, "homeserver.yaml", fmt.Sprintf(synapseConfig, port))
	return startHomeserver(t, dir, address, program, "--config-path", "homeserver.yaml")
}

// startHomeserver runs a server until t ends, also if a subtest restarts it.
func startHomeserver(t *testing.T, dir, address, program string, args ...string) *homeserver {
	h, stop := &homeserver{address: address}, func() {}
	h.restart = func() {
		stop()
		stop = servertest.Start(t, dir, address, program, args...)
	}
	h.restart()
	return h
}
