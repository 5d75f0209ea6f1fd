package channeltest_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/schemas"
)

// board is a platform and its adapter in one. It has every capability, and at most one flaw.
type board struct {
	flaw  string
	files channel.Files

	mu           sync.Mutex
	shown        []channeltest.Message
	byKey        map[string]string
	posts, calls int
	typing, lose bool
}

func (b *board) has(flaw string) bool { return b.flaw == flaw }

func (b *board) Profile() channel.Profile {
	p := channel.Profile{IdempotentFor: time.Hour, MaxLength: 200, Capabilities: []schemas.Capability{
		"reply_to", "thread", "media", "silent", "typing", "edit", "delete", "reconcile", "buttons", "react", "mention", "template",
	}}
	if b.has("invents a capability") {
		p.Capabilities = append(p.Capabilities, "teleport")
	}
	return p
}

func (b *board) Ping(context.Context) error {
	if b.has("is away") {
		return channel.ErrAbsent
	}
	return nil
}

func (b *board) post(p schemas.Part) string {
	b.posts++
	m := channeltest.Message{ID: strconv.Itoa(b.posts), Text: p.Text, ThreadID: p.ThreadID, ReplyToID: p.ReplyToID, Media: len(p.Media), Silent: p.Silent}
	m.Buttons, m.Mentions = slices.Clone(p.Buttons), p.Mentions
	if p.Upload != "" {
		m.Files = []channeltest.File{{Name: p.Media[0].Name, Data: []byte(p.Upload)}}
	}
	if p.Template != nil && !b.has("ignores templates") {
		m.Template = p.Template.Name
	}
	switch b.flaw {
	case "drops buttons":
		m.Buttons = nil
	case "mentions nobody":
		m.Mentions = nil
	case "lets the text mention":
		if strings.Contains(p.Text, "@everyone") {
			m.Mentions = []string{"everyone"}
		}
	case "renames files":
		for i := range m.Files {
			m.Files[i].Name = "file"
		}
	case "drops the anchor":
		m.ReplyToID = ""
	case "drops the thread":
		m.ThreadID = ""
	case "drops media":
		m.Media = 0
	case "always notifies":
		m.Silent = false
	case "never notifies":
		m.Silent = true
	case "truncates":
		m.Text = m.Text[:min(len(m.Text), 199)]
	case "mangles text":
		m.Text = strings.ReplaceAll(m.Text, "🚀", "??")
	case "posts nothing":
		return m.ID
	case "posts twice":
		b.shown = append(b.shown, m)
	}
	b.shown = append(b.shown, m)
	if b.has("reorders") && p.Part == 2 {
		slices.Reverse(b.shown[len(b.shown)-2:])
	}
	return m.ID
}

func (b *board) key(p schemas.Part) string {
	switch b.flaw {
	case "deduplicates by text":
		return p.Text
	case "deduplicates by delivery":
		return p.DeliveryID
	}
	return p.Key
}

func (b *board) Send(ctx context.Context, p schemas.Part) (channel.Result, error) {
	if ctx.Err() != nil && b.has("hangs") {
		time.Sleep(time.Hour)
		return channel.Result{}, ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.calls++; {
	case b.has("panics"):
		panic("boom")
	case ctx.Err() != nil && b.has("posts late and denies it"):
		b.post(p)
		fallthrough
	case ctx.Err() != nil && !b.has("ignores the deadline"):
		return channel.Result{}, channel.NotDispatched("deadline", ctx.Err())
	case b.has("is rate limited") && !b.lose && b.calls%2 == 0:
		return channel.Result{}, channel.RateLimited(time.Second, nil)
	case p.To == "gone" && b.has("leaves a refusal unclassified"):
		return channel.Result{}, errors.New("no such chat")
	case p.To == "gone":
		return channel.Result{}, channel.Rejected("gone", nil)
	}
	id := b.byKey[b.key(p)]
	if id == "" || b.has("ignores the key") {
		id = b.post(p)
		b.byKey[b.key(p)] = id
	}
	if b.lose {
		if b.lose = false; b.has("denies a lost send") {
			return channel.Result{}, channel.NotDispatched("reset", nil)
		} else if !b.has("retries by itself") {
			return channel.Result{}, errors.New("connection reset")
		}
		b.post(p)
	}
	result := channel.Result{MessageIDs: []string{id}}
	switch b.flaw {
	case "invents ids":
		result.MessageIDs[0] += "x"
	case "finalizes late":
		return channel.Result{Finalization: func(context.Context) (channel.Result, error) { return result, nil }}, nil
	case "finalizes with a second send":
		result.Finalization = func(context.Context) (channel.Result, error) { b.post(p); return channel.Result{}, nil }
	}
	return result, nil
}

func (b *board) Reconcile(_ context.Context, p schemas.Part) (channel.Result, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	id := b.byKey[b.key(p)]
	if b.has("reconciles by posting") {
		b.post(p)
	}
	if id == "" && !b.has("finds everything") || b.has("finds nothing") {
		return channel.Result{}, channel.NotDispatched("not_found", nil)
	}
	return channel.Result{MessageIDs: []string{id}}, nil
}

func (b *board) Edit(_ context.Context, p schemas.Part) (channel.Result, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	m := &b.shown[slices.IndexFunc(b.shown, func(m channeltest.Message) bool { return m.ID == p.MessageID })]
	switch {
	case b.has("edits by posting"):
		b.post(p)
	case b.has("refuses a repeated edit") && m.Text == p.Text:
		return channel.Result{}, channel.Rejected("not_modified", nil)
	default:
		m.Text = p.Text
		if !b.has("keeps buttons in an edit") {
			m.Buttons = p.Buttons
		}
	}
	return channel.Result{}, nil
}

func (b *board) Delete(_ context.Context, p schemas.Part) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shown = slices.DeleteFunc(b.shown, func(m channeltest.Message) bool {
		return m.ID == p.MessageID && !b.has("deletes nothing") || b.has("deletes everything")
	})
	return nil
}

