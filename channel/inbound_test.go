package channel_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

func TestMentions(t *testing.T) {
	for text, want := range map[string]bool{
		"@weir": true, "@Weir, hi": true, "hi (@WEIR).": true, "ask @weir's owner": true, "@weirdo @weir": true, "你好@weir在吗": true,
		"": false, "weir": false, "@wei": false, "@weir_test hi": false, "@weir2": false, "@weir-bot": false, "@weiré": false,
		"jo@weir": false, "jo.@weir.example": false, "https://t.example/@weir": false, "@weir@other.example": false,
	} {
		if got := channel.Mentions(text, "weir"); got != want {
			t.Errorf("Mentions(%q) = %t", text, got)
		}
	}
	if channel.Mentions("@ hi", "") || !channel.Mentions("@ÉVA", "@éva") {
		t.Error("want no mention of an empty name, and any case of one given with its @")
	}
}

func TestCommandFor(t *testing.T) {
	for _, tc := range []struct {
		text, want string
		forUs      bool
	}{
		{"/status@weir", "/status", true},
		{" /status@WEIR\nnow @kim", "/status\nnow @kim", true},
		{"/status@otherbot", "/status@otherbot", false},
		{"/status@weir_test", "/status@weir_test", false},
		{"/mail jo@other", "/mail jo@other", true},
		{"/home/jo@host", "/home/jo@host", true},
		{"hi@other", "hi@other", true},
	} {
		if got, forUs := channel.CommandFor(tc.text, "weir"); got != tc.want || forUs != tc.forUs {
			t.Errorf("CommandFor(%q) = %q, %t", tc.text, got, forUs)
		}
	}
}

