package parse

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/internal/text/loose"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
)

var readEvent = loose.Decoder[schemas.Event]()

func fault(path, problem string) error { return &loose.Fault{Path: path, Problem: problem} }

// Event reads and checks one event. Its kinds come back in lower case, and the
// kind message as empty. With an error it still returns the fields that could
// be read, which tell an operator whose event it was.
func Event(data []byte) (*schemas.Event, error) {
	e := new(schemas.Event)
	data = bytes.TrimRight(skipBlank(data), " \t\r\n")
	if err := checkOutline(data); err != nil {
		return e, err
	}
	err := readEvent(data, e)
	_, badField := errors.AsType[*loose.Fault](err)
	switch {
	case (err != nil && !badField) || data[0] != '{':
		return new(schemas.Event), explainSyntax(data, err)
	case len(data) > MaxBytes && len(data)-fileBytes(e) > MaxBytes:
		return e, tooLarge(data)
	case badField:
		return e, err
	}
	return e, check(e)
}

func tooLarge(data []byte) error {
	return fmt.Errorf("the event has %d bytes: want at most 256 KiB, apart from the data of its files", len(data))
}

func fileBytes(e *schemas.Event) (size int) {
	for _, list := range fit.MediaLists(e) {
		for _, file := range *list {
			size += len(file.Data)
		}
	}
	return size
}

// Built checks an event that Go code made as if it had been published, and returns it as [Event] does.
func Built(e *schemas.Event) (*schemas.Event, error) {
	if len(e.ChannelContext) > 0 && !json.Valid(e.ChannelContext) {
		return new(schemas.Event), fault("channel_context", "want an object")
	}
	for _, at := range [...]time.Time{e.Timestamp, e.OriginalTimestamp} {
		if at.Year() < 0 || at.Year() > 9999 {
			return new(schemas.Event), fault("timestamp", "want a year up to 9999")
		}
	}
	return Event(codec.Marshal(e))
}

// checkOutline refuses what is not worth reading.
func checkOutline(data []byte) error {
	switch {
	case len(data) == 0:
		return errors.New("the message is empty: want an event")
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return errors.New("the message is UTF-16: want UTF-8")
	}
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > maxDepth && data[0] == '{' {
		if _, depth := extent(data, maxDepth); depth > maxDepth {
			return fmt.Errorf("the event is nested too deep: want at most %d levels", maxDepth)
		}
	}
	return nil
}

// explainSyntax says why data is not one JSON object. The decoder's own error would quote it.
func explainSyntax(data []byte, broken error) error {
	if err := CheckCount(data); err != nil {
		return err
	}
	if len(data) > MaxBytes && data[0] != '[' { // a publisher may have cut it short
		return tooLarge(data)
	}
	syntax, ok := errors.AsType[*json.SyntaxError](broken)
	if !ok {
		return errors.New("the event is not a JSON object")
	}
	what := "the event"
	if data[0] == '[' {
		what = "the array"
	}
	return fmt.Errorf("%s is not valid JSON: it breaks at byte %d of %d", what, syntax.Offset, len(data))
}

func check(e *schemas.Event) error {
	normalize(&e.Kind)
	rules := kinds.Of(e)
	e.Kind = rules.Kind
	if e.Kind == schemas.KindMessage {
		e.Kind = ""
	}
	var missing string
	if rules.Missing != nil {
		missing = rules.Missing(e)
	}
	if e.Route != nil && *e.Route == (schemas.Route{}) {
		e.Route = nil
	}
	const conversationKinds = "want direct, group or channel"
	c, peer := &e.Conversation, e.Conversation.RoutePeer
	switch {
	case blank(e.ID):
		return fault("id", "is required")
	case *c == schemas.Conversation{}:
		return fault("conversation", "is required, with its kind and id")
	case !oneOf(&c.Kind, schemas.Direct, schemas.Group, schemas.Channel):
		return fault("conversation.kind", conversationKinds)
	case blank(c.ID):
		return fault("conversation.id", "is required")
	case peer != nil && !oneOf(&peer.Kind, "", schemas.Direct, schemas.Group, schemas.Channel):
		return fault("conversation.route_peer.kind", conversationKinds)
	case peer != nil && blank(peer.ID):
		return fault("conversation.route_peer.id", "is required")
	case missing != "":
		return fault(missing, "is required for an event of the kind "+string(rules.Kind))
	case e.Status != nil && !oneOf(&e.Status.State, schemas.ReachSent, schemas.ReachDelivered, schemas.ReachRead, schemas.ReachFailed):
		return fault("status.state", "want sent, delivered, read or failed")
	case e.Admission != nil && !oneOf(&e.Admission.Kind, "", schemas.Dispatch, schemas.ObserveOnly, schemas.Handled, schemas.Drop):
		return fault("admission.kind", "want dispatch, observe_only, handled or drop")
	case e.Access != nil && !oneOf(&e.Access.DM, "", schemas.DMAllow, schemas.DMPair, schemas.DMDeny):
		return fault("access.dm", "want allow, pair or deny")
	case e.Reply != nil:
		return Reply(e.Reply, e.Sender.ID)
	}
	return nil
}

// Reply checks the mode of a reply plan, and puts it in lower case.
func Reply(plan *schemas.ReplyPlan, senderID string) error {
	if !oneOf(&plan.Mode, "", schemas.ReplyInThread, schemas.ReplyAnchored, schemas.ReplyInChannel, schemas.ReplyDirect, schemas.ReplyNone) {
		return fault("reply.mode", "want thread, reply, channel, direct or none")
	}
	if plan.Mode == schemas.ReplyDirect && blank(senderID) {
		return fault("reply.mode", "direct needs sender.id")
	}
	return nil
}

// oneOf trims a word, puts it in lower case, and reports whether it is then one of known.
func oneOf[Word ~string](word *Word, known ...Word) bool {
	normalize(word)
	return slices.Contains(known, *word)
}

func normalize[Word ~string](word *Word) {
	*word = Word(strings.ToLower(strings.TrimSpace(string(*word))))
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
