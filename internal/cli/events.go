package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/names"
)

type eventsCmd struct {
	Stage  words `group:"Filters" of:"ingest,classify,preflight,resolve,authorize,assemble,record,dispatch,finalize,outbox" placeholder:"STAGE,…" help:"Only these: ingest, classify, preflight, resolve, authorize, assemble, record, dispatch, finalize, outbox."`
	Status words `group:"Filters" aliases:"event" of:"done,drop,handled,error,queued,held,retrying,replayed,sent,suppressed,partial_failed,failed,unknown,cancelled,paused,needs_human,resumed,assigned,reset,asked,answered,expired,reach" placeholder:"EVENT,…" help:"Only these: done, drop, handled, error; for a session, paused, needs_human, resumed, assigned, reset, asked, answered, expired; for the outbox, replayed, reach or a delivery's status."`
	accountFilter
	Reason       string `group:"Filters" placeholder:"REASON" help:"Only this reason."`
	Code         string `group:"Filters" placeholder:"CODE" help:"Only this code of the connector."`
	Ref          string `group:"Filters" placeholder:"REF" help:"Only those of the event with this ref."`
	MessageID    string `group:"Filters" placeholder:"ID" help:"Only those of this message."`
	Conversation string `group:"Filters" placeholder:"ID" help:"Only those of this conversation."`
	timeFilter
	Follow bool   `short:"f" help:"Print events as they happen, until Ctrl-C. It starts from now, unless --since is given."`
	Limit  uint32 `placeholder:"N" help:"Stop after this many events."`
}

func (eventsCmd) Help() string {
	return "Events are in order within a stage, and hold no message text. After a crash one may repeat, with the same id."
}

func (c *eventsCmd) Run(ctx context.Context, a *app) error {
	space, want := names.Space(a.Namespace), c.within(c.filter())
	want.Status, want.Reason, want.Code, want.Ref, want.MessageID, want.Conversation = c.Status, c.Reason, c.Code, c.Ref, c.MessageID, c.Conversation
	reader, state, err := a.reader(ctx, space.EventStream())
	if err != nil {
		return err
	}
	reader.Follow = c.Follow
	stages := slices.Compact(slices.Sorted(slices.Values(c.Stage)))
	if len(stages) == 0 {
		stages = []string{"*"}
	}
	for _, stage := range stages {
		reader.Subjects = append(reader.Subjects, space.Subject("events", stage, cmp.Or(want.Channel, "*"), cmp.Or(want.Account, "*")))
	}
	if !want.Since.IsZero() { // a node's clock may be ahead of the server's
		reader.Since = want.Since.Add(-time.Minute)
	} else if c.Follow {
		reader.From = state.LastSeq + 1
	}
	var shown uint32
	err = a.readEvents(ctx, reader, func(e *schemas.StageEvent, raw json.RawMessage) error {
		have := schemas.Filter{
			Status: []string{e.Event}, Channel: e.Channel, Account: e.Account, Reason: e.Reason, Code: e.Code,
			Ref: e.Ref, MessageID: e.MessageID, Conversation: e.ConversationID,
		}
		if !step.Matches(want, have, e.Time) {
			return nil
		}
		if err := a.printEvent(e, raw); err != nil {
			return err
		}
		shown++
		if shown == c.Limit {
			return errEnough
		}
		return nil
	})
	if err == nil && shown == 0 && !a.JSON {
		a.Notef("No stage event matches.")
	}
	return err
}

// readEvents visits each stage event that a reader of their stream brings.
func (a *app) readEvents(ctx context.Context, reader streams.Reader, visit func(*schemas.StageEvent, json.RawMessage) error) error {
	return a.read(ctx, reader, func(message jetstream.Msg, meta *jetstream.MsgMetadata) error {
		var batch []json.RawMessage
		readable := json.Unmarshal(message.Data(), &batch) == nil
		for _, raw := range batch {
			if event, err := step.Parse[schemas.StageEvent](raw); err != nil {
				readable = false
			} else if err := visit(event, raw); err != nil {
				return err
			}
		}
		if !readable {
			a.Notef("The message %d of %s is no array of stage events; something other than chatweir publishes there.", meta.Sequence.Stream, reader.Stream)
		}
		return nil
	})
}

func (a *app) printEvent(e *schemas.StageEvent, raw json.RawMessage) error {
	if a.JSON {
		return a.Object(raw)
	}
	took := ""
	if e.DurationMS != nil {
		took = fmt.Sprint(*e.DurationMS, " ms")
	}
	labelled := func(label, id string) string {
		if id == "" {
			return ""
		}
		return label + "=" + screen.Fit(id, 80)
	}
	a.Printf("%s  %s  %s  %s\n", a.Paint(screen.Dim, e.Time.Local().Format(time.DateTime+".000")), screen.Pad(screen.Safe(e.Stage), 9),
		a.Paint(screen.StyleOf(e.Event), screen.Pad(screen.Safe(e.Event), 8)),
		join("  ", screen.Safe(address(e.Channel, e.Account)), labelled("message", e.MessageID), screen.Safe(join(": ", e.Reason, e.Code)), took,
			a.Paint(screen.Dim, cmp.Or(labelled("delivery", e.DeliveryID), labelled("ref", e.Ref), labelled("session", e.SessionKey)))))
	return nil
}