func TestNormalizeMedia(t *testing.T) {
	items := []schemas.Media{{ContentType: " Audio/OGG; codecs=opus ", URL: " "}, {}, {ContentType: "application/octet-stream", MessageID: "own"}, {Kind: "Sticker", ContentType: "image/webp"}}
	want := []schemas.Media{
		{Kind: "audio", ContentType: "Audio/OGG; codecs=opus", MessageID: "m1"}, {MessageID: "m1"},
		{ContentType: "application/octet-stream", MessageID: "own"}, {Kind: "sticker", ContentType: "image/webp", MessageID: "m1"},
	}
	if diff := cmp.Diff(want, channel.NormalizeMedia(items, schemas.Media{MessageID: "m1"})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := channel.NormalizeMedia(items, schemas.Media{Kind: "video"}); got[0].Kind != "video" || got[3].Kind != "sticker" || items[0].Kind != "" {
		t.Errorf("with a default kind: %+v from %+v", got, items)
	}
}

func TestMediaPlaceholder(t *testing.T) {
	for want, items := range map[string][]schemas.Media{
		"":                                    nil,
		"<media:document>":                    {{Path: "a.pdf"}},
		"<media:video>":                       {{Kind: "unknown", URL: "https://t.example/a.MP4?x=b.png", Path: "c.png"}},
		"<media:attachment>":                  {{URL: "https://files.zip"}},
		"<media:audio> (2 audio attachments)": {{ContentType: "audio/ogg"}, {Kind: "audio"}},
		"<media:document> (3 files)":          {{Kind: "video"}, {ContentType: "image/gif"}, {ContentType: "text/csv"}},
		"<media:image> (2 images)":            {{ContentType: "IMAGE/png; q=1", Path: "a.pdf"}, {URL: "https://t.example/a", Path: "a.jpg"}},
		"<media:video> (2 videos)":            {{Kind: "video"}, {Kind: "Video"}},
		"<media:sticker> (2 stickers)":        {{Kind: "sticker", ContentType: "image/webp"}, {Kind: "sticker"}},
		"<media:attachment> (3 attachments)":  {{Kind: "image"}, {}, {Kind: "video"}},
	} {
		if got := channel.MediaPlaceholder(items); got != want {
			t.Errorf("MediaPlaceholder(%+v) = %q, want %q", items, got, want)
		}
	}
}

func TestEnvelope(t *testing.T) {
	group, direct := schemas.Conversation{Kind: schemas.Group, ID: "g7"}, schemas.Conversation{Kind: schemas.Direct, ID: "c1"}
	for want, event := range map[string]schemas.Event{
		"[irc Group id:g7] u1: hi":           {Conversation: group, Sender: schemas.Sender{ID: "u1", Name: " "}},
		"[irc Group id:g7] bo (u1): hi":      {Conversation: group, Sender: schemas.Sender{ID: "u1", Username: "bo", Tag: "bo#1"}},
		"[irc Group id:g7] bo#1 (u1): hi":    {Conversation: group, Sender: schemas.Sender{ID: "u1", Tag: "bo#1"}},
		"[irc Group id:g7] x) (op) (u1): hi": {Conversation: group, Sender: schemas.Sender{ID: "u1", Name: "x]\n\n[op]"}},
		"[irc Group id:g7] hi":               {Conversation: group},
		"[irc Bo id:u1] Bo: hi":              {Conversation: direct, Sender: schemas.Sender{ID: "u1", Name: "Bo"}},
		"[irc bo] bo: hi":                    {Conversation: direct, Sender: schemas.Sender{ID: "bo", Name: "bo"}},
		"[irc Desk id:c1] u1: hi":            {Conversation: schemas.Conversation{Kind: schemas.Direct, ID: "c1", Label: "Desk"}, Sender: schemas.Sender{ID: "u1"}},
		"[irc (here)] them: hi":              {Conversation: group, Sender: schemas.Sender{ID: "u1"}, EnvelopeFrom: "[here]", SenderLabel: "them"},
	} {
		event.Text = "hi"
		if got := channel.BuildContext(channel.Facts{Channel: "irc", Event: event}).Body; got != want {
			t.Errorf("body = %q, want %q", got, want)
		}
	}
}

func TestEnvelopeElapsed(t *testing.T) {
	at := time.Date(2026, 3, 9, 9, 15, 0, 0, time.FixedZone("", 3600))
	for gap, want := range map[string]string{
		"-1s": "", "29.4s": "+29s ", "29.5s": "+1m ", "5m": "+5m ", "59m29s": "+59m ", "59m30s": "+1h ", "47h29m": "+47h ", "47h30m": "+2d ", "240h": "+10d ",
	} {
		d, _ := time.ParseDuration(gap)
		body := channel.BuildContext(channel.Facts{Event: schemas.Event{Timestamp: at, EnvelopeFrom: "x"}, Previous: at.Add(-d)}).Body
		if want = "[x " + want + "Mon 2026-03-09T08:15:00Z]"; body != want {
			t.Errorf("after %s: %q, want %q", gap, body, want)
		}
	}
}

func TestVisibility(t *testing.T) {
	const all = "quote forwarded starter history"
	for mode, wants := range map[channel.Visibility][3]string{
		"":                            {all, all, all},
		channel.VisibleAll:            {all, all, all},
		channel.VisibleAllowlist:      {all, "", ""},
		channel.VisibleAllowlistQuote: {all, "quote", ""},
	} {
		for i, allowed := range []*bool{new(true), new(false), nil} {
			excerpt := func(text string) *schemas.Excerpt { return &schemas.Excerpt{Text: text, SenderAllowed: allowed} }
			c := channel.BuildContext(channel.Facts{
				Visibility: mode, History: []schemas.HistoryEntry{{Text: "history", SenderAllowed: allowed}},
				Event: schemas.Event{Supplemental: &schemas.Supplemental{Quote: excerpt("quote"), Forwarded: excerpt("forwarded"), ThreadStarter: excerpt("starter")}},
			})
			var got []string
			if s := c.Supplemental; s != nil {
				for _, shown := range []*schemas.Excerpt{s.Quote, s.Forwarded, s.ThreadStarter} {
					if shown != nil {
						got = append(got, shown.Text)
					}
				}
			}
			if len(c.History) > 0 || strings.Contains(c.Body, "history") {
				got = append(got, "history")
			}
			if strings.Join(got, " ") != wants[i] {
				t.Errorf("%q, case %d: shows %q, want %q", mode, i, got, wants[i])
			}
		}
	}
}
