package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	maxNameLength = 128
	maxPartitions = 256
	maxHistory    = 200
	maxKeep       = 10_000
	minDisk       = 16 << 20
	minToken      = 16
)

// ValidName reports whether s may name a channel, an account, an agent or a namespace.
func ValidName(s string) bool {
	return s != "" && len(s) <= maxNameLength && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

const nameRule = "a name holds only a-z, 0-9, _ and -"

// checker keeps the first fault that it is told of.
type checker struct {
	*node
	err *error
}

// require notes a fault at a dotted path below the checker's node, unless ok.
func (c checker) require(ok bool, path, format string, args ...any) {
	if !ok && *c.err == nil {
		*c.err = c.at(strings.FieldsFunc(path, func(r rune) bool { return r == '.' })...).errorf(format, args...)
	}
}

func (c checker) in(keys ...string) checker {
	for _, key := range keys {
		c.node = cmp.Or(c.get(key), &node{place: c.at(key)})
	}
	return c
}

func (c checker) item(i int) checker {
	if c.kind == sequence {
		c.node = c.items[i]
	}
	return c
}

// check finds what decoding can't, and fills in what follows from other keys.
func (cfg *Config) check(root *node) (err error) {
	c := checker{root, &err}
	c.require(cfg.DataDir != "", "data_dir", "want a folder")
	c.require(ValidName(cfg.Namespace), "namespace", nameRule)
	c.require(cfg.Partitions >= 1 && cfg.Partitions <= maxPartitions, "partitions", "want 1 to %d", maxPartitions)
	c.require(cfg.Limits.Disk >= minDisk, "limits.disk", "want at least 16MiB")
	c.require(cfg.Limits.Events >= 1<<20, "limits.events", "want at least 1MiB")
	c.require(cfg.Limits.Cache >= 1<<20, "limits.cache", "want at least 1MiB")
	c.require(cfg.Limits.File >= 1<<10, "limits.file", "want at least 1KiB")
	c.require(cfg.Limits.Media >= cfg.Limits.File, "limits.media", "want at least limits.file")
	c.require(cfg.Retention.Media > 0, "retention.media", "want more than 0")
	c.require(cfg.Session.Keep >= 0 && cfg.Session.Keep <= maxKeep, "session.keep", "want 0 to %d", maxKeep)
	c.require(cfg.Retention.Dedupe > 0, "retention.dedupe", "want more than 0")
	c.require(cfg.Retention.Settled > 0, "retention.settled", "want more than 0")
	c.require(cfg.Retention.Traces > 0, "retention.traces", "want more than 0")
	c.require(cfg.Retention.Sessions > 0, "retention.sessions", "want more than 0")
	c.require(cfg.Tracing.Sample >= 0 && cfg.Tracing.Sample <= 1, "tracing.sample", "want 0 to 1")
	c.require(cfg.Tracing.Endpoint == "" || isWebURL(cfg.Tracing.Endpoint), "tracing.endpoint", "want the http or https URL of an OTLP collector")
	cfg.checkNATS(c.in("nats"))
	cfg.checkHTTP(c.in("http"))
	cfg.Ingress.check(c.in("ingress"))
	cfg.checkAgents(c)
	cfg.checkBindings(c.in("bindings"))

	c.require(cfg.Partitions == 1 || cfg.Session.Scope == ScopePerAccountChannelPeer, "session.scope",
		"%s shares sessions between accounts, which needs partitions: 1", cfg.Session.Scope)
	c.require(len(cfg.Channels) > 0, "channels", "want at least one account; `chatweir init` writes a config to start from")
	for _, channel := range slices.Sorted(maps.Keys(cfg.Channels)) {
		c.in("channels", channel).require(ValidName(channel), "", nameRule)
		c.in("channels", channel).require(len(cfg.Channels[channel]) > 0, "", "want at least one account")
		for _, name := range slices.Sorted(maps.Keys(cfg.Channels[channel])) {
			at := c.in("channels", channel, name)
			at.node = at.over(c.in("channels", channel).get(AnyAccount))
			at.require(name == AnyAccount || ValidName(name), "", nameRule)
			cfg.Channels[channel][name].check(at)
		}
	}
	return err
}

func isWebURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != ""
}

// listensLocally checks a listen address, and reports whether only this machine can reach it.
func listensLocally(c checker, address, example string) bool {
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	c.require(err == nil && portErr == nil, "listen", "want HOST:PORT, such as %s", example)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}

func (t TLS) check(c checker) {
	c.require((t.Cert == "") == (t.Key == ""), "tls", "want both cert and key, or neither")
}

// validServer reports whether the NATS client can use an address, which needs no scheme.
func validServer(address string) bool {
	if !strings.Contains(address, "://") {
		address = "nats://" + address
	}
	parsed, err := url.Parse(address)
	return address == "nats://" || (err == nil && parsed.Hostname() != "" && slices.Contains([]string{"nats", "tls", "ws", "wss"}, parsed.Scheme))
}

