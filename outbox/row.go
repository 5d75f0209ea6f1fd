package outbox

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Bounds on what a row keeps.
const (
	maxAttempts   = 32
	maxResults    = 16 // before they spill into a key of their own
	maxErrorBytes = 512
	maxCodeBytes  = 64
)

// millis is a Unix time in milliseconds. Zero is no time.
type millis int64

func toMillis(t time.Time) millis {
	if t.IsZero() {
		return 0
	}
	return millis(t.UnixMilli())
}

// notBefore rounds up, so that a wait is never cut short.
func notBefore(t time.Time) millis { return toMillis(t.Add(time.Millisecond - 1)) }

func (ms millis) time() time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(ms)).UTC()
}

// delivery is a row, as its two keys hold it.
type delivery struct {
	id    string
	body  `json:"-"`
	state `json:"-"`
	// filed is what the counters and indexes now say of it.
	filed filing
	// front is true if it is known to be the first of its lane, which spares a read.
	front bool
}

// body is the part of a row that only a hook's rewrite, a preview or erase changes.
type body struct {
	Channel string            `json:"c"`
	Account string            `json:"a"`
	Plan    schemas.ReplyPlan `json:"p"`
	// Origin is the inbound message's account, and Conversation its conversation, where the reply's differ.
	Origin       string `json:"o,omitempty"`
	Conversation string `json:"v,omitempty"`
	Ref          string `json:"r,omitempty"`
	MessageID    string `json:"m,omitempty"`
	SenderID     string `json:"s,omitempty"`
	SessionKey   string `json:"k,omitempty"`
	Traceparent  string `json:"tp,omitempty"`
	// Accepted is in microseconds, as in a record.
	Accepted int64  `json:"ac,omitempty"`
	Created  millis `json:"n"`
	// Until is a send request's own expires_at.
	Until millis `json:"u,omitempty"`

	Payload schemas.Payload `json:"pl"`
	// Agent names the agent of the run. Author is a send request's, unless that is just the system.
	Agent  string          `json:"ag,omitempty"`
	Author *schemas.Author `json:"au,omitempty"`
	// Record is true for a send request that joins the session of its destination.
	Record bool `json:"rc,omitempty"`
	// Closes is the question whose buttons this delivery replaces, by an edit of the message MessageID.
	Closes    string          `json:"cl,omitempty"`
	FromAgent bool            `json:"g,omitempty"`
	Context   json.RawMessage `json:"x,omitempty"`
}

// state is the part of a row that each step rewrites.
type state struct {
	Status  schemas.DeliveryStatus `json:"s"`
	Reason  string                 `json:"r,omitempty"`
	Code    string                 `json:"c,omitempty"`
	Error   string                 `json:"e,omitempty"`
	Updated millis                 `json:"u"`
	// It expires at Expires if the sender set that, and else the account's expire_after from Fresh.
	Expires millis `json:"x,omitempty"`
	Fresh   millis `json:"g,omitempty"`
	// Due is when it joined its lane, and NextAt when its alarm rings.
	Due    millis `json:"d,omitempty"`
	NextAt millis `json:"n,omitempty"`
	// Boot is the machine's when the delivery was last admitted.
	Boot uint64 `json:"b,omitempty"`
	// Ticket counts the times that it joined its lane. A lane can't drop an item
	// from its middle, so an item counts only while InLane holds and the tickets agree.
	Ticket uint64 `json:"t,omitempty"`
	InLane bool   `json:"l,omitempty"`

	// Hooked is how many of the deciding hooks are settled, and Hook the one that stopped it.
	Hooked int          `json:"k,omitempty"`
	Hook   schemas.Hook `json:"h,omitempty"`
	layout

	// Next is the first part with no receipt. Tries counts its attempts, and Retries those that used a retry.
	Next     int       `json:"i,omitempty"`
	Tries    int       `json:"y,omitempty"`
	Retries  int       `json:"z,omitempty"`
	Attempts []attempt `json:"a,omitempty"`
	Results  []result  `json:"o,omitempty"`
	Spilled  int       `json:"sp,omitempty"`
	// PartlyVisible is true while part Next is partly visible.
	PartlyVisible bool `json:"to,omitempty"`
	// Dispatched is true while a message_sent is owed.
	Dispatched bool      `json:"di,omitempty"`
	Doubt      *doubt    `json:"do,omitempty"`
	Preview    *preview  `json:"pr,omitempty"`
	Upload     *upload   `json:"up,omitempty"`
	Question   *question `json:"qu,omitempty"`

	// Reach has the platform's later reports. Round counts the resends that followed a reported failure.
	Reach  []partReach `json:"rh,omitempty"`
	Round  int         `json:"ro,omitempty"`
	Resend *resend     `json:"rs,omitempty"`
	// Recorded is true once a send request has joined its conversation, and MarkedUnseen while that says it wasn't seen.
	Recorded     bool `json:"rd,omitempty"`
	MarkedUnseen bool `json:"mu,omitempty"`

	// Job is the last replay that it joined, and InJob true while that waits for its end.
	Job    string `json:"j,omitempty"`
	InJob  bool   `json:"ij,omitempty"`
	Erased bool   `json:"er,omitempty"`
}

// work is what a flight does. Those that are calls of the connector are stored in attempts.
type work string

const (
	sendPart    work = ""
	editPart    work = "edit" // turns the preview into part 0
	postPreview work = "preview"
	editPreview work = "refresh"
	dropPreview work = "delete"
	reconcile   work = "reconcile"
	react       work = "react"
	editButtons work = "close" // replaces the buttons of a closed question
	uploadFile  work = "upload"
	prepare     work = "prepare" // a hook, or rendering
)

