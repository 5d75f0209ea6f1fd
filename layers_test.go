package chatweir_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/chatweir/chatweir"

// layers lists the folders from the top down. A package belongs to the longest entry that
// it lies in, and may import the packages of its own layer and of those below.
var layers = [][]string{
	{"cmd", "examples", "e2e", "sdk", "internal/testkit"},
	{"internal/cli"},
	{"."},
	{"internal/node"},
	{"internal/operator"},
	{"recovery"},
	{"stages", "outbox"},
	{"streams"},
	{"connectors", "agents/*"},
	{"internal/engine"},
	{"internal/config"},
	{"channel", "agents", "agents/endpoint"},
	// The codec stands in the engine's folder, but knows nothing of the engine.
	{"schemas", "internal/text", "internal/guard", "internal/version", "internal/engine/codec"},
}

// place returns a package's layer, and the entry of that layer which it belongs to.
func place(t *testing.T, path string) (layer int, entry string) {
	for number, entries := range layers {
		for _, candidate := range entries {
			folder, onlyBelow := strings.CutSuffix(candidate, "/*")
			within := strings.HasPrefix(path, folder+"/") || (path == folder && !onlyBelow)
			if within && len(candidate) > len(entry) {
				layer, entry = number, candidate
			}
		}
	}
	if entry == "" {
		t.Fatalf("%s is in no layer", path)
	}
	return layer, entry
}

// machineOf returns the machine that a package is part of, or nothing.
func machineOf(path string) string {
	folders := strings.Split(path, "/")
	switch {
	case folders[0] == "outbox":
		return "outbox"
	case folders[0] == "stages" && len(folders) > 1 && folders[1] != "internal":
		return folders[1]
	}
	return ""
}

// importFault returns why one package of the module may not import another, or nothing.
func importFault(t *testing.T, from, to string) string {
	fromLayer, fromEntry := place(t, from)
	toLayer, toEntry := place(t, to)
	isAdapter := fromEntry == "connectors" || fromEntry == "agents/*"
	switch {
	case toEntry == "internal/testkit" && fromEntry != toEntry:
		return "only tests may"
	case toLayer < fromLayer:
		return "it lies above"
	case fromLayer == toLayer && fromEntry != toEntry && (fromEntry == "stages" || fromEntry == "outbox"),
		machineOf(to) != "" && strings.HasPrefix(from, "stages/") && machineOf(to) != machineOf(from):
		return "the machines meet only through the logs"
	case isAdapter && slices.Contains(strings.Split(to, "/"), "internal"):
		return "an outside author could not"
	}
	return ""
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	inModule := func(importPath string) (path string, ok bool) {
		if importPath == module {
			return ".", true
		}
		return strings.CutPrefix(importPath, module+"/")
	}
	for line := range strings.Lines(string(out)) {
		columns := strings.Split(line, ";")
		from, _ := inModule(columns[0])
		for _, imported := range strings.Fields(columns[1]) {
			if to, ok := inModule(imported); ok && importFault(t, from, to) != "" {
				t.Errorf("%s imports %s: %s", from, to, importFault(t, from, to))
			}
		}
		top, _, _ := strings.Cut(from, "/")
		if slices.Contains([]string{"schemas", "channel", "agents", "connectors", "stages", "outbox"}, top) {
			for _, heavy := range []string{"nats-server", "cockroachdb/pebble"} {
				if strings.Contains(columns[2], heavy) {
					t.Errorf("%s pulls in %s", from, heavy)
				}
			}
		}
	}
}

func TestTheLayersRefuseWhatTheyShould(t *testing.T) {
	for _, pair := range [][2]string{
		{"connectors/slack", "connectors/internal/web"},
		{"agents/openai", "internal/engine/codec"},
		{"stages/dispatch", "stages/record"},
		{"stages/internal/machine", "stages/ingest"},
		{"outbox", "stages/internal/session"},
		{"streams", "recovery"},
		{"cmd/chatweir", "internal/testkit/rig"},
	} {
		if importFault(t, pair[0], pair[1]) == "" {
			t.Errorf("%s may import %s", pair[0], pair[1])
		}
	}
}
