package roster

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/echo"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
)

type socket struct {
	Token  string `yaml:"token"`
	closed int
}

func (*socket) Send(context.Context, schemas.Part) (channel.Result, error) {
	return channel.Result{}, nil
}

func (s *socket) Close() error { s.closed++; return nil }

func open(t *testing.T, accounts string, before *Roster) (*Roster, error) {
	t.Helper()
	cfg, err := config.Parse("c.yaml", []byte("agents: {a: {type: echo}}\nchannels:\n  chat: "+accounts))
	if err != nil {
		t.Fatal(err)
	}
	return New(cfg, Registry{
		Log: slog.New(slog.DiscardHandler), Agents: map[string]agents.Type{"echo": echo.Type()},
		Connectors: map[string]channel.Connector{"socket": {Open: func(a channel.Account) (channel.Adapter, error) {
			s := new(socket)
			return s, a.Options.Decode(s)
		}}},
	}, before)
}

func TestAReloadKeepsTheAdaptersWhoseOptionsAreTheSame(t *testing.T) {
	old, err := open(t, `{"*": {connector: socket, token: a}, same: {}, rotated: {token: b}}`, nil)
	if err != nil {
		t.Fatal(err)
	}
	wildcard := old.Account("chat", "any").Adapter
	next, err := open(t, `{"*": {connector: socket, token: a, sender_rate: 5}, same: {}, rotated: {token: c}}`, old)
	if err != nil {
		t.Fatal(err)
	}
	old.Close(next)
	for name, want := range map[string]int{"any": 0, "same": 0, "rotated": 1} {
		adapter, now := old.Account("chat", name).Adapter.(*socket), next.Account("chat", name)
		if adapter.closed != want || (now.Adapter == channel.Adapter(adapter)) != (want == 0) || now.SenderRate != 5 {
			t.Errorf("%s: closed %d times, want %d; now %+v", name, adapter.closed, want, now)
		}
	}
	if next.Close(nil); wildcard.(*socket).closed != 1 {
		t.Error("an adapter that was carried over is never closed")
	}
}

func TestRefusals(t *testing.T) {
	for accounts, want := range map[string]string{
		"\n    main:\n      connector: smoke":                         `c.yaml:5: channels.chat.main.connector: "smoke" is not one of socket`,
		`{main: {connector: socket, tokn: a}}`:                        "c.yaml:3: channels.chat.main.tokn: unknown key",
		`{main: {connector: socket, format: smoke}}`:                  `format: no connector here reads "smoke"`,
		`{main: {connector: socket, delivery: {capabilities: edit}}}`: `can't do ["edit"]`,
		`{main: {connector: socket, delivery: {streaming: preview}}}`: "preview needs the capability edit",
	} {
		if _, err := open(t, accounts, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", accounts, err, want)
		}
	}
}

func TestABindingWithoutItsAccountIsWarnedOf(t *testing.T) {
	for match, want := range map[string]bool{
		"{channel: chat, account: mian}": true, "{account: mian}": false, "{channel: chat, account: Main}": false, "{channel: chat}": false,
	} {
		cfg, err := config.Parse("c.yaml", []byte("agents: {a: {type: echo}}\nchannels: {chat: {main: {}}, open: {'*': {}}}\nbindings: [{agent: a, match: "+match+"}]"))
		if err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		(&Roster{Config: cfg, Registry: Registry{Log: slog.New(slog.NewTextHandler(&log, nil))}}).warnOfIdleBindings()
		if got := strings.Contains(log.String(), "matches nothing"); got != want {
			t.Errorf("%s: the log is %q", match, &log)
		}
	}
}
