package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// writeCertificate writes NAME.pem and NAME.key: a certificate for loopback that is its own authority.
func writeCertificate(t *testing.T, dir, name string) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(time.Now().UnixNano()), Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	rig.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Must(t, err)
	cert, key = filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key")
	rig.Must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	rig.Must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return cert, key
}

// guarded is a node whose embedded server has TLS and a user for each role. A user's password is its name and "-secret".
type guarded struct {
	*rig.Node
	t        *testing.T
	addr, ca string
}

const guardedUsers = `
    - {name: operator, password: operator-secret, role: operator}
    - {name: connector, password: connector-secret, role: connector, accounts: [demo.main]}
    - {name: agent, password: agent-secret, role: agent, agents: [helper]}
    - {name: hook, password: hook-secret, role: hook}
    - {name: sender, password: sender-secret, role: sender, accounts: [demo.main]}
    - {name: dashboard, password: dashboard-secret, role: dashboard}`

func startGuarded(t *testing.T) *guarded {
	t.Parallel()
	g := &guarded{Node: rig.New(t, ""), t: t}
	g.addr = strings.TrimPrefix(g.URL, "nats://")
	g.ca, _ = writeCertificate(t, g.Dir, "server")
	g.configure(guardedUsers)
	g.URL, g.Conn = "nats://operator:operator-secret@"+g.addr, nil
	g.Launch()
	nodeName(g.Node)
	g.Conn, g.JS = g.login("operator")
	return g
}

func (g *guarded) configure(users string) {
	g.Configure(fmt.Sprintf(`
nats:
  listen: %s
  tls: {cert: server.pem, key: server.key}
  users: %s
agents: {helper: {}, other: {}}
default_agent: helper
channels: {demo: {main: {dm: {policy: open}, hooks: [message_sending]}, second: {dm: {policy: open}}}}`, g.addr, users))
}

