package examples_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// guide plays a page of the manual on the real binary. The page's own config
// and commands are used, so the page can't drift from the product.
//
// In a block of the kind console, a line that starts with "$ " is a command, and each
// line after it must match a line of its output. There, "…" stands for any text.
type guide struct {
	t    *testing.T
	text string
	node *rig.Node
	// commands are those that have not been run yet.
	commands []command
}

type command struct {
	line   string
	output []string
}

func openGuide(t *testing.T, page string) *guide {
	text, err := os.ReadFile(filepath.Join("../docs", page))
	rig.Must(t, err)
	g := &guide{t: t, text: string(text)}
	for line := range strings.Lines(g.blocks("console")) {
		line = strings.TrimSpace(line)
		if words, isCommand := strings.CutPrefix(line, "$ "); isCommand {
			g.commands = append(g.commands, command{line: words})
		} else {
			last := &g.commands[len(g.commands)-1]
			last.output = append(last.output, line)
		}
	}
	t.Cleanup(func() {
		if !t.Failed() && !t.Skipped() && len(g.commands) > 0 {
			t.Errorf("the test never ran %q", g.commands[0].line)
		}
	})
	return g
}

// blocks returns the page's fenced blocks of one language, joined.
func (g *guide) blocks(language string) (text string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(g.text, -1) {
		text += match[1]
	}
	return text
}

// configure prepares a new node with the page's config. replacements are pairs of old and new text, which
// lead it to the fakes. The node gets a data folder and ports of its own.
func (g *guide) configure(replacements ...string) {
	g.node = rig.New(g.t, "")
	config := strings.NewReplacer(slices.Concat(replacements, []string{
		"/var/lib/chatweir", "./data",
		"\nhttp:\n", "\nhttp:\n  listen: " + g.node.HTTP + "\n",
		"\nnats:\n", "\nnats:\n  listen: " + strings.TrimPrefix(g.node.URL, "nats://") + "\n",
	})...).Replace(g.blocks("yaml"))
	g.node.Configure(config)
}

// write makes a file beside the config, and returns its path.
func (g *guide) write(name, content string) string {
	path := filepath.Join(g.node.Dir, name)
	rig.Must(g.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// run runs the page's next commands. placeholders are pairs of a word on the page and its value.
func (g *guide) run(count int, placeholders ...string) {
	g.t.Helper()
	for _, c := range g.commands[:count] {
		if c.line == "chatweir serve" {
			g.node.Start()
			continue
		}
		var args []string
		for _, word := range regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(c.line, -1)[1:] {
			if at := slices.Index(placeholders, word); at >= 0 {
				word = placeholders[at+1]
			}
			args = append(args, strings.Trim(word, `"`))
		}
		// A reader types more slowly than the service works, so a command with output to show is repeated until it does.
		previous := ""
		wait.Until(g.t, "the output that the page shows for "+c.line, func() bool {
			code, stdout, stderr := g.node.Exec(args...)
			if code != 0 {
				g.t.Fatalf("%s: exit code %d\n%s%s", c.line, code, stdout, stderr)
			}
			if stdout != previous {
				g.t.Logf("$ %s\n%s", c.line, stdout)
			}
			previous = stdout
			return c.matches(stdout)
		})
	}
	g.commands = g.commands[count:]
}

func (c command) matches(output string) bool {
	output = regexp.MustCompile(` +`).ReplaceAllString(output, " ")
	for _, line := range c.output {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), "…", ".*")
		if !regexp.MustCompile(`(?m)^ ?` + pattern + ` ?$`).MatchString(output) {
			return false
		}
	}
	return true
}