func (cfg *Config) checkNATS(c checker) {
	n := cfg.NATS
	n.TLS.check(c)
	c.require(n.Replicas >= 1 && n.Replicas <= 5, "replicas", "want 1 to 5")
	if n.URL != "" {
		for server := range strings.SplitSeq(n.URL, ",") {
			c.require(validServer(strings.TrimSpace(server)), "url", "want nats://HOST:PORT, or several with commas between them")
		}
		c.require(len(n.Users) == 0, "users", "users belong to the embedded server; an outside one has its own")
		return
	}
	c.require(n.Replicas == 1, "replicas", "the embedded server keeps one copy; set nats.url to use a cluster")
	c.require(n.Creds == "", "creds", "creds are for an outside server; set nats.url")
	c.require(listensLocally(c, n.Listen, "127.0.0.1:4222") || len(n.Users) > 0, "listen", "listening beyond loopback needs nats.users")
	names := map[string]bool{}
	for i, user := range n.Users {
		at := c.in("users").item(i)
		at.require(ValidName(user.Name) && user.Name != ServiceUser, "name", nameRule+", and %s is taken", ServiceUser)
		at.require(!names[user.Name], "name", "two users have this name")
		names[user.Name] = true
		at.require(user.Password != "", "password", "want a password")
		at.require(user.Role != "", "role", "want a role")
		at.require((user.Role == RoleConnector || user.Role == RoleSender) == (len(user.Accounts) > 0), "accounts", "the roles connector and sender need accounts, and no other has them")
		at.require((user.Role == RoleAgent) == (len(user.Agents) > 0), "agents", "the role agent needs agents, and no other has them")
		checkAddresses(at, user.Accounts)
		for _, agent := range user.Agents {
			at.require(cfg.Agents[agent] != nil, "agents", "there is no agent %q", agent)
		}
	}
}

func checkAddresses(c checker, addresses []string) {
	for _, address := range addresses {
		channel, account, _ := strings.Cut(address, ".")
		c.require(ValidName(channel) && (account == AnyAccount || ValidName(account)), "accounts", "want channel.account or channel.*, not %q", address)
	}
}

// ServiceUser is the login that chatweir itself uses on the embedded server.
const ServiceUser = "chatweir"

func (cfg *Config) checkHTTP(c checker) {
	h := cfg.HTTP
	h.TLS.check(c)
	c.require(listensLocally(c, h.Listen, "127.0.0.1:8422") || !h.Tokens.IsZero(), "listen", "listening beyond loopback needs http.tokens")
	c.require(h.URL == "" || isWebURL(h.URL), "url", "want an http or https URL")
	h.Tokens.check(c.in("tokens"))
}

func (t Tokens) check(c checker) {
	used := map[string]bool{}
	checkToken := func(at checker, token string) {
		at.require(len(token) >= minToken, "", "want at least %d characters", minToken)
		at.require(!used[token], "", "the tokens must differ")
		used[token] = true
	}
	if t.Operator != "" {
		checkToken(c.in("operator"), t.Operator)
	}
	if t.ReadOnly != "" {
		checkToken(c.in("read_only"), t.ReadOnly)
	}
	for _, name := range slices.Sorted(maps.Keys(t.People)) {
		c.in("people", name).require(strings.TrimSpace(name) != "" && len(name) <= maxNameLength, "", "want a name of 1 to %d bytes", maxNameLength)
		checkToken(c.in("people", name), t.People[name])
	}
	for _, name := range slices.Sorted(maps.Keys(t.Senders)) {
		sender, at := t.Senders[name], c.in("senders", name)
		checkToken(at.in("token"), sender.Token)
		at.require(len(sender.Accounts) > 0, "accounts", "want the accounts that it may send on")
		checkAddresses(at, sender.Accounts)
	}
}

func (i Ingress) check(c checker) {
	i.TLS.check(c)
	listensLocally(c, i.Listen, "127.0.0.1:8424") // being public, it may listen anywhere
	c.require(i.URL == "" || isWebURL(i.URL), "url", "want an http or https URL")
}

