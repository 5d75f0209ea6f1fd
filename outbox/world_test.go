package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/schemas"
)

type request = schemas.OpRequest
type filter = schemas.Filter

// call is one call that reached the platform.
type call struct {
	schemas.Part
	op, account string
	at          time.Time
}

type post struct{ id, to, key, text string }

// script answers a call. It may leave the work to [world.obey].
type script func(ctx context.Context, c call) (channel.Result, error)

// world is an outbox, and the far side of a platform that outlives its restarts.
type world struct {
	*steptest.Rig
	live roster.Live
	ids  int
	wrap func(step.Machine) step.Machine

	files   filetest.Store
	planted map[string]string

	script  script
	probe   func() error
	caption int
	away    bool
	dedupe  bool
	calls   []call
	posts   []post
	posted  int
	typing  []string

	admit    func(channel.Phase, channel.Destination) error
	hook     func(ctx context.Context, name schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error)
	told     []string
	sent     []schemas.MessageSent
	sessions map[string]schemas.Session
}

// The ops that only tests have.
const takeFeedOp, plantOp = "test.feed", "test.plant"

// start makes a world whose account demo.main has these delivery keys.
func start(t testing.TB, delivery string) *world { return startWith(t, account(delivery, "")) }

func account(delivery, hooks string) string {
	return "channels: {demo: {main: {connector: fake, hooks: [" + hooks + "], delivery: {" + delivery + "}}}}\n"
}

func startWith(t testing.TB, config string) *world {
	w := new(world)
	w.load(t, config)
	w.Rig = steptest.New(t, func(store *commit.Store) []step.Unit {
		unit := outbox.Unit(outbox.Env{Roster: &w.live, RecordState: store.Reader(record.Outbox), LastRoute: func(key string) (schemas.Session, bool) {
			session, ok := w.sessions[key]
			return session, ok
		}})
		unit.Commands[takeFeedOp] = takeFeed
		unit.Commands[plantOp] = func(tx step.Tx, _ step.Call) (step.Page, error) {
			for key, value := range w.planted {
				tx.Set(key, []byte(value))
			}
			return step.Page{}, nil
		}
		if w.wrap != nil {
			unit.Machine = w.wrap(unit.Machine)
		}
		return []step.Unit{unit}
	})
	return w
}

func (w *world) load(t testing.TB, config string) {
	t.Helper()
	decide := func(name schemas.Hook) func(context.Context, schemas.HookRequest) (schemas.HookAnswer, error) {
		return func(ctx context.Context, r schemas.HookRequest) (schemas.HookAnswer, error) {
			return w.hook(ctx, name, r)
		}
	}
	steptest.Load(t, &w.live, roster.Registry{
		Connectors: map[string]channel.Connector{
			"fake":      {Open: func(a channel.Account) (channel.Adapter, error) { return adapter{w, a.Name}, nil }},
			"windowed":  {Open: func(a channel.Account) (channel.Adapter, error) { return windowed{adapter{w, a.Name}}, nil }},
			"uploading": {Open: func(a channel.Account) (channel.Adapter, error) { return uploader{adapter{w, a.Name}}, nil }},
		},
		Files:  &w.files,
		Agents: map[string]agents.Type{"none": {Open: func(agents.Config) (agents.Agent, error) { return nil, nil }}},
		Hooks: channel.Hooks{
			ReplyPayloadSending: decide(schemas.HookReplyPayloadSending), MessageSending: decide(schemas.HookMessageSending),
			MessageSent: func(_ context.Context, sent schemas.MessageSent) { w.told = append(w.told, "hook "+sent.To) },
		},
	}, "agents: {helper: {type: none}}\n"+config)
}

func (w *world) reload(config string) {
	w.load(w.T, config)
	w.Run()
}

type adapter struct {
	w    *world
	name string
}

func (a adapter) do(ctx context.Context, op string, part schemas.Part) (channel.Result, error) {
	if a.w.away {
		return channel.Result{}, channel.ErrAbsent
	}
	c := call{part, op, a.name, a.w.Now}
	if a.w.calls = append(a.w.calls, c); a.w.script != nil {
		return a.w.script(ctx, c)
	}
	return a.w.obey(c)
}

func (a adapter) Send(ctx context.Context, p schemas.Part) (channel.Result, error) {
	return a.do(ctx, "send", p)
}

func (a adapter) Edit(ctx context.Context, p schemas.Part) (channel.Result, error) {
	return a.do(ctx, "edit", p)
}

