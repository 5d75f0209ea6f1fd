package streams

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// outside starts a server, and returns its URLs for clients and for monitoring.
func outside(t *testing.T, syncs bool) (url, monitor string) {
	t.Helper()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, HTTPHost: "127.0.0.1", HTTPPort: server.RANDOM_PORT,
		JetStream: true, JetStreamMaxStore: 1 << 40, SyncAlways: syncs, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s.ClientURL(), "http://" + s.MonitorAddr().String()
}

func TestAnOutsideServerMustBeShownToSync(t *testing.T) {
	safeURL, safeMonitor := outside(t, true)
	unsafeURL, unsafeMonitor := outside(t, false)
	for name, tc := range map[string]struct{ url, more, refusal string }{
		"it syncs":                  {safeURL, fmt.Sprintf("monitor: [%q]", safeMonitor+"/varz"), ""},
		"it is assumed to":          {unsafeURL, "sync: assumed", ""},
		"it does not":               {unsafeURL, fmt.Sprintf("monitor: [%q]", unsafeMonitor), "sync_interval: always"},
		"nothing shows it":          {safeURL, "replicas: 1", "nats.monitor lists 0"},
		"the URL is another's":      {unsafeURL, fmt.Sprintf("monitor: [%q]", safeMonitor), "does not show"},
		"a replica has no such URL": {safeURL, fmt.Sprintf("replicas: 3, monitor: [%q]", safeMonitor), "lists 1 of at least 3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bus, err := openYAML(t, t.TempDir(), fmt.Sprintf("nats: {url: %q, %s}", tc.url, tc.more))
			if err == nil {
				bus.Close()
			}
			if (err == nil) != (tc.refusal == "") || !strings.Contains(fmt.Sprint(err), tc.refusal) {
				t.Errorf("got %v, want %q", err, tc.refusal)
			}
		})
	}
}
