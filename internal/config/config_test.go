package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
)

const agent = "agents: {a: {type: echo}}\n"

func mustParse(t *testing.T, yaml string) *Config {
	t.Helper()
	cfg, err := Parse("c.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestDefaultsAreCautious(t *testing.T) {
	cfg := mustParse(t, "agents:\n  a:\nchannels:\n  demo:\n    main:\n")
	account := cfg.Account("demo", "main")
	if cfg.DefaultAgent != "a" || cfg.Agents["a"].Type != OverNATS || cfg.NATS.Listen != "127.0.0.1:4222" {
		t.Errorf("config = %+v", cfg)
	}
	if account.DM.Policy != Pairing || account.Groups.Policy != Allowlist || !account.Groups.RequireMention || account.Delivery.OnUnknown != Park {
		t.Errorf("account = %+v", account)
	}
	if cfg.Account("demo", "other") != nil {
		t.Error("an account that isn't named exists")
	}
}

func TestNamedAccountsInherit(t *testing.T) {
	cfg := mustParse(t, agent+`channels:
  demo:
    "*": {dm: {policy: open, allow_from: [x]}, delivery: {rate: 3, max_length: 10}}
    main: {dm: {policy: allowlist}, delivery: {max_length: 20}}
`)
	main := cfg.Account("demo", "main")
	if main.DM.Policy != Allowlist || !main.DM.AllowFrom.Has("x") || main.Delivery.Rate != 3 || main.Delivery.MaxLength != 20 {
		t.Errorf("main = %+v", main)
	}
	if other := cfg.Account("demo", "other"); other.DM.Policy != Open {
		t.Errorf("other = %+v", other)
	}
	if d := main.Delivery.WithProfile(channel.Profile{MaxLength: 99, Rate: 9, Concurrency: 2}); d.MaxLength != 20 || d.Rate != 3 || d.Concurrency != 2 {
		t.Errorf("a profile must replace only defaults: %+v", d)
	}
}

func TestConfigAsPeopleWriteIt(t *testing.T) {
	cfg := mustParse(t, "\ufeff"+strings.ReplaceAll(agent+`
limits: {disk: 2 gib}
channels:
  demo:
    main: &shared
      allow_bots: Yes
      debounce: 1S
      dm: {policy: OPEN, allow_from: [0012, 12345678901234567891, 1700000000.000100, " u1 ", 0x1F]}
      groups: {allow: -100123, overrides: {-100123: {require_mention: false}}}
    other: {<<: *shared, allow_bots: false}
`, "\n", "\r\n"))
	a := cfg.Account("demo", "other")
	if want := (List{"0012", "12345678901234567891", "1700000000.000100", "u1", "0x1F"}); !slices.Equal(a.DM.AllowFrom, want) {
		t.Errorf("ids = %q, want %q", a.DM.AllowFrom, want)
	}
	if cfg.Limits.Disk != 2<<30 || a.AllowBots || !cfg.Account("demo", "main").AllowBots || a.Debounce != time.Second || a.DM.Policy != Open ||
		!a.Groups.Allow.Has("-100123") || *a.Groups.Overrides["-100123"].RequireMention {
		t.Errorf("account = %+v", a)
	}
}

func TestSecretsComeFromTheEnvironmentAndFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("CW_TEST", "a: #b")
	for name, text := range map[string]string{"token": "s3cret\r\n", "c.yaml": agent + "channels:\n  demo:\n    main:\n      error_reply: ${CW_TEST} $${KEPT}\n      token: ${file:token}\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := Load(filepath.Join(dir, "c.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var options struct {
		Token string `yaml:"token"`
	}
	account := cfg.Account("demo", "main")
	if err := account.Options.Decode(&options); err != nil || options.Token != "s3cret" || account.ErrorReply != "a: #b ${KEPT}" {
		t.Errorf("token = %q, error_reply = %q, %v", options.Token, account.ErrorReply, err)
	}
	if err := account.Options.Decode(&struct{}{}); err == nil || !strings.Contains(err.Error(), "c.yaml:6: channels.demo.main.token: unknown key") {
		t.Errorf("a key that no adapter takes: %v", err)
	}
}

func TestErrorsNameFileLineAndKey(t *testing.T) {
	t.Setenv("CW_SECRET", "hunter2")
	const base = agent + "channels:\n  demo:\n    main:\n"
	for yaml, want := range map[string]string{
		base + "      dm: {polcy: open}":                         "c.yaml:5: channels.demo.main.dm.polcy: unknown key; here you can set allow_from, policy",
		base + "      dm:\n        policy: ajar":                 `c.yaml:6: channels.demo.main.dm.policy: want one of pairing, allowlist, open, disabled, not "ajar"`,
		base + "      debounce: 5":                               `c.yaml:5: channels.demo.main.debounce: want a duration such as 500ms, 30s, 5m or 24h, not "5"`,
		base + "      debounce: ${CW_SECRET}":                    "c.yaml:5: channels.demo.main.debounce: want a duration such as 500ms, 30s, 5m or 24h",
		base + "      error_reply: ${CW_UNSET}":                  "c.yaml:5: channels.demo.main.error_reply: the environment variable CW_UNSET is not set",
		base + "      groups: {history: 201}":                    "c.yaml:5: channels.demo.main.groups.history: want 0 to 200",
		base + "    Big:":                                        "c.yaml:5: channels.demo.Big: a name holds only a-z, 0-9, _ and -",
		base + "bindings:\n  - {agent: a}\n  - {agent: b}":       `c.yaml:7: bindings[1].agent: there is no agent "b"`,
		base + "nats: {listen: '0.0.0.0:4222'}":                  "c.yaml:5: nats.listen: listening beyond loopback needs nats.users",
		base + "nats: {url: 'a:4222, http://u:hunter2@b'}":       "c.yaml:5: nats.url: want nats://HOST:PORT, or several with commas between them",
		base + "http: {listen: ':8422'}":                         "c.yaml:5: http.listen: listening beyond loopback needs http.tokens",
		base + "partitions: 2\nsession: {scope: main}":           "c.yaml:6: session.scope: main shares sessions between accounts, which needs partitions: 1",
		"agents: {a: {}, b: {}}\nchannels: {demo: {main: {}}}\n": "c.yaml:1: default_agent: want one of a, b",
		base + "partitions: 1\npartitions: 2":                    `c.yaml:6: mapping key "partitions" already defined at [5:1]`,
	} {
		if _, err := Parse("c.yaml", []byte(yaml)); err == nil || err.Error() != want {
			t.Errorf("%s\n got: %v\nwant: %s", yaml, err, want)
		}
	}
}

func TestSlipsGetAdvice(t *testing.T) {
	const channel = agent + "channels:\n  demo:\n"
	const account = channel + "    main:\n      "
	for yaml, want := range map[string]string{
		account + "debouce: 1s":                    "debouce: unknown key; here you can set allow_bots, commands, connector, context_visibility, debounce,",
		account + "tokn: a":                        "sender_rate, token, trust_routes",
		account + "max_length: 5":                  "unknown key; it belongs under delivery",
		account + "policy: open":                   "unknown key; it belongs under dm or groups",
		account + "dm: open":                       "dm: want keys with values; here you can set allow_from, policy",
		channel + "    connector: telegram":        "here connector names an account",
		channel + "    dm: {policy: open}":         "here dm names an account",
		channel + "    main:\n\tdm: {}":            "indent with spaces",
		channel + "    *:\n      dm: {}":           "put quotes around what starts with",
		account + "groups: {allow: [#ops]}":        "put quotes around what starts with",
		account + "dm: {allow_from: [@ada:x.org]}": "put quotes around what starts with",
		account + "dm: {allow_from: [*]}":          "put quotes around what starts with",
		account + "error_reply: !oops try later":   "error_reply: put quotes around a value that starts with !",
		account + "dm: {policy: ${POLICY}}":        "put quotes around a value with ${…}",
		account + "token: ${CW_UNSET:-hunter2}":    "there are no defaults",
		account + "\nhttp: {listen: 8422}":         "such as 127.0.0.1:8422",
	} {
		cfg, err := Parse("c.yaml", []byte(yaml))
		if err == nil {
			var options struct {
				Token string `yaml:"token"`
			}
			for _, account := range cfg.Channels["demo"] {
				err = account.Options.Decode(&options)
			}
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\n got: %v\nwant: %s", yaml, err, want)
		}
	}
}

func TestFrozenKeys(t *testing.T) {
	old := mustParse(t, Demo)
	if err := old.Frozen(mustParse(t, Demo+"drain_timeout: 1s")); err != nil {
		t.Error(err)
	}
	if err := old.Frozen(mustParse(t, Demo+"partitions: 2")); err == nil || !strings.Contains(err.Error(), "partitions: changing this takes a restart") {
		t.Errorf("Frozen() = %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(Demo)
	f.Add("a: &a [*a]\nb: {<<: *a}\n? x\n: !!str |\n  y\n")
	f.Fuzz(func(t *testing.T, yaml string) {
		if strings.Contains(yaml, "${file:") {
			t.Skip("it would read a file of the fuzzer's choosing")
		}
		if cfg, err := Parse("c.yaml", []byte(yaml)); err == nil && cfg.Agents[cfg.DefaultAgent] == nil {
			t.Fatal("a config without a default agent passed")
		} else if err != nil && !strings.HasPrefix(err.Error(), "c.yaml") {
			t.Fatalf("an error without a place: %v", err)
		}
	})
}