func (a adapter) Reconcile(ctx context.Context, p schemas.Part) (channel.Result, error) {
	return a.do(ctx, "reconcile", p)
}

func (a adapter) Delete(ctx context.Context, p schemas.Part) error {
	_, err := a.do(ctx, "delete", p)
	return err
}

func (a adapter) React(ctx context.Context, p schemas.Part) error {
	_, err := a.do(ctx, "react", p)
	return err
}

func (a adapter) MaxCaption(schemas.Media) int { return a.w.caption }

func (a adapter) Probe(context.Context) error {
	if a.w.probe == nil {
		return errors.ErrUnsupported
	}
	return a.w.probe()
}

// windowed is a platform that takes free-form messages for a day after the person's last.
type windowed struct{ adapter }

func (windowed) ReplyWindow() time.Duration { return 24 * time.Hour }

// uploader takes its handles from the codes of the script's results.
type uploader struct{ adapter }

func (u uploader) Upload(ctx context.Context, p schemas.Part) (string, error) {
	result, err := u.do(ctx, "upload", p)
	return result.Code, err
}

func (a adapter) Typing(ctx context.Context, t schemas.Typing) error {
	if a.w.away {
		return channel.ErrAbsent
	}
	a.w.typing = append(a.w.typing, fmt.Sprint(t.To, " ", t.Active))
	if t.To == "slow" {
		return steptest.Sleep(ctx, time.Second)
	}
	return nil
}

// Ping can't tell, as over NATS when nobody subscribes to it.
func (a adapter) Ping(context.Context) error { return errors.ErrUnsupported }

func (a adapter) Admit(phase channel.Phase, to channel.Destination) error {
	if a.w.admit == nil {
		return nil
	}
	return a.w.admit(phase, to)
}

func (a adapter) OnDelivered(_ context.Context, sent schemas.MessageSent) {
	a.w.told, a.w.sent = append(a.w.told, "adapter "+sent.To), append(a.w.sent, sent)
}

// obey is a platform that works.
func (w *world) obey(c call) (channel.Result, error) {
	known := slices.IndexFunc(w.posts, func(p post) bool { return p.key == c.Key })
	switch {
	case known >= 0 && (c.op == "reconcile" || (c.op == "send" && w.dedupe)):
		return channel.Result{MessageIDs: []string{w.posts[known].id}}, nil
	case c.op == "react":
		return channel.Result{}, nil
	case c.op == "reconcile":
		return channel.Result{}, channel.NotDispatched("not_found", nil)
	case c.op == "send":
		w.posted++
		p := post{fmt.Sprint("p", w.posted), c.To, c.Key, c.Text}
		for _, item := range c.Media {
			p.text += "<" + item.URL + ">"
		}
		w.posts = append(w.posts, p)
		return channel.Result{MessageIDs: []string{p.id}}, nil
	}
	i := slices.IndexFunc(w.posts, func(p post) bool { return p.id == c.MessageID })
	switch {
	case i < 0:
		return channel.Result{}, channel.Rejected("no_such_message", nil)
	case c.op == "delete":
		w.posts = slices.Delete(w.posts, i, i+1)
	default:
		w.posts[i].text = c.Text
	}
	return channel.Result{}, nil
}

// when answers the calls that match with fn, the first n times (always if n < 0), on top of the script so far.
func (w *world) when(match func(call) bool, n int, fn script) {
	before := w.script
	w.script = func(ctx context.Context, c call) (channel.Result, error) {
		switch {
		case n != 0 && match(c):
			n--
			return fn(ctx, c)
		case before != nil:
			return before(ctx, c)
		}
		return w.obey(c)
	}
}

const always = -1

func to(name string) func(call) bool {
	return func(c call) bool { return c.To == name && c.op == "send" }
}
func op(name string) func(call) bool { return func(c call) bool { return c.op == name } }
func part(n int) func(call) bool {
	return func(c call) bool { return c.Part.Part == n && c.op == "send" }
}

func fail(err error) script {
	return func(context.Context, call) (channel.Result, error) { return channel.Result{}, err }
}

func hang(ctx context.Context, _ call) (channel.Result, error) {
	return channel.Result{}, steptest.Hang(ctx)
}

// obeyAndHang does the work and never says so.
func (w *world) obeyAndHang(ctx context.Context, c call) (channel.Result, error) {
	_, _ = w.obey(c)
	return hang(ctx, c)
}

