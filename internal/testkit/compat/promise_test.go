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

func TestMain(m *testing.M) { rig.Main(m) }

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

// TestPromise compares the public surface with the golden file, a fact a line.
// A change shows as a broken line and a new one, and -update never removes a line.
func TestPromise(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(golden)
	if !*update || !errors.Is(err, fs.ErrNotExist) {
		rig.Must(t, err)
	}
	promised := sorted(strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' }))
	present := sorted(goAPI(t), wireFields(t), configLines(t), opLines(), routes(t), commandLine(t))

	if broken := without(promised, present); len(broken) > 0 {
		t.Errorf("these were removed or changed, and users may rely on them:\n%s", strings.Join(broken, "\n"))
	}
	if *update {
		rig.Must(t, os.WriteFile(golden, []byte(strings.Join(sorted(promised, present), "\n")+"\n"), 0o644))
	} else if added := without(present, promised); len(added) > 0 {
		t.Errorf("these are new; if they are meant to stay for good, run `go test ./internal/testkit/compat -run Promise -update`:\n%s", strings.Join(added, "\n"))
	}
}
