package dispatch

import (
	"fmt"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
)

// job is an item in a session's lane.
type job struct {
	kind jobKind
	// sealed means that the agent may have seen runID, so its request must not change.
	sealed bool
	// progressed means that the run has a progress row.
	progressed bool
	// runID is made when the job is queued, so that starting a run writes nothing.
	runID string
	// event is as it arrived. It is a Note where no outcome is owed to finalize: for an observer, or a jobRemember.
	event *record.Record
}

// jobKind is part of the stored format.
type jobKind byte

const (
	jobRun      jobKind = iota
	jobCommand          // /new or /reset, which ends when the runs before it have
	jobRemember         // a message of a paused session, on its way to the transcript
	jobErased
)

const (
	jobSealed = 1 << iota
	jobProgressed
)

func (j *job) encode() []byte {
	data := append(make([]byte, 0, 1024), byte(j.kind), 0)
	if j.sealed {
		data[1] |= jobSealed
	}
	if j.progressed {
		data[1] |= jobProgressed
	}
	return j.event.Append(codec.AppendBytes(data, j.runID))
}

func parseJob(item []byte) (j job, err error) {
	in := codec.Reader{Rest: item}
	kind, flags := in.Uint(), in.Uint()
	j = job{kind: jobKind(kind), sealed: flags&jobSealed != 0, progressed: flags&jobProgressed != 0, runID: string(in.Bytes())}
	if j.event, err = record.Decode(in.Rest); err != nil {
		return j, fmt.Errorf("read a queued run: %w", err)
	}
	return j, nil
}

// isRun reports whether a stored job needs its agent.
func isRun(item []byte) bool { return jobKind(item[0]) == jobRun }

// progress is what a run must not forget in a crash. It is a row of its own,
// so that a streamed block doesn't rewrite the whole job.
type progress struct {
	// Failed counts the attempts that were used.
	Failed int `json:"f,omitempty"`
	// Preview is the delivery id of the preview that is showing.
	Preview string `json:"p,omitempty"`
	// Deliveries are the replies that are committed.
	Deliveries []string `json:"d,omitempty"`
}

const progressPrefix = "r"