func (cfg *Config) checkAgents(c checker) {
	names := slices.Sorted(maps.Keys(cfg.Agents))
	c.require(len(names) > 0, "agents", "want at least one agent; `chatweir init` writes a config to start from")
	for _, name := range names {
		agent, at := cfg.Agents[name], c.in("agents", name)
		agent.Type = strings.ToLower(strings.TrimSpace(agent.Type))
		at.require(ValidName(name), "", nameRule)
		at.require(agent.Timeout > 0, "timeout", "want more than 0")
		at.require(agent.Attempts >= 0, "attempts", "want 0 for no cap, or more")
		at.require(agent.Concurrency >= 1, "concurrency", "want at least 1")
		at.require(agent.Transcript == nil || (*agent.Transcript >= 0 && *agent.Transcript <= maxHistory), "transcript", "want 0 to %d", maxHistory)
		if agent.Transcript != nil && c.in("session").get("keep") == nil { // an exchange is two messages
			cfg.Session.Keep = max(cfg.Session.Keep, 2**agent.Transcript)
		}
		if agent.Fallback != "" {
			fallback := cfg.Agents[agent.Fallback]
			at.require(fallback != nil && agent.Fallback != name, "fallback", "want the name of another agent")
			at.require(fallback == nil || fallback.Fallback == "", "fallback", "the agent %s has a fallback itself; only one step is taken", agent.Fallback)
		}
	}
	if cfg.DefaultAgent == "" && len(names) == 1 {
		cfg.DefaultAgent = names[0]
	}
	c.require(cfg.Agents[cfg.DefaultAgent] != nil, "default_agent", "want one of %s", strings.Join(names, ", "))
}

func (cfg *Config) checkBindings(c checker) {
	for i := range cfg.Bindings {
		b, at := &cfg.Bindings[i], c.item(i)
		b.Match.Channel, b.Match.Account = strings.ToLower(strings.TrimSpace(b.Match.Channel)), strings.ToLower(strings.TrimSpace(b.Match.Account))
		at.require(cfg.Agents[b.Agent] != nil, "agent", "there is no agent %q", b.Agent)
		for j, observer := range b.Observers {
			at.require(cfg.Agents[observer] != nil, "observers", "there is no agent %q", observer)
			at.require(observer != b.Agent && slices.Index(b.Observers, observer) == j, "observers", "%q is named twice", observer)
		}
		at.require(b.Match.Channel == "" || b.Match.Channel == "*" || cfg.Channels[b.Match.Channel] != nil, "match.channel", "there is no channel %q", b.Match.Channel)
		at.require(b.Match.Peer == nil || (b.Match.Peer.Kind != "" && b.Match.Peer.ID != ""), "match.peer", "want a kind and an id")
	}
}

func (a *Account) check(c checker) {
	a.Connector, a.Format = strings.ToLower(strings.TrimSpace(a.Connector)), strings.ToLower(strings.TrimSpace(a.Format))
	c.require(a.Groups.Policy != Pairing, "groups.policy", "want one of allowlist, open, disabled")
	c.require(a.Groups.History >= 0 && a.Groups.History <= maxHistory, "groups.history", "want 0 to %d", maxHistory)
	c.require(a.SenderRate >= 0, "sender_rate", "want 0 or more")
	c.require((a.DelayReply.After > 0) == (a.DelayReply.Text != ""), "delay_reply", "want both after and text, or neither")
	c.require(a.SenderBudget.Tokens >= 0, "sender_budget.tokens", "want 0 for no budget, or more")
	c.require(a.SenderBudget.Per > 0, "sender_budget.per", "want more than 0")
	d := &a.Delivery
	c.require(d.MaxLength >= 0, "delivery.max_length", "want 0 or more")
	c.require(d.Timeout > 0, "delivery.timeout", "want more than 0")
	c.require(d.ExpireAfter > 0, "delivery.expire_after", "want more than 0")
	c.require(d.Concurrency >= 1, "delivery.concurrency", "want at least 1")
	c.require(d.Rate >= 0, "delivery.rate", "want 0 or more")
	c.require(d.LaneRate >= 0, "delivery.lane_rate", "want 0 or more")
}

// Frozen names the first key that differs in next and can't change without a restart.
func (cfg *Config) Frozen(next *Config) error {
	for _, key := range []struct {
		name string
		same bool
	}{
		{"data_dir", cfg.DataDir == next.DataDir},
		{"namespace", cfg.Namespace == next.Namespace},
		{"partitions", cfg.Partitions == next.Partitions},
		{"nats.listen", cfg.NATS.Listen == next.NATS.Listen},
		{"nats.url", cfg.NATS.URL == next.NATS.URL},
		{"nats.creds", cfg.NATS.Creds == next.NATS.Creds},
		{"nats.tls", cfg.NATS.TLS == next.NATS.TLS},
		{"nats.replicas", cfg.NATS.Replicas == next.NATS.Replicas},
		{"http.listen", cfg.HTTP.Listen == next.HTTP.Listen},
		{"http.tls", cfg.HTTP.TLS == next.HTTP.TLS},
		{"ingress", cfg.Ingress == next.Ingress},
		{"tracing", cfg.Tracing == next.Tracing},
		{"limits", cfg.Limits == next.Limits},
	} {
		if !key.same {
			return &Error{File: next.Path, Key: key.name, Err: fmt.Errorf("changing this takes a restart")}
		}
	}
	return nil
}
