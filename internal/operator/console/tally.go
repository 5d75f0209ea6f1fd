package console

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxWindow is the longest window, in seconds. The ring also has room for clocks that run ahead.
	maxWindow, maxLead = 900, 60
	// chartPoints is about how many points a window is cut into.
	chartPoints = 60
	// rateSeconds is what a stage's rate is averaged over.
	rateSeconds = 5
	// maxReasons bounds the reasons that one second keeps apart: connectors make up their own.
	maxReasons = 64
	// Durations are counted in buckets that are 9% wide, up to nine hours.
	bucketsPerDoubling, latencyBuckets = 8, 200
)

// Activity is what the stage events of all nodes show about the recent past.
type Activity struct {
	// From is where the figures start. It is inside the window when the past was too large to read back.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Stages holds the nine stages and the outbox, in order.
	Stages []StageActivity `json:"stages"`
	Points []Point         `json:"points"`
	// Latency is that of the whole window, if any event was finalized in it.
	Latency *Latency `json:"latency,omitempty"`
	// Tokens holds what each agent reported of its use in the window.
	Tokens map[string]schemas.Usage `json:"tokens"`
}

// StageActivity counts one stage's events. For the outbox, those are the deliveries that ended.
type StageActivity struct {
	Stage string `json:"stage"`
	// Rate is per second, over the last five.
	Rate  float64 `json:"rate"`
	Total int     `json:"total"`
	// Reasons says why events ended at this stage, or deliveries were not sent, most frequent first.
	Reasons []ReasonCount `json:"reasons"`
}

// ReasonCount counts the stage events that have the same event and reason.
type ReasonCount struct {
	Event  string `json:"event"`
	Reason string `json:"reason"`
	Count  int    `json:"count"`
}

// Point counts what happened in the seconds from its time on.
type Point struct {
	Time    time.Time `json:"time"`
	Seconds int       `json:"seconds"`
	// Received counts ingest's events, and Sent the deliveries that were sent.
	Received int `json:"received"`
	Sent     int `json:"sent"`
	// Done, Handled, Drop and Error count finalize's events.
	Done    int      `json:"done"`
	Handled int      `json:"handled"`
	Drop    int      `json:"drop"`
	Error   int      `json:"error"`
	Latency *Latency `json:"latency,omitempty"`
}

// Latency is the time from an event's acceptance to its outcome, in milliseconds, to within 5%.
type Latency struct {
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}

type histogram [latencyBuckets]int

func (h *histogram) observe(ms int64) {
	bucket := 0
	if ms > 0 {
		bucket = min(1+int(math.Round(bucketsPerDoubling*math.Log2(float64(ms)))), latencyBuckets-1)
	}
	h[bucket]++
}

func (h *histogram) add(other *histogram) {
	for i, n := range other {
		h[i] += n
	}
}

func (h *histogram) latency() *Latency {
	total := 0
	for _, n := range h {
		total += n
	}
	if total == 0 {
		return nil
	}
	percentile := func(p int) float64 {
		bucket := 0
		for seen := h[0]; seen*100 < p*total; seen += h[bucket] {
			bucket++
		}
		if bucket == 0 {
			return 0
		}
		return math.Round(math.Exp2(float64(bucket-1) / bucketsPerDoubling))
	}
	return &Latency{percentile(50), percentile(95), percentile(99)}
}

type reasonKey struct {
	stage         record.Stage
	event, reason string
}

// second is all that is kept of one second's stage events.
type second struct {
	unix                             int64
	events                           [record.Stages]int
	sent, done, handled, drop, error int
	reasons                          map[reasonKey]int
	durations                        histogram
	tokens                           map[string]schemas.Usage
}

// tally counts stage events by the second in which they happened. Its size doesn't depend on their number.
type tally struct {
	mu   sync.Mutex
	ring [maxWindow + maxLead]second
	// from is the first second that is whole.
	from int64
	// seen, while the past is read back, holds the messages counted so far: some come both ways.
	seen map[uint64]bool
	seed maphash.Seed
}

func newTally(now time.Time) *tally {
	return &tally{from: now.Unix(), seen: map[uint64]bool{}, seed: maphash.MakeSeed()}
}

// at returns a second's counts, or nil if the ring has no place for it.
func (t *tally) at(unix int64, now time.Time) *second {
	if unix < now.Unix()-maxWindow || unix >= now.Unix()+maxLead {
		return nil
	}
	s := &t.ring[unix%int64(len(t.ring))]
	if s.unix != unix {
		*s = second{unix: unix}
	}
	return s
}

// None of these can occur inside a JSON string, where quotes are escaped.
var timeField, doneField, usageField = []byte(`"time":"`), []byte(`"event":"done"`), []byte(`"usage":{`)

