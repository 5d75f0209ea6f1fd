package record

import "slices"

// Stage is a writer of a log. Its number is part of the stored format.
type Stage uint8

// The stages, in the order that an event passes them. Outbox, like Finalize, reads Dispatch's log.
const (
	Ingest Stage = iota
	Classify
	Preflight
	Resolve
	Authorize
	Assemble
	Recording
	Dispatch
	Finalize
	Outbox

	// Stages is how many there are: `for stage := range Stages` visits each.
	Stages
)

var stageNames = [Stages]string{"ingest", "classify", "preflight", "resolve", "authorize", "assemble", "record", "dispatch", "finalize", "outbox"}

func (s Stage) String() string { return stageNames[s] }

// MarshalText returns the stage's name.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// ParseStage finds a stage by name.
func ParseStage(name string) (Stage, bool) {
	i := slices.Index(stageNames[:], name)
	return Stage(i), i >= 0
}

// Source returns the stage whose log s reads. Ingest has none: it reads the raw stream.
func (s Stage) Source() (Stage, bool) {
	if s == Outbox {
		return Dispatch, true
	}
	return s - 1, s != Ingest
}
