package recovery

import (
	"time"

	"github.com/chatweir/chatweir/streams/files"
)

// FileSweep decides which finished files go. It is a pure function, so that the simulator can check it.
type FileSweep struct {
	Now time.Time
	// Retention is retention.media.
	Retention time.Duration
	// Excess is how many bytes must go beyond that, for lack of room.
	Excess int64
	// Needed reports whether waiting or unsettled work has the file. Such a file never goes.
	Needed func(files.Entry) bool
}

// fileGrace is how long a new file is safe even if nothing needs it yet: whoever uploaded it is about to name it.
const fileGrace = 3 * time.Second

// Pick returns the files to remove from a list that has the oldest first. If they are
// less than Excess, later reports whether more could go once they are out of their grace.
func (s FileSweep) Pick(all []files.Entry) (remove []files.Entry, later bool) {
	excess := s.Excess
	for _, file := range all {
		age := s.Now.Sub(file.Stored)
		if age < s.Retention && excess <= 0 {
			break
		}
		if file.ID == "" || s.Needed(file) {
			continue
		}
		if age < fileGrace {
			return remove, excess > 0
		}
		remove = append(remove, file)
		excess -= file.Size
	}
	return remove, false
}
