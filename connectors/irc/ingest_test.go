package irc_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/schemas"
)

func ingest(t testing.TB, lines string) ([]schemas.Event, error) {
	ingester, err := irc.Connector().Format(channeltest.Account(t, "nick: Weir[1]"))
	if err != nil {
		t.Fatal(err)
	}
	return ingester.Ingest(t.Context(), channel.Raw{Data: []byte(lines)})
}

const fromAda = "@msgid=m1 :Ada!me@Host PRIVMSG "

var mention = schemas.Mentions{Mentioned: true, Any: true}

var ingestCases = map[string]func(*schemas.Event){
	fromAda + "#Ops :hi":                        func(*schemas.Event) {},
	"\uFEFF\r\n" + fromAda + "#Ops :hi\r\n\r\n": func(*schemas.Event) {},
	fromAda + "#Ops :\x02\x0304,01h\x0fi":       func(*schemas.Event) {},
	fromAda + "#Ops :caf\xe9":                   func(e *schemas.Event) { e.Text = "café" },
	fromAda + "#Ops :\x01ACTION waves\x01":      func(e *schemas.Event) { e.Text = "* Ada waves" },
	fromAda + "@#Ops :hi": func(e *schemas.Event) {
		e.Conversation = schemas.Conversation{Kind: schemas.Channel, ID: "@#ops", ParentID: "#ops", Label: "@#Ops"}
	},
	fromAda + "#Ops :" + strings.Repeat("я", 200): func(e *schemas.Event) { e.Text, e.TextLimit = strings.Repeat("я", 200), 201 },
	fromAda + "#Ops :\x01DCC SEND \"a b.png\" 2130706433 5000 9\x01": func(e *schemas.Event) {
		e.Text, e.Media = "", []schemas.Media{{Name: "a b.png", Error: schemas.MediaRefused}}
	},
	"@msgid=m1;time=2026-03-09T08:15:00+0000 :Ada!me@Host PRIVMSG #Ops hi": func(e *schemas.Event) { e.Timestamp = time.Date(2026, 3, 9, 8, 15, 0, 0, time.UTC) },
	"@msgid=m1;+draft/reply=m0;+draft/react=👍 :Ada!me@Host TAGMSG #Ops": func(e *schemas.Event) {
		e.Text, e.Kind, e.Reaction = "", schemas.KindReaction, &schemas.Reaction{Emoji: "👍", MessageID: "m0"}
	},
	"@msgid=m1;+reply=m0;+draft/unreact=👍 :Ada!me@Host TAGMSG #Ops": func(e *schemas.Event) {
		e.Text, e.Kind, e.Reaction = "", schemas.KindReaction, &schemas.Reaction{Emoji: "👍", MessageID: "m0", Removed: true}
	},
	"@msgid=m1;+typing=active :Ada!me@Host TAGMSG #Ops": func(e *schemas.Event) { e.Text, e.Kind = "", schemas.KindUnknown },
	"@msgid=m1 :Ada!me@Host REDACT #Ops m0 :typo": func(e *schemas.Event) {
		e.Text, e.Kind, e.Deleted = "", schemas.KindLifecycle, &schemas.Deletion{MessageID: "m0"}
	},
	"@msgid=m1;bot :Ada!me@Host PRIVMSG #Ops hi": func(e *schemas.Event) { e.Sender.IsBot = true },
	"@msgid=m1 :Ada PRIVMSG #Ops hi":             func(e *schemas.Event) { e.Sender.ID = "ada!" },
	"@msgid=m1;account=Lovelace;time=2026-03-09T08:15:00.250Z :Ada!me@Host PRIVMSG #Ops hi": func(e *schemas.Event) {
		e.Sender.ID, e.Sender.Username, e.Timestamp = "lovelace", "Lovelace", time.Date(2026, 3, 9, 8, 15, 0, 250e6, time.UTC)
	},
	"@msgid=m1 :weir{1}!u@h PRIVMSG #Ops hi": func(e *schemas.Event) {
		e.Sender = schemas.Sender{ID: "weir{1}!u@h", Name: "weir{1}", IsSelf: true}
	},
	fromAda + "weir{1} :hi": func(e *schemas.Event) {
		e.Conversation = schemas.Conversation{Kind: schemas.Direct, ID: "ada", Label: "Ada"}
	},
	fromAda + "#Ops :WEIR{1}: /reset": func(e *schemas.Event) {
		e.Text, e.TextForCommands, e.Mentions = "WEIR{1}: /reset", "/reset", mention
	},
	fromAda + "#Ops :/status@weir[1]": func(e *schemas.Event) {
		e.Text, e.TextForCommands, e.Mentions = "/status@weir[1]", "/status", mention
	},
	fromAda + "#Ops :/status@other": func(e *schemas.Event) {
		e.Text, e.Admission = "/status@other", &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	},
}

