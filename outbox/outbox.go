package outbox

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Env is what the outbox needs from outside its own state.
type Env struct {
	Roster *roster.Live
	// LastRoute finds the session that a send request names.
	LastRoute func(sessionKey string) (schemas.Session, bool)
	// RecordState is the committed state of the stage record, which reads the outbox's feed.
	RecordState step.Reader
}

// The outbox's state. A reply that is sent at once leaves only a body, a state and an echo.
const (
	bodyPrefix     = "d" // id: what is sent and where; written once
	statePrefix    = "s" // id: how far it has come
	chunkPrefix    = "p" // id, number: a rendered part that differs from the body's text
	spillPrefix    = "r" // id, number: the older results of a delivery with many parts
	indexPrefix    = "n" // id: the status of a delivery that needs a person, or waits for more than its place
	delayedPrefix  = "z" // account, due, id: the deliveries that are retrying
	latePrefix     = "x" // time, id: settled rows that the sweep by id won't come to
	countPrefix    = "a" // account: deliveries by status
	causePrefix    = "c" // account, status, reason, code: a count
	outagePrefix   = "h" // account: why the whole account waits
	denyPrefix     = "y" // destination: rules
	typingPrefix   = "t" // ref
	jobPrefix      = "j" // job
	joinedPrefix   = "w" // job, id: a delivery that waits to be replayed
	lanePrefix     = "q"
	alarmPrefix    = "l"
	echoPrefix     = "e"
	batchPrefix    = "k"
	earlyPrefix    = "g" // reports on messages whose send has had no answer yet
	takeoverPrefix = "m" // session: when a person took it over
	refusedPrefix  = "f" // id: a reply that admission turned away before it had a row

	pauseKey = "P"
	bootKey  = "B"
	sweptKey = "S"
)

// machine keeps in memory only what a restart can do without: calls under way, and caches.
type machine struct {
	env                     Env
	lanes                   *queue.Queue
	alarms                  *queue.Schedule
	echoes                  queue.Recent
	batches                 queue.Recent
	earlyReports, takeovers queue.Recent

	// boot counts starts. A row that was admitted in another is put to admission again.
	boot     uint64
	roster   *roster.Roster // as Pump last saw it
	accounts map[string]*account
	hooks    [len(decidingHooks)]hookPeer
	flights  map[string]*flight // by delivery id
	effects  uint64             // numbers the keys of effects

	// rows spares Pump and the ends of flights a decode. Steps that can be
	// rolled back never read it, and saving another copy of a row drops the entry.
	rows  map[string]*delivery
	fresh []string // the entries that new rows made, oldest first
	// newest is at or after every row's id, so a later id is new without a read.
	newest string

	pauses    rules
	pauseData []byte
	drained   bool

	typists     map[string]*typist
	typingMoved []string
	review      review
	// The retention sweep has passed the ids below swept, and won't reach those above horizon in time.
	swept, horizon string
}

// Unit returns the outbox with its ops.
func Unit(env Env) step.Unit {
	m := &machine{
		env: env, lanes: queue.New(lanePrefix),
		accounts: map[string]*account{}, flights: map[string]*flight{}, rows: map[string]*delivery{}, typists: map[string]*typist{},
	}
	m.alarms = queue.NewSchedule(alarmPrefix, m.endWait)
	m.echoes = queue.Recent{Prefix: echoPrefix, Retention: func() time.Duration { return env.Roster.Load().Config.Retention.Dedupe }}
	m.batches = queue.Recent{Prefix: batchPrefix, Retention: func() time.Duration {
		keep := env.Roster.Load().Config.Retention
		return min(keep.Dedupe, keep.Settled) // a key must not outlive the rows that it answers with
	}}
	m.earlyReports = queue.Recent{Prefix: earlyPrefix, Retention: func() time.Duration { return earlyReportRetention }}
	m.takeovers = queue.Recent{Prefix: takeoverPrefix, Retention: func() time.Duration { return takeoverRetention }}

	unit := step.Unit{
		Stage: record.Outbox, Machine: m, NeededFiles: neededFiles,
		Commands: map[string]step.Command{ops.Send: m.send, ops.Suspect: m.suspect},
		Queries:  map[string]step.Query{ops.Batch: m.batch, ops.OutboxList: m.list, ops.OutboxCauses: causes, ops.ReplayList: listJobs},
	}
	for name, op := range map[string]step.Change{
		ops.OutboxReplay: m.replay, ops.ReplayCancel: cancelJobs, ops.Erase: m.erase,
		ops.OutboxResolve: m.resolve, ops.OutboxCancel: m.cancel, ops.OutboxApprove: m.approve,
		ops.OutboxPause: m.pause, ops.OutboxResume: m.pause, ops.OutboxDeny: m.deny, ops.OutboxAllow: m.deny,
	} {
		unit.AddChange(name, op)
	}
	return unit
}

// Sent reports whether the outbox, whose state r reads, posted the platform message messageID in the conversation to
// within the retention. It also returns the delivery that the message is a part of, and its thread. Both are empty for a preview.
func Sent(r step.Reader, retention time.Duration, now time.Time, channel, account, to, messageID string) (deliveryID, threadID string, sent bool) {
	echoes := queue.Recent{Prefix: echoPrefix, Retention: func() time.Duration { return retention }}
	partKey, sent := echoes.Get(r, now, step.Key(channel, account, to, messageID))
	deliveryID, _, _ = strings.Cut(string(partKey), ":")
	if deliveryID == "" {
		return "", "", sent
	}
	if d, _ := read(r, deliveryID); d != nil { // without its row, the thread is not known
		threadID = d.Plan.ThreadID
	}
	return deliveryID, threadID, true
}

// PauseAll pauses every account until outbox.resume. A restore calls it,
// because what was sent after the backup would be sent again.
func PauseAll(tx step.Tx) error {
	step.Save(tx, pauseKey, &rules{{On: true}})
	return nil
}

// Start reads no delivery: Pump and the review come to each in its time.
func (m *machine) Start(tx step.Tx) error {
	m.boot, _ = binary.Uvarint(tx.Get(bootKey))
	m.boot++
	tx.Set(bootKey, binary.AppendUvarint(nil, m.boot))
	for i, hook := range decidingHooks {
		m.hooks[i].Peer = queue.Peer{Key: "hook " + string(hook), Log: m.env.Roster.Load().Log.With("hook", hook)}
	}
	for key := range tx.Scan(statePrefix, step.End(statePrefix), step.Descending) {
		m.newest = key[len(statePrefix):]
		break
	}
	m.lanes.Start(tx)
	m.alarms.Start(tx)
	for _, recent := range []queue.Recent{m.echoes, m.batches, m.earlyReports, m.takeovers} {
		recent.Start(tx)
	}
	if m.env.RecordState != nil {
		queue.OutboxFeed.Start(tx, m.env.RecordState)
	}
	m.startSweep(tx)
	m.stopTypists(tx)
	m.startJobs(tx)
	return nil
}
