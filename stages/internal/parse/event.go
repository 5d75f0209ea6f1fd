package parse

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

var readEvent = readerFor(reflect.TypeFor[schemas.Event](), false)

// Event reads and checks one event. Its kinds come back in lower case, and the
// kind message as empty. With an error it still returns the fields that could
// be read, which tell an operator whose event it was.
func Event(data []byte) (*schemas.Event, error) {
	e := new(schemas.Event)
	data = bytes.TrimRight(skipBlank(data), " \t\r\n")
	if err := checkSyntax(data); err != nil {
		return e, err
	}
	t := tokens{data: data}
	t.Reset(data)
	t.next()
	bad := readEvent(&t, reflect.ValueOf(e).Elem())
	t.next() // past the end, where the tokenizer frees what it borrowed
	if bad != nil {
		return e, bad
	}
	return e, check(e)
}

// Built checks an event that Go code made as if it had been published, and returns it as [Event] does.
func Built(e *schemas.Event) (*schemas.Event, error) {
	if len(e.ChannelContext) > 0 && !stdjson.Valid(e.ChannelContext) {
		return new(schemas.Event), &fault{"channel_context", "want an object"}
	}
	if year := e.Timestamp.Year(); year < 0 || year > 9999 {
		return new(schemas.Event), &fault{"timestamp", "want a year up to 9999"}
	}
	return Event(codec.Marshal(e))
}

func checkSyntax(data []byte) error {
	switch {
	case len(data) == 0:
		return errors.New("the message is empty: want an event")
	case len(data) > MaxBytes && data[0] != '[':
		return fmt.Errorf("the event has %d bytes: want at most 256 KiB", len(data))
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return errors.New("the message is UTF-16: want UTF-8")
	}
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > maxDepth && data[0] == '{' {
		if _, depth := extent(data, maxDepth); depth > maxDepth {
			return fmt.Errorf("the event is nested too deep: want at most %d levels", maxDepth)
		}
	}
	if data[0] == '{' && json.Valid(data) {
		return nil
	}
	// The standard library knows the place of the fault. Its own message would quote it.
	if syntax, ok := errors.AsType[*stdjson.SyntaxError](stdjson.Unmarshal(data, new(stdjson.RawMessage))); ok {
		what := "the event"
		if data[0] == '[' {
			what = "the array"
		}
		return fmt.Errorf("%s is not valid JSON: it breaks at byte %d of %d", what, syntax.Offset, len(data))
	}
	return errors.New("the event is not a JSON object")
}

func check(e *schemas.Event) error {
	if !oneOf(&e.Kind, "", schemas.KindMessage, schemas.KindCommand, schemas.KindInteraction, schemas.KindReaction, schemas.KindLifecycle) {
		e.Kind = schemas.KindUnknown
	} else if e.Kind == schemas.KindMessage {
		e.Kind = ""
	}
	if e.Route != nil && *e.Route == (schemas.Route{}) {
		e.Route = nil
	}
	const conversationKinds = "want direct, group or channel"
	c, peer := &e.Conversation, e.Conversation.RoutePeer
	switch {
	case blank(e.ID):
		return &fault{"id", "is required"}
	case *c == schemas.Conversation{}:
		return &fault{"conversation", "is required, with its kind and id"}
	case !oneOf(&c.Kind, schemas.Direct, schemas.Group, schemas.Channel):
		return &fault{"conversation.kind", conversationKinds}
	case blank(c.ID):
		return &fault{"conversation.id", "is required"}
	case peer != nil && !oneOf(&peer.Kind, "", schemas.Direct, schemas.Group, schemas.Channel):
		return &fault{"conversation.route_peer.kind", conversationKinds}
	case peer != nil && blank(peer.ID):
		return &fault{"conversation.route_peer.id", "is required"}
	case blank(e.Sender.ID) && (e.Kind == "" || e.Kind == schemas.KindCommand):
		return &fault{"sender.id", "is required for a message or a command"}
	case e.Admission != nil && !oneOf(&e.Admission.Kind, "", schemas.Dispatch, schemas.ObserveOnly, schemas.Handled, schemas.Drop):
		return &fault{"admission.kind", "want dispatch, observe_only, handled or drop"}
	case e.Access != nil && !oneOf(&e.Access.DM, "", schemas.DMAllow, schemas.DMPair, schemas.DMDeny):
		return &fault{"access.dm", "want allow, pair or deny"}
	case e.Reply != nil:
		return Reply(e.Reply, e.Sender.ID)
	}
	return nil
}

// Reply checks the mode of a reply plan, and puts it in lower case.
func Reply(plan *schemas.ReplyPlan, senderID string) error {
	if !oneOf(&plan.Mode, "", schemas.ReplyInThread, schemas.ReplyAnchored, schemas.ReplyInChannel, schemas.ReplyDirect, schemas.ReplyNone) {
		return &fault{"reply.mode", "want thread, reply, channel, direct or none"}
	}
	if plan.Mode == schemas.ReplyDirect && blank(senderID) {
		return &fault{"reply.mode", "direct needs sender.id"}
	}
	return nil
}

// oneOf trims a word, puts it in lower case, and reports whether it is then one of known.
func oneOf[Word ~string](word *Word, known ...Word) bool {
	*word = Word(strings.ToLower(strings.TrimSpace(string(*word))))
	return slices.Contains(known, *word)
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