// repeatable reports whether a call does no harm if it is made twice, so that a lost answer leaves no doubt.
func (w work) repeatable() bool {
	return w == dropPreview || w == react || w == editButtons || w == uploadFile
}

type attempt struct {
	Work    work   `json:"w,omitempty"`
	Part    int    `json:"p,omitempty"`
	Round   int    `json:"r,omitempty"`
	Started millis `json:"b"`
	// Deadline is kept only while the attempt is open.
	Deadline millis                `json:"d,omitempty"`
	Ended    millis                `json:"n,omitempty"`
	Status   schemas.AttemptStatus `json:"s,omitempty"`
	Code     string                `json:"c,omitempty"`
	Error    string                `json:"e,omitempty"`
}

// result is a part that is visible.
type result struct {
	Part   int      `json:"p,omitempty"`
	IDs    []string `json:"i,omitempty"`
	Thread string   `json:"h,omitempty"`
	// Text is set if the platform changed it, and Kind unless it is text.
	Text string `json:"t,omitempty"`
	Kind string `json:"k,omitempty"`
	// Anchored is true if the part was sent as a reply to the plan's message.
	Anchored bool   `json:"a,omitempty"`
	At       millis `json:"n"`
}

func groupOf(channelName, account string) string { return channelName + "." + account }

func (b *body) group() string { return groupOf(b.Channel, b.Account) }

func (b *body) lane() queue.Lane {
	return queue.Lane{Group: b.group(), Key: step.Key(b.Plan.To, b.Plan.ThreadID)}
}

func (b *body) destination() channel.Destination {
	return channel.Destination{Channel: b.Channel, Account: b.Account, To: b.Plan.To, ThreadID: b.Plan.ThreadID}
}

// key is the idempotency key of a call. A preview has its own, so that a
// connector won't take the final message for a repeat of it.
func (d *delivery) key(w work, part int) string {
	switch w {
	case postPreview:
		return d.id + ":preview"
	case dropPreview:
		return d.id + ":delete"
	case editPreview:
		return d.id + ":preview:" + strconv.Itoa(d.Preview.Revision)
	}
	return partKey(d.id, part, d.Round)
}

func partKey(id string, part, round int) string {
	key := id + ":" + strconv.Itoa(part)
	if round > 0 {
		key += ":" + strconv.Itoa(round)
	}
	return key
}

// open returns the attempt that has no outcome yet, or nil.
func (s *state) open() *attempt {
	if n := len(s.Attempts); n > 0 && s.Attempts[n-1].Status == "" {
		return &s.Attempts[n-1]
	}
	return nil
}

// begin adds an attempt. The first and the latest ones are kept.
func (s *state) begin(a attempt) {
	if len(s.Attempts) >= maxAttempts {
		s.Attempts = append(s.Attempts[:1], s.Attempts[2:]...)
	}
	a.Round = s.Round
	s.Attempts = append(s.Attempts, a)
}

func (a *attempt) close(now time.Time, answer *schemas.ConnectorAnswer) {
	a.Deadline, a.Ended, a.Status, a.Code, a.Error = 0, toMillis(now), answer.Status, answer.Code, answer.Error
}

// visible reports whether any part has a receipt.
func (s *state) visible() bool { return len(s.Results) > 0 }

// complete reports whether no part is left to send.
func (s *state) complete() bool {
	return s.Doubt == nil && ((s.Parts > 0 && s.Next == s.Parts) || s.discarded())
}

// expiry is zero if the delivery has none: it has ended, waits for approval, or its account is gone.
func (s *state) expiry(settings *roster.Account) millis {
	if s.Expires != 0 || s.Fresh == 0 || settings == nil {
		return s.Expires
	}
	return s.Fresh + millis(settings.Delivery.ExpireAfter.Milliseconds())
}

func (s *state) expired(a *account, now time.Time) bool {
	expiry := s.expiry(a.settings)
	return expiry != 0 && toMillis(now) >= expiry
}

// settled reports whether a row with this status may be forgotten in time.
func settled(status schemas.DeliveryStatus) bool {
	return status == schemas.Sent || status == schemas.Suppressed || status == schemas.Cancelled
}

// listedAs returns the status under which operators find a delivery: one that has failed since it was sent is among the failed.
func (s *state) listedAs() schemas.DeliveryStatus {
	if s.undelivered() {
		return schemas.Failed
	}
	return s.Status
}

func (s *state) settled() bool { return settled(s.listedAs()) }

// statusOfFailure returns the end that is true of what may be visible, for a delivery that can't go on.
func (s *state) statusOfFailure() schemas.DeliveryStatus {
	switch {
	case s.Doubt != nil:
		return schemas.Unknown
	case s.visible():
		return schemas.PartialFailed
	}
	return schemas.Failed
}

// needsPerson reports whether a status is an end that an operator can replay.
func needsPerson(status schemas.DeliveryStatus) bool {
	return status == schemas.Failed || status == schemas.PartialFailed || status == schemas.Unknown
}

// safeCode makes a connector's code fit for stage events and metrics: its first word, in ASCII.
func safeCode(code string) string {
	code = strings.TrimSpace(code)
	end := strings.IndexFunc(code, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.", r)
	})
	if end < 0 {
		end = len(code)
	}
	return code[:min(end, maxCodeBytes)]
}
