package console_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/console"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

// embed runs a service in this process, with its config and data in dir.
func embed(t *testing.T, dir, yaml string, options ...chatweir.Option) *chatweir.Service {
	path := filepath.Join(dir, "chatweir.yaml")
	rig.Must(t, os.WriteFile(path, fmt.Appendf(nil, "data_dir: %q\nnats: {listen: 127.0.0.1:0}\n%s", dir, yaml), 0o600))
	cfg, err := chatweir.LoadConfig(path)
	rig.Must(t, err)
	service, err := chatweir.New(cfg, append(options, chatweir.WithLogger(slog.New(slog.DiscardHandler)))...)
	rig.Must(t, err)
	rig.Must(t, service.Start(t.Context()))
	t.Cleanup(func() { rig.Must(t, service.Stop()) })
	return service
}

// newCertificate writes a certificate with its key, and returns a client that trusts no other.
func newCertificate(t *testing.T, path string) *http.Client {
	public, private, err := ed25519.GenerateKey(nil)
	rig.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	rig.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Must(t, err)
	data := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	rig.Must(t, os.WriteFile(path, data, 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestReloadReadsTheCertificateAgain(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "site.pem")
	first := newCertificate(t, file)
	service := embed(t, dir, config.Demo+fmt.Sprintf("http: {listen: 127.0.0.1:0, tls: {cert: %q, key: %q}}", file, file))
	trusts := func(client *http.Client) bool {
		response, err := client.Get("https://" + service.HTTPAddr() + "/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	second := newCertificate(t, file)
	if !trusts(first) || trusts(second) {
		t.Fatal("the first certificate is not the one in use")
	}
	if rig.Must(t, service.Reload()); trusts(first) || !trusts(second) {
		t.Fatal("the reload did not bring the second certificate")
	}
	rig.Must(t, os.WriteFile(file, []byte("half a file"), 0o600))
	if err := service.Reload(); err == nil || !strings.Contains(err.Error(), "http.tls") || !trusts(second) {
		t.Fatalf("a reload with a broken certificate = %v, and must leave the old one", err)
	}
}

// realPlatform counts every call that could reach the outside, or disturb a live account.
type realPlatform struct{ calls, receivers atomic.Int32 }

func (p *realPlatform) Profile() channel.Profile {
	return channel.Profile{MaxLength: 8, Capabilities: []schemas.Capability{schemas.CanReact}}
}

func (p *realPlatform) Close() error                              { p.calls.Add(1); return nil }
func (p *realPlatform) React(context.Context, schemas.Part) error { p.calls.Add(1); return nil }

func (p *realPlatform) Send(context.Context, schemas.Part) (channel.Result, error) {
	p.calls.Add(1)
	return channel.Result{}, nil
}

func (p *realPlatform) Ingest(context.Context, channel.Raw) ([]schemas.Event, error) {
	p.calls.Add(1)
	return nil, nil
}

func (p *realPlatform) Preflight(_ context.Context, event schemas.Event) (schemas.Event, error) {
	p.calls.Add(1)
	return event, nil
}

func (p *realPlatform) Receive(ctx context.Context, _ channel.Inbox) error {
	p.receivers.Add(1)
	<-ctx.Done()
	return nil
}

func TestAChatReachesNothingReal(t *testing.T) {
	dir, outside := t.TempDir(), new(realPlatform)
	service := embed(t, dir, `
http: {listen: 127.0.0.1:0}
agents: {paid: {type: paid}}
channels: {chat: {main: {connector: real, dm: {policy: open}, hooks: [message_sending, message_sent]}}}`,
		chatweir.WithConnectors(channel.NewConnector("real", outside)),
		chatweir.WithAgent("paid", agents.Func(func(context.Context, *schemas.Context) (string, error) { outside.calls.Add(1); return "", nil })),
		chatweir.WithHooks(channel.Hooks{MessageSent: func(context.Context, schemas.MessageSent) { outside.calls.Add(1) }}))

	url := "http://" + service.HTTPAddr() + "/api/v1/try"
	event, _ := json.Marshal(rig.DM("m1", "ada", "twelve chars"))
	token, err := os.ReadFile(filepath.Join(dir, console.TokenFile))
	rig.Must(t, err)
	call := func(method, url, body string) (*http.Response, error) {
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		rig.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
		return http.DefaultClient.Do(request)
	}
	response, err := call(http.MethodPost, url, fmt.Sprintf(`{"channel":"chat","account":"main","event":%s}`, event))
	rig.Must(t, err)
	defer response.Body.Close()
	var answer console.TryAnswer
	rig.Must(t, json.NewDecoder(response.Body).Decode(&answer))
	if d := answer.Deliveries; len(d) != 1 || d[0].Status != schemas.Sent || d[0].Text != "twelve chars" || d[0].Parts != 2 {
		t.Fatalf("%s: %+v, want the echo, split by the platform's limit", response.Status, answer)
	}

	ended, err := call(http.MethodDelete, url+"/"+answer.Chat, "")
	rig.Must(t, err)
	defer ended.Body.Close()
	if left, err := os.ReadDir(filepath.Join(dir, "try")); err != nil || len(left) > 0 {
		t.Errorf("the chat left %v, %v", left, err)
	}
	if outside.calls.Load() != 0 || outside.receivers.Load() > 1 {
		t.Errorf("%d calls reached real code, and %d receivers ran", outside.calls.Load(), outside.receivers.Load())
	}
	for _, op := range []string{"trace", "outbox.list", "sessions.list"} {
		if page, err := service.Client().Op(t.Context(), op, schemas.OpRequest{}); err != nil || len(page.Rows) > 0 {
			t.Errorf("the real %s = %s, %v", op, page.Rows, err)
		}
	}
}
