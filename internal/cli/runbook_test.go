package cli

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// TestRunbook makes the incident of docs/runbook.md happen, and runs each command of the page in its order.
func TestRunbook(t *testing.T) {
	const replies = 3000
	s, platform := online(t, "agents: {echo: {type: echo}}\nchannels: {support: {main: {dm: {policy: open}}}}")
	s.onlyProcesses = true
	platform.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		if part.To == "doubt" {
			platform.Post(part)
			return &schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: "connection_lost"}
		}
		return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "token_revoked"}
	})
	events := []schemas.Event{rig.DM("d", "doubt", "once")}
	for i := range replies {
		events = append(events, rig.DM(fmt.Sprint("m", i), fmt.Sprint("c", i%100), fmt.Sprint(i)))
	}
	s.Publish("support.main", events...)
	wait.Until(t, "the failures", func() bool { return strings.Contains(s.ok("outbox causes").stdout, fmt.Sprintf("\n%d ", replies)) })
	doubt := s.await(1, "--status unknown")[0].ID

	page, err := os.ReadFile("../../docs/runbook.md")
	rig.Must(t, err)
	scaled := strings.NewReplacer("3000", fmt.Sprint(replies), "3,000", humanize.Comma(int64(replies))).Replace(string(page))
	// A block of text after a command is what it prints, give or take the width of the columns.
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?").FindAllStringSubmatch(scaled, -1) {
		var printed string
		for line := range strings.Lines(block[1]) {
			line, _, _ = strings.Cut(strings.TrimPrefix(line, "chatweir "), "#")
			if strings.HasPrefix(line, "reload") { // the page has just had the token replaced
				platform.Script(platform.Post)
			}
			r := s.ok(strings.NewReplacer("DELIVERY", doubt, "--rate 20 ", "--rate 20000 ").Replace(line))
			printed += r.stdout + r.stderr
		}
		for line := range strings.Lines(block[2]) {
			if squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }; !strings.Contains(squeeze(printed), squeeze(line)) {
				t.Errorf("%sdid not print %q", block[1], line)
			}
		}
	}

	want(t, "what is left", s.ok("outbox causes").stdout, "")
	want(t, "the reply in doubt", platform.Texts("doubt"), "[once]")
	for c := range 100 {
		var texts []int
		for i := c; i < replies; i += 100 {
			texts = append(texts, i)
		}
		want(t, fmt.Sprint("the replies in c", c), platform.Texts(fmt.Sprint("c", c)), fmt.Sprint(texts))
	}
}
