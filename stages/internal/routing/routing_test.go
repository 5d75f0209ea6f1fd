package routing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/schemas"
)

func table(t *testing.T, yaml string) *Table {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte("agents: {desk: {}, a: {}, b: {}}\ndefault_agent: desk\nchannels: {irc: {eu: {}}, web: {eu: {}}}\n"+yaml))
	if err != nil {
		t.Fatal(err)
	}
	return New(cfg)
}

func from(sender string, c schemas.Conversation) Origin {
	return Origin{Channel: "irc", Account: "eu", Conversation: &c, Sender: &schemas.Sender{ID: sender, Roles: []string{"mod", "dev"}}}
}

var (
	direct = schemas.Conversation{Kind: schemas.Direct, ID: "c1"}
	group  = schemas.Conversation{Kind: schemas.Group, ID: "G7", ParentID: "P1", SpaceID: "S1"}
	thread = schemas.Conversation{Kind: schemas.Channel, ID: "C2", ThreadID: "T9"}
)

func TestBetterTierThenListOrderWins(t *testing.T) {
	tiers := []string{
		"peer: {kind: channel, id: G7}", "peer: {kind: group, id: P1}", `peer: {kind: group, id: "*"}`,
		"space: S1, roles: [x, dev]", "space: S1, roles: []", "channel: IRC, account: EU", `account: "*"`,
	}
	for i, first := range tiers {
		for j, second := range tiers {
			want := "a"
			if j < i {
				want = "b"
			}
			bindings := fmt.Sprintf("bindings: [{agent: a, match: {%s}}, {agent: b, match: {%s}}]", first, second)
			if got, _ := table(t, bindings).Agents(from("Bo", group)); got != want {
				t.Errorf("%s: agent %s, want %s", bindings, got, want)
			}
		}
	}
}

func TestAllThatABindingStatesMustMatch(t *testing.T) {
	for _, tc := range []struct {
		match        string
		conversation schemas.Conversation
		want         bool
	}{
		{"", direct, true},
		{"channel: web", direct, false},
		{"account: us", direct, false},
		{"peer: {kind: direct, id: Bo}", direct, true},
		{"peer: {kind: direct, id: bo}", direct, false},
		{"peer: {kind: direct, id: c1}", direct, false},
		{`peer: {kind: direct, id: "*"}`, group, false},
		{"peer: {kind: group, id: G7}, space: S2", group, false},
		{"peer: {kind: group, id: G7}, account: us", group, false},
		{"space: S1, roles: [admin]", group, false},
		{"roles: [mod]", group, true},
		{"peer: {kind: group, id: R}", schemas.Conversation{Kind: schemas.Direct, ID: "c1", RoutePeer: &schemas.Peer{Kind: schemas.Group, ID: "R"}}, true},
	} {
		agent, observers := table(t, "bindings: [{agent: a, observers: [b], match: {"+tc.match+"}}]").Agents(from("Bo", tc.conversation))
		if (agent == "a") != tc.want || slices.Contains(observers, "b") != tc.want {
			t.Errorf("{%s} gave %s and %v, want a match: %t", tc.match, agent, observers, tc.want)
		}
	}
}

func TestSessionKey(t *testing.T) {
	const robin = `scope: per-peer, identity_links: {robin: ["irc:bo", "web:kim", "@Jo:hs.example"]}`
	for _, tc := range []struct {
		session string
		origin  Origin
		want    string
	}{
		{"scope: main", from("Bo", direct), "agent:desk:main"},
		{"scope: per-peer", from("Bo", direct), "agent:desk:direct:Bo"},
		{"scope: per-channel-peer", from("Bo", direct), "agent:desk:irc:direct:Bo"},
		{"", from("Bo", direct), "agent:desk:irc:eu:direct:Bo"},
		{"", from("", direct), "agent:desk:irc:eu:direct:c1"},
		{"", from("a:thread:5%", direct), "agent:desk:irc:eu:direct:a%3Athread%3A5%25"},
		{"", from("Bo", group), "agent:desk:irc:eu:group:G7"},
		{"scope: main", from("Bo", thread), "agent:desk:irc:channel:C2:thread:T9"},
		{"scope: per-peer", from("Bo", thread), "agent:desk:irc:channel:C2:thread:T9"},
		{"scope: per-channel-peer", from("Bo", thread), "agent:desk:irc:channel:C2:thread:T9"},
		{robin, from("Bo", direct), "agent:desk:direct:robin"},
		{robin, from("@jo:hs.example", direct), "agent:desk:direct:robin"},
		{robin, from("kim", direct), "agent:desk:direct:kim"},
		{robin, from("web:kim", direct), "agent:desk:direct:web%3Akim"},
		{robin, from("robin", direct), "agent:desk:direct:%72obin"},
		{robin, from("Bo", schemas.Conversation{Kind: schemas.Group, ID: "bo"}), "agent:desk:irc:group:bo"},
	} {
		key, parent := table(t, "session: {"+tc.session+"}").SessionKey(tc.origin, "desk")
		wantParent, _, inThread := strings.Cut(tc.want, ":thread:")
		if !inThread {
			wantParent = ""
		}
		if key != tc.want || parent != wantParent {
			t.Errorf("{%s}: key %q in %q, want %q in %q", tc.session, key, parent, tc.want, wantParent)
		}
	}
}

func TestReply(t *testing.T) {
	type plan = schemas.ReplyPlan
	native := schemas.Conversation{Kind: schemas.Direct, ID: "c1", NativeChannelID: "D1"}
	for _, tc := range []struct {
		conversation   schemas.Conversation
		override, want plan
	}{
		{direct, plan{}, plan{To: "c1"}},
		{direct, plan{Mode: "reply"}, plan{To: "c1", ReplyToID: "m1", Mode: "reply"}},
		{direct, plan{Mode: "none"}, plan{To: "c1", Mode: "none"}},
		{native, plan{}, plan{To: "c1", NativeChannelID: "D1"}},
		{native, plan{To: "t", OriginatingTo: "o"}, plan{To: "t", OriginatingTo: "o"}},
		{direct, plan{To: "t", ReplyTarget: "r"}, plan{To: "r", ReplyTarget: "r"}},
		{direct, plan{To: "t", ReplyTarget: "r", DeliveryTarget: "d"}, plan{To: "d", ReplyTarget: "r", DeliveryTarget: "d"}},
		{group, plan{}, plan{To: "G7", ReplyToID: "m1"}},
		{group, plan{ThreadID: "T", ReplyToID: "m0", ReplyToIDFull: "f"}, plan{To: "G7", ThreadID: "T", ThreadParentID: "P1", ReplyToID: "m0", ReplyToIDFull: "f"}},
		{thread, plan{Mode: "thread"}, plan{To: "C2", ThreadID: "T9", ReplyToID: "m1", Mode: "thread"}},
		{thread, plan{Mode: "channel", ReplyToID: "m0"}, plan{To: "C2", Mode: "channel"}},
		{thread, plan{Mode: "direct", ReplyTarget: "r"}, plan{To: "Bo", Mode: "direct"}},
	} {
		if got := Reply(from("Bo", tc.conversation), "m1", tc.override); got != tc.want {
			t.Errorf("%+v in %s: %+v, want %+v", tc.override, tc.conversation.ID, got, tc.want)
		}
	}
}