// add counts one message of stage events.
func (t *tally) add(subject string, message []byte, now time.Time) {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 5 {
		return
	}
	stage, ok := record.ParseStage(tokens[2])
	if !ok {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen != nil {
		hash := maphash.Bytes(t.seed, message)
		if t.seen[hash] {
			return
		}
		t.seen[hash] = true
	}
	if stage < record.Finalize && bytes.Count(message, doneField) == bytes.Count(message, timeField) && !bytes.Contains(message, usageField) {
		t.addPassed(stage, message, now)
		return
	}
	var events []countedEvent
	_ = codec.Unmarshal(message, &events) // what is not an array of events was not published by chatweir
	for _, event := range events {
		if s := t.at(event.Time.Unix(), now); s != nil {
			s.count(stage, event)
		}
	}
}

// addPassed counts events that all passed a stage. Most do, and only their times matter, so they aren't decoded.
func (t *tally) addPassed(stage record.Stage, message []byte, now time.Time) {
	const toSeconds = "2006-01-02T15:04:05"
	var (
		last []byte
		s    *second
	)
	for {
		_, message, _ = bytes.Cut(message, timeField)
		if len(message) < len(toSeconds) {
			return
		}
		if stamp := message[:len(toSeconds)]; !bytes.Equal(stamp, last) {
			at, _ := time.Parse(toSeconds, string(stamp)) // the zero time has no place in the ring
			last, s = stamp, t.at(at.Unix(), now)
		}
		if s != nil {
			s.events[stage]++
		}
	}
}

// deliveryEnds are the outbox's events that end a delivery. It also reports replays, reach and questions.
var deliveryEnds = []schemas.DeliveryStatus{schemas.Sent, schemas.Suppressed, schemas.PartialFailed, schemas.Failed, schemas.Unknown, schemas.Cancelled}

// countedEvent is what is read of a [schemas.StageEvent].
type countedEvent struct {
	Time       time.Time     `json:"time"`
	Event      string        `json:"event"`
	Reason     string        `json:"reason"`
	DurationMS int64         `json:"duration_ms"`
	Agent      string        `json:"agent"`
	Usage      schemas.Usage `json:"usage"`
}

func (s *second) count(stage record.Stage, e countedEvent) {
	status := schemas.DeliveryStatus(e.Event)
	if stage == record.Outbox && !slices.Contains(deliveryEnds, status) {
		return
	}
	// The stages also report on sessions and questions, which are no events on their way through.
	if stage != record.Outbox && !slices.Contains([]string{schemas.EventDone, schemas.EventHandled, schemas.EventDrop, schemas.EventError}, e.Event) {
		return
	}
	if stage == record.Dispatch && e.Usage.Total() > 0 {
		if s.tokens == nil {
			s.tokens = map[string]schemas.Usage{}
		}
		s.tokens[e.Agent] = s.tokens[e.Agent].Plus(e.Usage)
	}
	s.events[stage]++
	switch {
	case stage == record.Finalize:
		s.durations.observe(e.DurationMS)
		switch e.Event {
		case schemas.EventDone:
			s.done++
		case schemas.EventHandled:
			s.handled++
		case schemas.EventDrop:
			s.drop++
		default:
			s.error++
		}
	case status == schemas.Sent:
		s.sent++
	case e.Event != schemas.EventDone:
		if s.reasons == nil {
			s.reasons = map[reasonKey]int{}
		}
		key := reasonKey{stage, e.Event, e.Reason}
		if s.reasons[key] == 0 && len(s.reasons) >= maxReasons {
			key = reasonKey{stage, schemas.EventDrop, "other"}
		}
		s.reasons[key]++
	}
}

// activity sums up the window, in seconds, that ends with the last whole second before now.
func (t *tally) activity(window int64, now time.Time) Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	to, step := now.Unix(), (window+chartPoints-1)/chartPoints
	from := min(max(to-window, t.from), to)
	a := Activity{From: time.Unix(from, 0).UTC(), To: time.Unix(to, 0).UTC(), Points: []Point{}, Tokens: map[string]schemas.Usage{}}
	for stage := range record.Stages {
		a.Stages = append(a.Stages, StageActivity{Stage: stage.String(), Reasons: []ReasonCount{}})
	}
	var whole histogram
	reasons := map[reasonKey]int{}
	for unix := from; unix < to; {
		// Points start at multiples of the step, so that a chart moves without changing shape.
		point, end := Point{Time: time.Unix(unix, 0).UTC()}, min((unix/step+1)*step, to)
		var durations histogram
		for ; unix < end; unix++ {
			s := t.at(unix, now)
			point.Seconds, point.Received, point.Sent = point.Seconds+1, point.Received+s.events[record.Ingest], point.Sent+s.sent
			point.Done, point.Handled, point.Drop, point.Error = point.Done+s.done, point.Handled+s.handled, point.Drop+s.drop, point.Error+s.error
			durations.add(&s.durations)
			for stage, n := range s.events {
				if a.Stages[stage].Total += n; unix >= to-rateSeconds {
					a.Stages[stage].Rate += float64(n) / float64(min(rateSeconds, to-from))
				}
			}
			for agent, used := range s.tokens {
				a.Tokens[agent] = a.Tokens[agent].Plus(used)
			}
			for key, n := range s.reasons {
				reasons[key] += n
			}
		}
		whole.add(&durations)
		point.Latency = durations.latency()
		a.Points = append(a.Points, point)
	}
	a.Latency = whole.latency()
	for key, n := range reasons {
		a.Stages[key.stage].Reasons = append(a.Stages[key.stage].Reasons, ReasonCount{key.event, key.reason, n})
	}
	for i := range a.Stages {
		counts := a.Stages[i].Reasons
		slices.SortFunc(counts, func(a, b ReasonCount) int {
			return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Event, b.Event))
		})
		a.Stages[i].Reasons = counts[:min(len(counts), maxReasons)]
	}
	return a
}
