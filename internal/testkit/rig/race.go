package rig

import (
	"os"
	"runtime/debug"
	"slices"
)

// Volume returns how much work a test gives the service: full, or underRace when the race detector
// makes the service ten times as slow. A test that calls it is named in .ci/real.d/slow.sh, which runs it in full.
func Volume(full, underRace int) int {
	build, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return underRace
	}
	return full
}

// BareEnv returns an environment for a command that must not inherit the test's own. It holds
// variables and the settings of the race detector, without which each exit would wait a second.
func BareEnv(variables ...string) []string {
	return append([]string{"GORACE=" + os.Getenv("GORACE")}, variables...)
}
