package compat

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

const (
	root   = "../../../"
	golden = "testdata/promise.txt"
)

var update = flag.Bool("update", false, "add what is new to "+golden)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(data)
}

// without returns the lines of a that b lacks. b is sorted.
func without(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(line string) bool {
		_, found := slices.BinarySearch(b, line)
		return found
	})
}

func sorted(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// TestPromise compares the public surface with the golden file, which has a line for each
// fact about a name that the user docs show. A change shows as a broken line and a new one.
// -update never removes a line: that is done by hand, with an upgrade step in the changelog.
func TestPromise(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(golden)
	if !*update || !errors.Is(err, fs.ErrNotExist) {
		rig.Must(t, err)
	}
	promised := sorted(strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' }))
	present := sorted(goAPI(t), wireFields(t), configLines(t), opLines(), routes(t), commandLine())

	docs := readManual(t)
	documented := slices.DeleteFunc(slices.Clone(present), func(line string) bool { return !docs.shows(line) })

	if broken := without(promised, present); len(broken) > 0 {
		t.Errorf("these were removed or changed, and users may rely on them:\n%s", strings.Join(broken, "\n"))
	}
	if *update {
		rig.Must(t, os.WriteFile(golden, []byte(strings.Join(sorted(promised, documented), "\n")+"\n"), 0o644))
	} else if added := without(documented, promised); len(added) > 0 {
		t.Errorf("the docs now show these; if they are meant to stay for good, run `go test ./internal/testkit/compat -run Promise -update`:\n%s", strings.Join(added, "\n"))
	}
}
