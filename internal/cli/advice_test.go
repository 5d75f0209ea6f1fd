package cli

import (
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestSlipsWithNoServiceNameTheNextStep(t *testing.T) {
	s := offline(t, openToAll)
	s.exits(2, "serve chatweir.yaml").says("Name the config with --config")
	s.exits(2, "status --config chatweir.yaml").says("reads no config.*--server")
	s.exits(2, "outbox list -c chatweir.yaml").says("reads no config")
	s.exits(2, "serve --log-level loud").says("not one of debug, info, warn, error")
	s.exits(1, "ready", s.HTTP).says("no node answers", "chatweir serve", "http.listen")
	s.exits(1, "restore absent").says("no such file", "chatweir backup")

	taken, err := net.Listen("tcp", strings.TrimPrefix(s.URL, "nats://"))
	rig.Must(t, err)
	defer taken.Close()
	s.exits(1, "serve").says("nats.listen", "choose another address")
}

func TestReadyOnANodeWithTLS(t *testing.T) {
	s, node := offline(t, openToAll), httptest.NewTLSServer(nil)
	defer node.Close()
	s.exits(1, "ready", node.Listener.Addr().String()).says("name it as " + node.URL)
	s.exits(1, "ready", node.URL).says("SSL_CERT_FILE")
}

func TestSlipsWithAServiceNameTheNextStep(t *testing.T) {
	s := offline(t, openToAll)
	s.Start()
	s.exits(1, "backup absent/file").says("folder that exists")
	s.ok("doctor --config other.yaml").says("not other.yaml")
	s.exits(1, "connector check --to lab", onMain...).says("no connector takes sends", "Start it")
}

func TestConfigCheckReadsCertificatesAndCredentials(t *testing.T) {
	s := offline(t, openToAll)
	s.write("text.pem", "no certificate")
	for keys, fault := range map[string]string{
		"http: {tls: {cert: absent.pem, key: absent.key}}": "http.tls: open absent.pem",
		"ingress: {tls: {cert: absent.pem, key: a.key}}":   "ingress.tls: open absent.pem",
		"nats: {tls: {cert: text.pem, key: text.pem}}":     "nats.tls: .*PEM",
		"nats: {url: 127.0.0.1, tls: {ca: absent.pem}}":    "nats.tls: open absent.pem",
		"nats: {url: 127.0.0.1, creds: absent.creds}":      "nats.creds: open absent.creds",
	} {
		s.Configure(openToAll + "\n" + keys)
		s.exits(1, "config check").says("chatweir.yaml: " + fault)
	}
	s.Configure(openToAll + "\ningress: {tls: {cert: text.pem, key: text.pem}}")
	s.exits(1, "serve").says("^chatweir: ingress.tls: ")
}

func TestTryOffersNoCodeToApprove(t *testing.T) {
	s := offline(t, "agents: {echo: {type: echo}}\nchannels: {demo: {main: {}}}")
	r := s.piping(sampleEvent).ok("try -").says("add u1 to dm.allow_from")
	want(t, "it offers to approve", strings.Contains(r.stdout, "pairing approve"), "false")
}

func TestTheLogSpellsDurations(t *testing.T) {
	want(t, "a pause", spellDurations(nil, slog.Duration("in", 250*time.Millisecond)).Value.Kind(), "String")
}
