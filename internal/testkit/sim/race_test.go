//go:build race

package sim

// The race detector makes a seed ten times as slow, and finds little in a run that is not concurrent.
func init() { raceDetector = true }