func (w *world) slowly(d time.Duration) script {
	return func(ctx context.Context, c call) (channel.Result, error) {
		if err := steptest.Sleep(ctx, d); err != nil {
			return channel.Result{}, err
		}
		return w.obey(c)
	}
}

var (
	errBusy = channel.NotDispatched("busy", errors.New("try later"))
	errGone = channel.Rejected("gone", errors.New("no such chat"))
	errLost = errors.New("connection reset")
)

func (w *world) newID() string {
	w.ids++
	return fmt.Sprintf("%s-7000-8000-%012x", step.FirstID(w.Now), w.ids)
}

func (w *world) reply(to, text string) record.Reply {
	return record.Reply{DeliveryID: w.newID(), Plan: schemas.ReplyPlan{To: to}, Payload: schemas.Payload{Text: text}, FromAgent: true}
}

func (w *world) record(reply record.Reply) *record.Record {
	to := reply.Plan.To
	r := &record.Record{Ref: "ref-" + to, Channel: "demo", Account: "main", ConversationID: to, MessageID: "in-" + to, SenderID: "user-" + to, SessionKey: "session-" + to, Accepted: w.Now.UnixMicro()}
	r.Replies.Set(&[]record.Reply{reply})
	return r
}

// write hands replies to the outbox in one frame of dispatch.
func (w *world) write(replies ...record.Reply) {
	w.T.Helper()
	var records []*record.Record
	for _, reply := range replies {
		records = append(records, w.record(reply))
	}
	w.Write(record.Dispatch, records...)
}

// say delivers a text, and returns its id.
func (w *world) say(to, text string) string {
	w.T.Helper()
	reply := w.reply(to, text)
	w.write(reply)
	return reply.DeliveryID
}

// sayToMany delivers one text to each of c0, c1 and so on.
func (w *world) sayToMany(n int) {
	replies := make([]record.Reply, n)
	for i := range replies {
		replies[i] = w.reply(fmt.Sprint("c", i), "hi")
	}
	w.write(replies...)
}

func (w *world) list(f filter) []schemas.Delivery {
	w.T.Helper()
	return steptest.Rows[schemas.Delivery](w.Rig, ops.OutboxList, request{Filter: f})
}

func (w *world) count(status string) int { return len(w.list(filter{Status: []string{status}})) }

// is requires a delivery's status, reason and code, and returns its row.
func (w *world) is(id, state string) schemas.Delivery {
	w.T.Helper()
	rows := steptest.Rows[schemas.Delivery](w.Rig, ops.OutboxList, request{IDs: []string{id}})
	w.want("rows of "+id, len(rows), 1)
	w.want("state of the delivery to "+rows[0].To, words(string(rows[0].Status), rows[0].Reason, rows[0].Code), state)
	return rows[0]
}

// do runs an op, and returns each row's destination, action and reason.
func (w *world) do(name string, r request) []string {
	w.T.Helper()
	return column(steptest.Rows[schemas.Change](w.Rig, name, r), func(c schemas.Change) string { return words(c.To, c.Action, c.Reason) })
}

func named(ids ...string) request { return request{IDs: ids} }

func (w *world) texts(to string) (texts []string) {
	for _, p := range w.posts {
		if p.to == to {
			texts = append(texts, p.text)
		}
	}
	return texts
}

func (w *world) shows(to string, texts ...string) {
	if w.T.Helper(); !slices.Equal(w.texts(to), texts) {
		w.T.Fatalf("%s shows %q, want %q", to, w.texts(to), texts)
	}
}

func (w *world) ops() []string { return column(w.calls, func(c call) string { return c.op }) }

func (w *world) events(id string) (events []string) {
	for _, e := range w.Events(record.Outbox) {
		if e.DeliveryID == id {
			events = append(events, words(e.Event, e.Reason, e.Code))
		}
	}
	return events
}

// want compares the printed forms of got and want.
func (w *world) want(what string, got, want any) {
	if w.T.Helper(); fmt.Sprint(got) != fmt.Sprint(want) {
		w.T.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func words(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func column[T, V any](rows []T, get func(T) V) (values []V) {
	for _, row := range rows {
		values = append(values, get(row))
	}
	return values
}

// skip jumps over a long time in which nothing happens, and lets the sweeps run.
func (w *world) skip(d time.Duration) {
	w.Now = w.Now.Add(d)
	w.Advance(2 * time.Minute)
}