func (b *board) Probe(context.Context) error {
	if b.has("probes by posting") {
		b.post(schemas.Part{Text: "are you there?"})
	}
	return nil
}

// Upload's handle is the file's bytes.
func (b *board) Upload(ctx context.Context, p schemas.Part) (string, error) {
	if p.Media[0].ID == "" {
		return "", nil
	}
	if b.has("shows an upload") {
		b.post(p)
	}
	file, err := b.files.Open(ctx, p.Media[0].ID)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(file)
	return string(data), err
}

// Fetch takes the handle for the file's bytes.
func (b *board) Fetch(_ context.Context, file schemas.Media) (io.ReadCloser, error) {
	if b.has("fetches a login page") {
		file.Handle = "<html>"
	}
	return io.NopCloser(strings.NewReader(file.Handle)), nil
}

func (b *board) React(_ context.Context, p schemas.Part) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	m := &b.shown[slices.IndexFunc(b.shown, func(m channeltest.Message) bool { return m.ID == p.MessageID })]
	if m.Reactions != nil && b.has("refuses a repeated reaction") {
		return channel.Rejected("already_reacted", nil)
	}
	m.Reactions = []string{p.Emoji}
	return nil
}

func (b *board) Typing(_ context.Context, typing schemas.Typing) error {
	b.typing = typing.Active && !b.has("never types")
	return nil
}

func (b *board) Admit(phase channel.Phase, to channel.Destination) error {
	if to.To == "denied" && !b.has("admits all in "+string(phase)) || b.has("admits nothing") {
		return errors.New("denied")
	}
	return nil
}

func config(flaw string) channeltest.Config {
	b := &board{flaw: flaw, byKey: map[string]string{}, files: new(filetest.Store).For("test", "main")}
	return channeltest.Config{
		Adapter: b, To: "c1", ThreadID: "t1", Media: schemas.Media{Path: "a.png"}, RejectedTo: "gone", DeniedTo: "denied",
		Files: b.files, Person: "ada", Template: &schemas.Template{Name: "welcome", Language: "en"},
		Click: func(_ context.Context, _ string, button schemas.PartButton) (schemas.Event, error) {
			if b.has("reports a click by its label") {
				button.Token = button.Label
			}
			return schemas.Event{ID: "click", Kind: schemas.KindInteraction, Sender: schemas.Sender{ID: "ada"}, Interaction: &schemas.Interaction{Token: button.Token}}, nil
		},
		PostFile: func(_ context.Context, file channeltest.File) (schemas.Event, error) {
			return schemas.Event{Media: []schemas.Media{{Name: file.Name, Handle: string(file.Data)}}}, nil
		},
		Typing:         func(string) bool { return b.typing },
		LoseNextAnswer: func() { b.lose = true },
		Visible: func(context.Context, string) ([]channeltest.Message, error) {
			b.mu.Lock()
			defer b.mu.Unlock()
			return slices.Clone(b.shown), nil
		},
	}
}

func checksAt(level string, findings []schemas.Finding) string {
	var checks []string
	for _, f := range findings {
		if f.Level == level {
			checks = append(checks, f.Check)
		}
	}
	return strings.Join(checks, " ")
}

func TestSoundAdapter(t *testing.T) { channeltest.Run(t, config("")) }

