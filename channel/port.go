package channel

import (
	"context"
	"net/http"

	"github.com/chatweir/chatweir/schemas"
)

// Mounter is an adapter that platforms or visitors reach on the public port, `ingress`. Every node
// serves it, not only the account's owner, so a request must need nothing that is only in this process.
type Mounter interface {
	// Mount is called once on each node, before the account's first send, for an account that the config names.
	// It must not block. ctx ends when the account leaves the config or the node stops; so do its requests.
	Mount(ctx context.Context, port Port) Mount
}

// Mount is what an adapter serves on the public port. With no Handler it serves nothing.
type Mount struct {
	// Area is the first part of its path, /<area>/<channel>/<account>. It is "in" unless set.
	Area string
	// Handler gets the requests for that path and all below it, with that path cut off: "", "/" or "/widget.js".
	// It answers 2xx only after [Port.Accept] has returned nil. A request has 30 s to arrive and 30 s to be
	// answered; a handler that streams moves these deadlines with [http.ResponseController].
	Handler http.Handler
	// MaxBody, unless nil, returns the limit of a request's body in place of 4 MiB.
	MaxBody func(*http.Request) int64
}

// Port is one account's place on the public port. It works on any node.
type Port interface {
	// Accept returns nil once the events are on disk. After an error, have them sent again: what was stored twice is dropped as a duplicate.
	Accept(ctx context.Context, events ...Raw) error
	// URL returns the public address of the account's path, with no slash at its end. It is known once Mount has returned.
	URL() string
	// Query returns one page of an operator's op that changes nothing, such as "sessions.list", filtered to this account.
	Query(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error)
	// ChatLog returns the account's own record of what its conversations show.
	ChatLog() ChatLog
	// Announce hands a note of at most 512 KiB to the account's listeners on every node, this one too.
	// It is not stored, and is lost while a node is cut off: use it to say that there is something to read.
	Announce(note []byte) error
	// Listen calls hear for each note, one at a time and in the order that one node announced them, until Mount's context ends.
	Listen(hear func(note []byte)) error
}
