package openai_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestWhatIfTriesAPromptAndCallsNoTool(t *testing.T) {
	t.Parallel()
	// The model calls a tool for a refund, and otherwise repeats all that it is given.
	s := startShop(t)
	model := startModel(t, func(w http.ResponseWriter, r *http.Request) {
		c := readCompletion(t, r)
		switch role, text := c.last(); {
		case role == "tool":
			fmt.Fprint(w, says(text))
		case text == "refund":
			fmt.Fprint(w, callsTools(`refund {"order":"7"}`))
		case strings.Contains(c.body, "data:image/png"):
			fmt.Fprint(w, says("I see"))
		default:
			var given []string
			for _, m := range c.Messages {
				given = append(given, strings.Trim(string(m.Content), `"`))
			}
			fmt.Fprint(w, says("("+strings.Join(given, " ")+")"))
		}
	})
	config := fmt.Sprintf("retention: {raw: 1h}\nchannels: {demo: {main: {dm: {policy: open}}}}\n"+
		"agents: {helper: {type: openai, base_url: %q, model: m, system_prompt: old, %s}}", model, strings.TrimSpace(s.options("")))
	node := rig.Start(t, config)
	platform := node.Platform()
	photo := rig.DM("m4", "ada", "")
	photo.Media = []schemas.Media{{Data: base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\npixels"))}}
	node.Publish("demo.main", rig.DM("m1", "ada", "one"), rig.DM("m2", "ada", "two"), rig.DM("m3", "ada", "refund"), photo)
	awaitTexts(t, platform, 4)
	node.Outcome("m4")
	rig.Must(t, os.WriteFile(filepath.Join(node.Dir, "new.yaml"), []byte(strings.Replace(config, "old", "new", 1)), 0o600))

	code, report, stderr := node.Exec("whatif", "--config", "new.yaml", "--agents", "--yes")
	words := strings.Join(strings.Fields(report), " ")
	for _, want := range []string{
		"(old one (old one) two) │ (new one (old one) two)",
		"after: dispatch to helper (20 + 4 tokens) refund did 7 │ The tool was not called",
		"The agent wanted to call refund, and had to answer without",
		"The agent was told of them, and could not open them",
		"4 of 4 sampled messages would be answered differently. Tokens: 50 in and 10 out then, 50 in and 10 out with this config.",
		"2 of them could not be played as they were",
	} {
		if code != 0 || !strings.Contains(words, want) {
			t.Fatalf("exit %d, and no %q in:\n%s%s", code, want, report, stderr)
		}
	}
	s.want(t, "refund 7")
	if shown := platform.Texts("ada"); len(shown) != 4 {
		t.Errorf("the chat has %q", shown)
	}
}
