package stages

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

var (
	backBlock     = strings.Repeat("word ", 180) + "end"
	backParagraph = backBlock + "\n\n"
)

// backStreams is an agent that pauses after each delta, and closes with no text.
func backStreams(pause time.Duration, deltas ...string) backScript {
	return func(ctx context.Context, _ *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
		for _, delta := range deltas {
			if err := stream(delta); err != nil {
				return nil, err
			}
			if err := steptest.Sleep(ctx, pause); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
}

// then makes a script close with a text, unless it is empty, or an error.
func (s backScript) then(text string, fault error) backScript {
	return func(ctx context.Context, request *schemas.Context, stream agents.Stream) ([]schemas.Payload, error) {
		if _, err := s(ctx, request, stream); err != nil || text == "" {
			return nil, errors.Join(err, fault)
		}
		return []schemas.Payload{{Text: text}}, nil
	}
}

func backStreaming(mode string) backConfig {
	return backConfig{account: "delivery: {capabilities: [edit, delete], streaming: " + mode + "}"}
}

func TestStreamHoldsBackTheSilentToken(t *testing.T) {
	for _, mode := range []string{"off", "blocks", "preview"} {
		t.Run(mode, func(t *testing.T) {
			b := backStart(t, backStreaming(mode))
			for id, deltas := range map[string][]string{"m1": {"N", "O_RE", "PLY"}, "m2": {"No", "_reply"}} {
				b.helper.script = backStreams(2*time.Second, deltas...)
				b.say(id, "c1", "a")
				b.Advance(10 * time.Second)
				backWant(t, "reason", b.trace(id).Reason, "silent")
			}
			b.wantShown()
			b.helper.script = backStreams(2*time.Second, "NO", ", not yet")
			b.say("m3", "c1", "a")
			b.Advance(10 * time.Second)
			if mode == "preview" {
				b.wantShown("(preview)NO, not yet", "NO, not yet")
			} else {
				b.wantShown("NO, not yet")
			}
		})
	}
}

func TestStreamBlocks(t *testing.T) {
	slow := func(deltas ...string) backScript { return backStreams(2*time.Second, deltas...) }
	four := strings.Repeat(backParagraph, 3) + backBlock
	for _, tc := range []struct {
		name   string
		script backScript
		shown  []string
	}{
		{"idle blocks go out", slow(backParagraph, backParagraph, "fin"), []string{backBlock, backBlock, "fin"}},
		{"quick ones are joined up to the part size", backStreams(300*time.Millisecond, slices.Repeat([]string{backParagraph}, 6)...), []string{four, backParagraph + backBlock}},
		{"a short paragraph waits", slow("one\n\n", "two"), []string{"one\n\ntwo"}},
		{"nothing is left at the end", slow(backParagraph), []string{backBlock}},
		{"a trailing token goes", slow(backParagraph, "fin NO_", "REPLY"), []string{backBlock, "fin"}},
		{"a token alone after a block", slow(backParagraph, "NO_REPLY"), []string{backBlock}},
		{"a glued token goes", slow("NO_REPLY", backParagraph, "fin"), []string{backBlock, "fin"}},
		{"a closing text replaces what is unsent", slow(backParagraph, "draft").then("final", nil), []string{backBlock, "final"}},
		{"a closing text that repeats it all", slow(backParagraph, "fin").then(backParagraph+"fin.", nil), []string{backBlock, "fin."}},
		{"a closing text that repeats the blocks", slow(backParagraph, "draft").then(backBlock+"\nfinal", nil), []string{backBlock, "final"}},
		{"a closing token withdraws what is unsent", slow(backParagraph, "draft").then("NO_REPLY", nil), []string{backBlock}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := backStart(t, backStreaming("blocks"))
			b.helper.script = tc.script
			b.say("m1", "g1", "a", backInGroup("ana"))
			b.Advance(time.Minute)
			b.wantShown(tc.shown...)
			b.wantEnds("m1 done dispatch")
			var ids []string
			for i, reply := range b.replies() {
				ids = append(ids, reply.DeliveryID)
				backWant(t, "anchored", reply.Plan.ReplyToID != "", i == 0)
			}
			backWant(t, "deliveries", b.trace("m1").Deliveries, ids)
			b.wantNoJobs()
		})
	}
}

func TestStreamLosesNoWordWhereverDeltasEnd(t *testing.T) {
	text := strings.Repeat("Größe 🚀 of a line\n", 90) + "\n" + strings.Repeat("unbroken prose ", 300) + "\n\nlast"
	for _, size := range []int{7, 333, 5000} {
		var deltas []string
		for runes := range slices.Chunk([]rune(text), size) {
			deltas = append(deltas, string(runes))
		}
		b := backStart(t, backConfig{agent: "transcript: 1", account: "delivery: {streaming: blocks, max_length: 500}"})
		b.helper.script = backStreams(150*time.Millisecond, deltas...)
		b.say("m1", "c1", "a")
		b.Advance(5 * time.Minute)
		var words []string
		for _, reply := range b.replies() {
			words = append(words, strings.Fields(reply.Payload.Text)...)
		}
		backWant(t, "words", words, strings.Fields(text))
		b.say("m2", "c1", "next")
		backWant(t, "transcript", strings.Fields(b.helper.last().Transcript[1].Text), words)
	}
}

func TestStreamIsNotRepeatedAfterABlock(t *testing.T) {
	t.Run("crash", func(t *testing.T) {
		b := backStart(t, backStreaming("blocks"))
		b.helper.script = backStreams(time.Minute, backParagraph)
		b.say("m1", "c1", "a")
		b.Restart() // nothing is committed yet
		b.Advance(2 * time.Second)
		b.Restart()
		b.wantEnds("m1 error dispatch interrupted")
		b.wantShown(backBlock)
		backWant(t, "calls and deliveries", []int{len(b.helper.requests), len(b.trace("m1").Deliveries)}, []int{2, 1})
		b.wantNoJobs()
	})
	t.Run("error", func(t *testing.T) {
		b := backStart(t, backStreaming("blocks"))
		b.helper.script = backStreams(2*time.Second, backParagraph, "more").then("", agents.Retry(errors.New("gap")))
		b.say("m1", "c1", "a")
		b.Advance(time.Minute)
		b.wantEnds("m1 error dispatch agent_error")
		b.wantShown(backBlock)
	})
}

func TestStreamPreview(t *testing.T) {
	short := backBlock[:250] + "\n\n"
	for _, tc := range []struct {
		name, account string
		script        backScript
		shown         []string
	}{
		{name: "none for an answer that comes at once", script: backStreams(10*time.Millisecond, "a", "b"), shown: []string{"ab"}},
		{name: "edited each second", script: backStreams(300*time.Millisecond, "a", "b", "c", "d", "e"), shown: []string{"(preview)a", "(preview)abcd", "abcde"}},
		{name: "edited at a paragraph", script: backStreams(300*time.Millisecond, "a", short), shown: []string{"(preview)a", "(preview)a" + short, "a" + short}},
		{name: "ends silent", script: backStreams(time.Second, "a").then("NO_REPLY", nil), shown: []string{"(preview)a", "(discard)"}},
		{name: "fails", script: backStreams(time.Second, "a").then("", errors.New("broken")), shown: []string{"(preview)a", "(discard)"}},
		{name: "becomes the notice", account: ", error_reply: sorry", script: backStreams(time.Second, "a").then("", errors.New("broken")), shown: []string{"(preview)a", "sorry"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := backStart(t, backConfig{account: backStreaming("preview").account + tc.account})
			b.helper.script = tc.script
			b.say("m1", "c1", "a")
			b.Advance(time.Minute)
			b.wantShown(tc.shown...)
			for _, reply := range b.replies() {
				backWant(t, "delivery id", reply.DeliveryID, b.replies()[0].DeliveryID)
			}
			b.wantNoJobs()
		})
	}
}

func TestStreamPreviewIsReusedAfterACrash(t *testing.T) {
	b := backStart(t, backStreaming("preview"))
	b.helper.script = backStreams(time.Minute, "a")
	b.say("m1", "c1", "a")
	b.Advance(time.Second)
	b.helper.answer([]schemas.Payload{{Text: "first"}, {Text: "second"}}, nil)
	b.Restart()
	b.wantShown("(preview)a", "first", "second")
	r := b.replies()
	backWant(t, "deliveries", b.trace("m1").Deliveries, []string{r[0].DeliveryID, r[2].DeliveryID})
	backWant(t, "the first is the preview", r[1].DeliveryID, r[0].DeliveryID)
}

func TestStreamPreviewFallsBackToBlocksUnderAHook(t *testing.T) {
	b := backStart(t, backConfig{account: backStreaming("preview").account + ", hooks: [message_sending]"})
	b.helper.script = backStreams(2*time.Second, backParagraph, "fin")
	b.say("m1", "c1", "a")
	b.Advance(time.Minute)
	b.wantShown(backBlock, "fin")
}

func TestStreamDeltasCostNoFrames(t *testing.T) {
	b := backStart(t, backConfig{})
	b.helper.script = backStreams(20*time.Millisecond, slices.Repeat([]string{"x"}, 500)...)
	b.say("m1", "c1", "a")
	before := b.Logs[record.Dispatch].Last()
	b.Advance(time.Minute)
	b.wantShown(strings.Repeat("x", 500))
	backWant(t, "frames", b.Logs[record.Dispatch].Last()-before, 1)
}

func TestStreamShowsNoHalfOfACharacter(t *testing.T) {
	const rocket = "🚀"
	b := backStart(t, backConfig{account: "delivery: {capabilities: [edit], streaming: preview, max_length: 2}"})
	b.helper.script = backStreams(2*time.Second, "abc"+rocket[:1], rocket[1:], "d")
	b.say("m1", "c1", "a")
	b.Advance(time.Minute)
	b.wantShown("(preview)abc", "abc"+rocket+"d")
}

func TestStreamedBlocksAreBounded(t *testing.T) {
	b := backStart(t, backConfig{account: "delivery: {streaming: blocks, max_length: 10}"})
	text := strings.TrimSpace(strings.Repeat("abcdefghi ", 200))
	b.helper.script = backStreams(time.Second, text)
	const contextBytes = 200 << 10
	b.say("m1", "c1", "a", func(_ *record.Record, _ *record.Facts, c *schemas.Context) {
		c.ChannelContext = []byte(`{"a":"` + strings.Repeat("x", contextBytes) + `"}`)
	})
	b.Advance(time.Minute)
	var words []string
	replies := b.replies()
	for _, reply := range replies {
		words = append(words, strings.Fields(reply.Payload.Text)...)
	}
	backWant(t, "text", strings.Join(words, " "), text)
	if copies := len(replies) * contextBytes; copies > 2*maxReplyContexts {
		t.Errorf("%d replies carry %d bytes of channel context", len(replies), copies)
	}
}
