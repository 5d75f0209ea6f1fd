package compat

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manual holds the words of the code that the user docs show: what stands between backquotes
// in their pages, and the example programs that those pages point to.
type manual map[string]bool

// forContributors are the pages that describe the inside, and so promise nothing.
var forContributors = []string{"architecture.md", "testing.md", "performance.md"}

var (
	codeInMarkdown = regexp.MustCompile("(?s)```.*?```|`[^`\n]+`")
	word           = regexp.MustCompile(`--[\w-]+|\w+`)
)

func readManual(t *testing.T) manual {
	var code []string
	for _, path := range slices.Concat(glob(t, "README.md"), glob(t, "docs/*.md"), glob(t, "docs/*/*.md")) {
		if !slices.Contains(forContributors, filepath.Base(path)) {
			code = append(code, codeInMarkdown.FindAllString(read(t, path), -1)...)
		}
	}
	for _, path := range slices.Concat(glob(t, "example*_test.go"), glob(t, "channel/*example_test.go"), glob(t, "channel/*/example_test.go")) {
		code = append(code, read(t, path))
	}
	m := manual{}
	for _, found := range word.FindAllString(strings.Join(code, "\n"), -1) {
		m[found] = true
	}
	return m
}

// shows reports whether the docs show every name that a line of the public surface is about.
func (m manual) shows(line string) bool {
	kind, rest, _ := strings.Cut(line, " ")
	subject, _, _ := strings.Cut(rest, " ")
	switch kind {
	case "go", "json": // "go chatweir/channel.Result.Text string", "json Sender.name string"
		return m.hasWords(strings.Split(subject, ".")[1:]...)
	case "cli": // "cli outbox list --status"
		command, flag, hasFlag := strings.Cut(rest, "-")
		return m.hasWords(word.FindAllString(command, -1)...) && (!hasFlag || m["-"+flag])
	}
	return true // a test requires a row for each config key, and openapi.json shows every op and route
}

func (m manual) hasWords(words ...string) bool {
	return !slices.ContainsFunc(words, func(name string) bool { return !m[name] })
}
