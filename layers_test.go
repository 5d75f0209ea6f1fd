package chatweir_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/chatweir/chatweir"

// layers lists the folders from the top down. A package may import those of its own layer and below.
var layers = [][]string{
	{"cmd", "examples", "e2e", "internal/testkit"},
	{"internal/cli"},
	{"."},
	{"internal/node"},
	{"internal/operator"},
	{"recovery"},
	{"stages", "outbox"},
	{"streams"},
	{"connectors", "agents/echo", "agents/openai"},
	{"internal/engine"},
	{"internal/config"},
	{"channel", "agents"},
	{"schemas", "internal/text", "internal/version"},
}

// place returns a package's layer, and the entry of that layer which it lies in.
func place(t *testing.T, pkg string) (layer int, folder string) {
	path := strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/")
	for layer, folders := range layers {
		for _, folder := range folders {
			if path == folder || strings.HasPrefix(path, folder+"/") || (path == "" && folder == ".") {
				return layer, folder
			}
		}
	}
	t.Fatalf("%s is in no layer", pkg)
	return 0, ""
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		columns := strings.Split(line, ";")
		pkg := columns[0]
		layer, folder := place(t, pkg)
		for _, imported := range strings.Fields(columns[1]) {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			importedLayer, importedFolder := place(t, imported)
			switch {
			case importedLayer < layer:
				t.Errorf("%s imports %s, which lies above it", pkg, imported)
			case (folder == "stages" || folder == "outbox") && importedLayer == layer && importedFolder != folder:
				t.Errorf("%s imports %s: the machines meet only through the logs", pkg, imported)
			case (folder == "connectors" || strings.HasPrefix(folder, "agents/")) && strings.HasPrefix(importedFolder, "internal/"):
				t.Errorf("%s imports %s, which an outside author could not", pkg, imported)
			}
		}
		if slices.Contains([]string{"schemas", "channel", "agents", "connectors", "stages", "outbox"}, folder) {
			for _, heavy := range []string{"nats-server", "cockroachdb/pebble"} {
				if strings.Contains(columns[2], heavy) {
					t.Errorf("%s pulls in %s", pkg, heavy)
				}
			}
		}
	}
}
