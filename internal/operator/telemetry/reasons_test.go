package telemetry

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestEveryReasonInTheCodeIsALabel(t *testing.T) {
	declared, found := regexp.MustCompile(`(?m)^(?:\t|const )\w*[rR]eason\w* += "(\w+)"`), 0
	for _, folder := range []string{"schemas", "stages", "stages/internal/*", "outbox"} {
		paths, _ := filepath.Glob("../../../" + folder + "/*.go") // the pattern is valid
		for _, path := range paths {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range declared.FindAllSubmatch(source, -1) {
				if found++; !slices.Contains(knownReasons, string(match[1])) {
					t.Errorf("%s declares the reason %s, which knownReasons lacks", path, match[1])
				}
			}
		}
	}
	if want := len(knownReasons) - 1; found < want {
		t.Errorf("found %d declarations of the %d known reasons", found, want)
	}
}
