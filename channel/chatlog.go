package channel

import (
	"context"
	"iter"
)

// ChatLog holds what each conversation of an account shows, for a connector that is its own platform.
// Every node reads and writes the same log. Its oldest entries give way to its budget and to
// retention.sessions, and `chatweir erase` removes the conversation whose id is the sender's.
type ChatLog interface {
	// Append returns nil once the entry is on disk. After an error it may be there all the same.
	Append(ctx context.Context, conversation string, data []byte) error
	// Read yields a conversation's entries in order, starting at a position, or at the oldest with 0.
	// It sees every Append that has returned, and ends after an error.
	Read(ctx context.Context, conversation string, from uint64) iter.Seq2[ChatEntry, error]
}

// ChatEntry is an entry of a [ChatLog].
type ChatEntry struct {
	// Position rises from each entry to the next, with gaps. A restore changes it.
	Position uint64
	Data     []byte
}