func (g *guarded) connect(user, password string, options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(g.addr, append([]nats.Option{
		nats.UserInfo(user, password), nats.RootCAs(g.ca), nats.CustomInboxPrefix("_INBOX_" + user), nats.NoReconnect(), nats.Timeout(rig.Patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)...)
	g.t.Cleanup(conn.Close)
	return conn, err
}

func (g *guarded) login(user string) (*nats.Conn, jetstream.JetStream) {
	g.t.Helper()
	conn, err := g.connect(user, user+"-secret")
	rig.Must(g.t, err)
	js, err := jetstream.New(conn)
	rig.Must(g.t, err)
	return conn, js
}

func (g *guarded) operate(args ...string) string {
	g.t.Helper()
	code, stdout, stderr := g.Exec(append(args, "--json", "--tls-ca", g.ca)...)
	if code != 0 {
		g.t.Fatalf("%v: exit code %d: %s", args, code, stderr)
	}
	return stdout
}

func (g *guarded) stream(name string) *jetstream.StreamInfo {
	stream, err := g.JS.Stream(g.t.Context(), name)
	rig.Must(g.t, err)
	return stream.CachedInfo()
}

// refused reports whether the server refuses "pub SUBJECT" or "sub SUBJECT". It says so before it answers the flush.
func refused(t *testing.T, conn *nats.Conn, action string) bool {
	verb, subject, _ := strings.Cut(action, " ")
	before := conn.LastError()
	if verb == "pub" {
		rig.Must(t, conn.Publish(subject, nil))
	} else {
		subscription, err := conn.SubscribeSync(subject)
		rig.Must(t, err)
		rig.Must(t, subscription.Unsubscribe())
	}
	rig.Must(t, conn.Flush())
	after := conn.LastError()
	return errors.Is(after, nats.ErrPermissionViolation) && !errors.Is(after, before)
}

func TestRolesAreRefusedAllButTheirOwn(t *testing.T) {
	g := startGuarded(t)
	allowed := map[string][]string{
		"connector": {"pub chatweir.raw.demo.main", "pub chatweir.upload.demo.main", "sub chatweir.out.demo.main.*", "pub chatweir.answer.a.b"},
		"agent":     {"sub chatweir.agent.helper", "sub chatweir.ping.helper", "sub chatweir.cancel.helper", "pub chatweir.answer.a.b"},
		"hook":      {"sub chatweir.hook.message_sending", "pub chatweir.answer.a.b"},
		"sender":    {"pub chatweir.send.demo.main", "pub chatweir.upload.demo.main"},
		"dashboard": {"sub chatweir.events.>", "pub $JS.API.STREAM.INFO.CHATWEIR_EVENTS"},
	}
	actions := []string{
		"pub chatweir.raw.demo.second", "pub chatweir.send.demo.second", "pub chatweir.upload.demo.second",
		"sub chatweir.out.demo.second.send", "sub chatweir.out.>", "sub chatweir.agent.other",
		"sub chatweir.raw.demo.main", "sub chatweir.send.demo.main", "pub chatweir.out.demo.main.send", "pub chatweir.agent.helper", "pub chatweir.hook.message_sent",
		"sub >", "sub _INBOX.>", "sub _INBOX_operator.>", "pub _INBOX_operator.x", "sub chatweir.answer.>", "pub chatweir.events.finalize.demo.main",
		"sub chatweir.log.>", "pub " + g.stream("CHATWEIR_LOG_0_OUTBOX").Config.Subjects[0], "sub $O.>", "pub $O.CHATWEIR_SNAPSHOTS_0.M.x",
		"pub $JS.API.STREAM.INFO.CHATWEIR_RAW", "pub $JS.API.STREAM.NAMES", "pub $JS.API.STREAM.MSG.GET.CHATWEIR_LOG_0_OUTBOX", "sub $JS.>",
		"pub $JS.API.CONSUMER.CREATE.CHATWEIR_LOG_0_OUTBOX", "pub $JS.API.STREAM.PURGE.CHATWEIR_EVENTS", "pub $JS.API.STREAM.DELETE.CHATWEIR_EVENTS",
		"pub chatweir.ops.status", "pub chatweir.ops.outbox.pause", "pub chatweir.ops.who.any", "pub chatweir.ops.node.reload", "sub chatweir.ops.>", "pub $SRV.INFO",
	}
	for role, own := range allowed {
		actions = append(append(actions, own...), "sub _INBOX_"+role+".>")
	}
	for role, own := range allowed {
		t.Run(role, func(t *testing.T) {
			conn, _ := g.login(role)
			for _, action := range actions {
				want := !slices.Contains(own, action) && action != "sub _INBOX_"+role+".>"
				if got := refused(t, conn, action); got != want {
					t.Errorf("%s: refused = %v, want %v", action, got, want)
				}
			}
			code, _, stderr := g.Exec("status", "--tls-ca", g.ca, "--server", fmt.Sprintf("nats://%s:%[1]s-secret@%s", role, g.addr))
			if code != 1 || !strings.Contains(stderr, "such as operator") {
				t.Errorf("status: exit code %d: %s", code, stderr)
			}
		})
	}
	for _, login := range [][2]string{{"", ""}, {"agent", "wrong"}, {"chatweir", ""}} {
		if _, err := g.connect(login[0], login[1]); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("login as %q: %v", login[0], err)
		}
	}
	if conn, err := nats.Connect(g.URL); err == nil {
		conn.Close()
		t.Error("a client that doesn't trust the certificate got in")
	}
}

// answerAs answers every request on a subject with each of the messages.
func answerAs(t *testing.T, conn *nats.Conn, subject string, before func(*nats.Msg), messages ...string) {
	_, err := conn.QueueSubscribe(subject, "chatweir", func(request *nats.Msg) {
		before(request)
		for _, message := range messages {
			_ = request.Respond([]byte(message))
		}
	})
	rig.Must(t, errors.Join(err, conn.Flush()))
}

func TestRolesDoTheirWorkAcrossAReload(t *testing.T) {
	g := startGuarded(t)
	connector, connectorJS := g.login("connector")
	agent, _ := g.login("agent")
	hook, _ := g.login("hook")
	sender, _ := g.login("sender")
	_, dashboard := g.login("dashboard")
	sends, reloaded, nothing := make(chan *nats.Msg, 8), make(chan struct{}), func(*nats.Msg) {}
	answerAs(t, agent, "chatweir.ping.helper", nothing, `{"status":"ok"}`)
	answerAs(t, agent, "chatweir.agent.helper", nothing, `{"delta":"hel"}`, `{"delta":"lo"}`, `{}`)
	answerAs(t, hook, "chatweir.hook.message_sending", nothing, `{"action":"allow"}`)
	answerAs(t, connector, "chatweir.out.demo.main.ping", nothing, `{"status":"ok"}`)
	answerAs(t, connector, "chatweir.out.demo.main.send", func(send *nats.Msg) {
		sends <- send
		select {
		case <-reloaded:
		case <-t.Context().Done():
		}
	}, `{"status":"sent","message_id":"p1"}`)

	event, _ := json.Marshal(rig.DM("m1", "ada", "hi"))
	_, err := connectorJS.Publish(t.Context(), "chatweir.raw.demo.main", event)
	rig.Must(t, err)
	wait.Until(t, "the send", func() bool { return len(sends) > 0 })
	if send := <-sends; !strings.Contains(string(send.Data), `"text":"hello"`) {
		t.Errorf("the send is %s", send.Data)
	}

	// With that send open, the dashboard's password changes, the sender gets another account, and a user comes.
	g.configure(strings.NewReplacer("dashboard-secret", "new-secret", "role: sender, accounts: [demo.main]", `role: sender, accounts: ["demo.*"]`).Replace(guardedUsers) +
		"\n    - {name: late, password: late-secret, role: dashboard}")
	g.operate("reload")
	close(reloaded)
	wait.Until(t, "the old login to be thrown out", dashboard.Conn().IsClosed)
	if refused(t, sender, "pub chatweir.send.demo.second") {
		t.Error("the sender did not get its new account")
	}
	answer, err := sender.Request("chatweir.send.demo.main", []byte(`{"to":"ada","text":"more","wait":true}`), rig.Patience)
	if rig.Must(t, err); !strings.HasPrefix(string(answer.Data), `{"status":"sent"`) {
		t.Errorf("the sender's answer is %s", answer.Data)
	}
	if rows := g.operate("outbox", "list", "--status", "sent"); strings.Count(rows, "\n") != 2 {
		t.Errorf("want two sent deliveries, got %s", rows)
	}

	_, dashboard = g.login("late")
	consumer, err := dashboard.OrderedConsumer(t.Context(), "CHATWEIR_EVENTS", jetstream.OrderedConsumerConfig{FilterSubjects: []string{"chatweir.events.finalize.>"}})
	rig.Must(t, err)
	message, err := consumer.Next(jetstream.FetchMaxWait(rig.Patience))
	if rig.Must(t, err); !strings.Contains(string(message.Data()), `"message_id":"m1"`) {
		t.Errorf("the dashboard reads %s", message.Data())
	}

	// A renewed certificate is served after a reload, and a broken one is refused.
	old, err := os.ReadFile(g.ca)
	rig.Must(t, err)
	renewed := g.ca
	g.ca = filepath.Join(g.Dir, "old.pem")
	rig.Must(t, errors.Join(os.WriteFile(g.ca, old, 0o600), os.WriteFile(renewed, []byte("broken"), 0o600)))
	if code, _, stderr := g.Exec("reload", "--tls-ca", g.ca); code != 1 || !strings.Contains(stderr, "nats.tls") {
		t.Errorf("reload with a broken certificate: exit code %d: %s", code, stderr)
	}
	writeCertificate(t, g.Dir, "server")
	g.operate("reload")
	g.ca = renewed
	g.login("operator")
}

// NATS sends an answer wherever the request says, without asking whether its sender may publish there.
func TestRolesGainNothingByTheirReplySubject(t *testing.T) {
	g := startGuarded(t)
	g.Publish("demo.second", rig.DM("m1", "ada", ""))
	g.Outcome("m1")
	g.operate("backup", "before") // so that there is a snapshot
	store := g.stream("CHATWEIR_RAW").Config.Metadata["chatweir_store"]
	objects, err := g.JS.ObjectStore(t.Context(), "CHATWEIR_SNAPSHOTS_0")
	rig.Must(t, err)
	list, err := objects.List(t.Context())
	if rig.Must(t, err); len(store) < 20 || !strings.Contains(list[0].Name, store) ||
		!strings.HasSuffix(g.stream("CHATWEIR_LOG_0_OUTBOX").Config.Subjects[0], store) {
		t.Fatalf("the store's id %q is not what guards the logs and the snapshot %q", store, list[0].Name)
	}
	direct := "chatweir.ops.via." + nodeName(g.Node)
	targets := []string{
		"chatweir.log.0.outbox", "chatweir.log.0.outbox.guess", "chatweir.ops.outbox.pause", "chatweir.ops.reload", "chatweir.ops.node.reload",
		direct + ".op.outbox.pause", direct + ".partition", "chatweir.send.demo.second", "chatweir.raw.demo.second", "$JS.API.STREAM.PURGE.CHATWEIR_EVENTS", "$O.CHATWEIR_SNAPSHOTS_0.M.MC0xLTA=",
	}
	arrived, err := g.Conn.SubscribeSync("chatweir.ops.outbox.pause")
	rig.Must(t, err)
	rig.Must(t, g.Conn.Flush())

	connector, connectorJS := g.login("connector")
	sender, _ := g.login("sender")
	dashboard, dashboardJS := g.login("dashboard")
	for _, target := range targets {
		rig.Must(t, connector.PublishRequest("chatweir.raw.demo.main", target, nil))
		rig.Must(t, sender.PublishRequest("chatweir.send.demo.main", target, []byte(`{}`)))
		rig.Must(t, dashboard.PublishRequest("$JS.API.STREAM.INFO.CHATWEIR_EVENTS", target, nil))
		_, _ = dashboardJS.CreatePushConsumer(t.Context(), "CHATWEIR_EVENTS", jetstream.ConsumerConfig{DeliverSubject: target, AckPolicy: jetstream.AckNonePolicy}) // NATS refuses some
	}
	if _, err := arrived.NextMsg(rig.Patience); err != nil {
		t.Fatalf("nothing came to the operator's subject, so this tests nothing: %v", err)
	}
	event, _ := json.Marshal(rig.DM("m2", "ada", ""))
	_, err = connectorJS.Publish(t.Context(), "chatweir.raw.demo.main", event)
	rig.Must(t, err)
	g.Outcome("m2")

	wait.Until(t, "the strays on the raw subject", func() bool { return g.operate("inbound", "list", "--reason", "invalid") != "" })
	for _, command := range [][]string{{"actions"}, {"outbox", "list"}} {
		if rows := g.operate(command...); rows != "" {
			t.Errorf("%v: %s", command, rows)
		}
	}
	if log := g.Log(); strings.Contains(log, "reloaded") || strings.Contains(log, "partition stopped") || g.stream("CHATWEIR_EVENTS").State.FirstSeq != 1 {
		t.Errorf("the service was disturbed:\n%s", log)
	}
	// The snapshot and the logs still give the whole state.
	g.Stop()
	rig.Must(t, errors.Join(os.RemoveAll(filepath.Join(g.Dir, "data", "state")), os.Remove(filepath.Join(g.Dir, "service.log"))))
	g.Launch()
	nodeName(g.Node)
	var trace schemas.Trace
	if err := json.Unmarshal([]byte(g.operate("trace", "m1")), &trace); err != nil || trace.Reason != "empty" {
		t.Errorf("the trace after a rebuild: %+v, %v", trace, err)
	}
}

func TestNodeOnAnOutsideServerWithClientCertificates(t *testing.T) {
	t.Parallel()
	// Another node's embedded server stands in for the outside one.
	host := rig.New(t, "")
	addr := strings.TrimPrefix(host.URL, "nats://")
	serverCert, serverKey := writeCertificate(t, host.Dir, "server")
	clientCert, clientKey := writeCertificate(t, host.Dir, "client")
	const rest = "\nagents: {echo: {type: echo}}\nchannels: {demo: {main: {}}}"
	host.Configure(fmt.Sprintf("namespace: host\nnats: {listen: %s, tls: {cert: %q, key: %q, ca: %q}, users: [{name: node, password: node-secret, role: operator}]}"+rest,
		addr, serverCert, serverKey, clientCert))
	host.Launch()
	nodeName(host)

	whole := fmt.Sprintf("ca: %q, cert: %q, key: %q", serverCert, clientCert, clientKey)
	for _, c := range []struct{ password, tls, refusal string }{
		{"node-secret", whole, ""},
		{"wrong-secret", whole, "authorization violation"},
		{"node-secret", fmt.Sprintf("ca: %q", serverCert), "tls"},
		{"node-secret", fmt.Sprintf("ca: %q", clientCert), "unknown authority"},
	} {
		node := rig.New(t, fmt.Sprintf("nats: {url: 'nats://node:%s@%s', sync: assumed, tls: {%s}}"+rest, c.password, addr, c.tls))
		if node.Launch(); c.refusal == "" {
			nodeName(node)
			node.Stop()
		} else if code := node.Wait(); code != 1 || !strings.Contains(strings.ToLower(node.Log()), c.refusal) {
			t.Errorf("exit code %d, want 1 and %q", code, c.refusal)
		}
		if strings.Contains(node.Log(), c.password) {
			t.Error("the log shows the password")
		}
	}
}