func TestEachFlawFailsItsProof(t *testing.T) {
	flaws := map[string]string{
		"":                              "",
		"is rate limited":               "",
		"finalizes late":                "",
		"invents a capability":          "profile",
		"is away":                       "ping",
		"panics":                        "send",
		"posts nothing":                 "send",
		"posts twice":                   "send",
		"invents ids":                   "send",
		"mangles text":                  "send",
		"finalizes with a second send":  "send",
		"reorders":                      "parts",
		"deduplicates by delivery":      "parts",
		"deduplicates by text":          "parts stored_file reconcile",
		"truncates":                     "max_length",
		"drops the anchor":              "reply_to",
		"drops the thread":              "thread",
		"drops media":                   "media stored_file",
		"probes by posting":             "probe",
		"shows an upload":               "stored_file",
		"renames files":                 "stored_file",
		"fetches a login page":          "fetch",
		"drops buttons":                 "buttons",
		"reports a click by its label":  "buttons",
		"keeps buttons in an edit":      "buttons",
		"refuses a repeated reaction":   "react",
		"mentions nobody":               "mention",
		"lets the text mention":         "mention",
		"ignores templates":             "template",
		"always notifies":               "silent",
		"never notifies":                "silent",
		"never types":                   "typing",
		"edits by posting":              "edit",
		"refuses a repeated edit":       "edit",
		"deletes nothing":               "delete",
		"deletes everything":            "delete",
		"finds everything":              "reconcile",
		"finds nothing":                 "reconcile lost_answer",
		"reconciles by posting":         "reconcile lost_answer",
		"ignores the key":               "idempotency lost_answer",
		"leaves a refusal unclassified": "rejected",
		"ignores the deadline":          "deadline",
		"posts late and denies it":      "deadline",
		"hangs":                         "deadline",
		"admits all in live":            "admission_live",
		"admits all in recovery":        "admission_recovery",
		"admits nothing":                "admission_live admission_recovery",
		"denies a lost send":            "lost_answer",
		"retries by itself":             "lost_answer",
	}
	failed := map[string]bool{}
	for flaw, want := range flaws {
		synctest.Test(t, func(t *testing.T) {
			findings := channeltest.Check(t.Context(), config(flaw))
			if got := checksAt("error", findings); got != want || checksAt("unverified", findings) != "" {
				t.Errorf("an adapter that %s fails %q, want %q: %+v", flaw, got, want, findings)
			}
			time.Sleep(2 * time.Hour) // on the fake clock; the call that hangs ends
		})
		for check := range strings.FieldsSeq(want) {
			failed[check] = true
		}
	}
	for _, f := range channeltest.Check(t.Context(), config("")) {
		if !failed[f.Check] {
			t.Errorf("no flaw shows that %s can fail", f.Check)
		}
	}
}

func TestWhatCannotBeSeenIsUnverified(t *testing.T) {
	findings := channeltest.Check(t.Context(), channeltest.Config{Adapter: config("").Adapter, To: "c1"})
	if ok, failed := checksAt("ok", findings), checksAt("error", findings); ok != "profile ping" || failed != "" {
		t.Errorf("passed %q and failed %q: %+v", ok, failed, findings)
	}
}

func TestDeclaredButMissing(t *testing.T) {
	c := channeltest.Config{Adapter: channel.SendFunc(nil), To: "c1", Profile: &channel.Profile{Capabilities: []schemas.Capability{"edit"}}}
	if got := checksAt("error", channeltest.Check(t.Context(), c)); got != "profile" {
		t.Errorf("failed %q, want profile", got)
	}
}

func TestAccountOptions(t *testing.T) {
	type options struct {
		Token string        `yaml:"token"`
		Poll  time.Duration `yaml:"poll"`
		Kept  int           `yaml:"kept"`
	}
	for yaml, want := range map[string]options{
		"":                       {Kept: 1},
		"token: abc\npoll: 2s\n": {"abc", 2 * time.Second, 1},
		"{token: 123}":           {Token: "123", Kept: 1},
	} {
		got := options{Kept: 1}
		if err := channeltest.Account(t, yaml).Options.Decode(&got); err != nil || got != want {
			t.Errorf("%q: %+v, %v; want %+v", yaml, got, err, want)
		}
	}
	if err := channeltest.Account(t, "tokn: abc").Options.Decode(&options{}); err == nil || !strings.Contains(err.Error(), "tokn") {
		t.Errorf("an unknown key gave %v", err)
	}
}

func TestInbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inbox, full := channeltest.NewInbox(), errors.New("full")
		refused := inbox.Fail(full)
		if err := inbox.Accept(t.Context(), []byte("0"), channel.Raw{Data: []byte("lost")}); !errors.Is(err, full) {
			t.Errorf("Accept gave %v", err)
		}
		<-refused
		inbox.Fail(nil)
		time.AfterFunc(time.Second, func() {
			_ = inbox.Accept(t.Context(), []byte("1"), channel.Raw{Data: []byte("a")})
			_ = inbox.Accept(t.Context(), nil, channel.Raw{Data: []byte("b")})
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var got []string
		for raw, err := inbox.Next(ctx); err == nil; raw, err = inbox.Next(ctx) {
			got = append(got, string(raw.Data))
		}
		checkpoint, _ := inbox.Checkpoint(t.Context())
		if diff := cmp.Diff([]string{"a", "b", "1"}, append(got, string(checkpoint))); diff != "" {
			t.Error(diff)
		}
	})
}