func TestIngest(t *testing.T) {
	for line, change := range ingestCases {
		want := schemas.Event{
			ID: "m1", Text: "hi", Sender: schemas.Sender{ID: "ada!me@host", Name: "Ada"},
			Conversation: schemas.Conversation{Kind: schemas.Channel, ID: "#ops", Label: "#Ops"},
		}
		change(&want)
		got, err := ingest(t, line)
		if diff := cmp.Diff([]schemas.Event{want}, got); err != nil || diff != "" {
			t.Errorf("Ingest(%q): %v\n%s", line, err, diff)
		}
	}
}

func TestWhatStartsNoRunStillHasAnOutcome(t *testing.T) {
	for line, reason := range map[string]string{
		":a!u@h NOTICE #ops :hi":                         "notice",
		":a!u@h NOTICE weir :\x01VERSION 1\x01":          "notice",
		":a!u@h PRIVMSG weir :\x01VERSION\x01":           "ctcp",
		":a!u@h PRIVMSG weir :\x01PING 1\x01":            "ctcp",
		":a!u@h PRIVMSG weir :\x01DCC CHAT chat 1 2\x01": "ctcp",
		":a!u@h PRIVMSG $* :hi":                          "server_notice",
		":irc.test PRIVMSG weir :hi":                     "server_notice",
		":NickServ!s@services PRIVMSG weir :hi":          "server_notice",
		":*status!znc@znc.in PRIVMSG weir :hi":           "server_notice",
	} {
		got, err := ingest(t, "@msgid=m1 "+line)
		if err != nil || len(got) != 1 || got[0].ID != "m1" || !cmp.Equal(got[0].Admission, &schemas.Verdict{Kind: schemas.Handled, Reason: reason}) {
			t.Errorf("Ingest(%q) = %+v, %v; want it handled as %s", line, got, err, reason)
		}
	}
}

func TestIngestPassesOver(t *testing.T) {
	for _, line := range []string{":a!u@h JOIN #ops", ":a!u@h TOPIC #ops :hi", ":a!u@h INVITE weir #ops", ":a!u@h WALLOPS :hi", "NOTICE * :hi", ":irc.test 001 weir :hi"} {
		if got, err := ingest(t, line); got != nil || err != nil {
			t.Errorf("Ingest(%q) = %v, %v", line, got, err)
		}
	}
	for _, line := range []string{"PRIVMSG #ops :no source", ":a!u@h PRIVMSG #ops", `{"text":"hi"}`, "a\x00b"} {
		if _, err := ingest(t, line); err == nil {
			t.Errorf("Ingest(%q) gave no error", line)
		}
	}
}

func TestMentions(t *testing.T) {
	for text, want := range map[string]bool{
		"weir[1], hi": true, "ask @Weir[1].": true, "(weir{1})": true,
		"weir[1]_test hi": false, "jo@weir[1].example": false, "https://t.example/weir[1]": false, "#weir[1]": false,
	} {
		if events, _ := ingest(t, fromAda+"#ops :"+text); events[0].Mentions.Mentioned != want {
			t.Errorf("%q: mentioned is %v", text, !want)
		}
	}
}

func TestALineThatTheServerCutStaysUTF8(t *testing.T) {
	events, err := ingest(t, (":Ada!me@Host PRIVMSG #ops :" + strings.Repeat("я", 300))[:510])
	if err != nil || strings.Trim(events[0].Text, "я") != "" {
		t.Errorf("got %+v, %v", events, err)
	}
}

func FuzzIngest(f *testing.F) {
	for line := range ingestCases {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		events, err := ingest(t, lines)
		servertest.CheckEvents(t, events, err)
	})
}
