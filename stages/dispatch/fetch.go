package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

const (
	// downloadsPerAccount bounds the downloads that one account has under way.
	downloadsPerAccount = 32
	// A try may take downloadTime, and a second more for each slowestRate bytes of the file.
	downloadTime = 2 * time.Minute
	slowestRate  = 128 << 10
	// maxDownloadPause bounds a pause that the platform asks for.
	maxDownloadPause = time.Minute
	// reuseFilesFor is how long a thread may be quiet before its starter's files are fetched again, since they may have expired.
	reuseFilesFor = time.Hour
)

// downloadPauses are the pauses after a message's failed tries. When they are used up, each further failure gives a file up.
var downloadPauses = []time.Duration{time.Second, 3 * time.Second, 9 * time.Second, 15 * time.Second, 15 * time.Second}

// fetcher downloads the files of admitted messages. It has a queue of its own, with a lane for
// each session, so a download begins as its message arrives, whether or not the agent is there, takes
// none of the agent's slots, and holds up no other session. A run waits parked until its files have come.
type fetcher struct {
	m       *dispatcher
	lanes   *queue.Queue
	backoff *queue.Schedule
	// underWay holds the lanes whose first download has an effect, and perAccount counts them.
	underWay   map[queue.Lane]bool
	perAccount map[string]int
}

// download is an item in the fetcher's queue: the files of one message that are still to come.
type download struct {
	Channel      string `json:"channel"`
	Account      string `json:"account"`
	Conversation string `json:"conversation"`
	Sender       string `json:"sender"`
	Ref          string `json:"ref"`

	Files      []wantedFile `json:"files"`
	Recipients []recipient  `json:"recipients"`
	Failures   int          `json:"failures,omitempty"`
}

// wantedFile is a file on its platform, and who sent it in which message.
type wantedFile struct {
	File      schemas.Media `json:"file"`
	Sender    string        `json:"sender"`
	MessageID string        `json:"message_id"`
}

// recipient is a session whose conversation gets the files, and the run that waits for them if there is one.
type recipient struct {
	SessionID string `json:"session_id"`
	RunID     string `json:"run_id,omitempty"`
	// Lane is by laneName. It is bytes since a session's key need not be text.
	Lane []byte `json:"lane,omitempty"`
}

// fetched is the row to which a run's files are brought.
type fetched struct {
	Files []schemas.Media `json:"files,omitempty"`
	// Done is true once no more will come, and Parked while the run's lane waits for that.
	Done   bool `json:"done,omitempty"`
	Parked bool `json:"parked,omitempty"`
}

func newFetcher(m *dispatcher) *fetcher {
	lanes := queue.New(downloadPrefix)
	return &fetcher{
		m: m, lanes: lanes, backoff: unparking(downloadBackoffPrefix, lanes),
		underWay: map[queue.Lane]bool{}, perAccount: map[string]int{},
	}
}

func (f *fetcher) start(tx step.Tx) {
	f.lanes.Start(tx)
	f.backoff.Start(tx)
}

func downloadLane(run *run) queue.Lane {
	return queue.Lane{Group: run.event.Channel + "." + run.event.Account, Key: run.facts.SessionID}
}

// wantedFiles returns the files of the run's message, and of those that it quotes, that are still on the platform.
func (run *run) wantedFiles() (wanted []wantedFile) {
	want := func(files []schemas.Media, sender, messageID string) {
		for _, file := range files {
			if file.NeedsFetch() && !slices.ContainsFunc(wanted, func(w wantedFile) bool { return w.File.Handle == file.Handle }) {
				wanted = append(wanted, wantedFile{File: file, Sender: sender, MessageID: messageID})
			}
		}
	}
	if run.prompt != nil {
		want(run.prompt.Media, run.event.SenderID, run.event.MessageID)
		fit.ChangeExcerpts(run.prompt.Supplemental, func(excerpt *schemas.Excerpt) { want(excerpt.Media, excerpt.Sender.ID, excerpt.ID) })
	}
	return wanted
}

// reuseStarterFiles spares a thread's starter, which comes with each message of the thread, a download each time.
func (run *run) reuseStarterFiles(tx step.Tx) {
	if run.prompt.Supplemental == nil || run.prompt.Supplemental.ThreadStarter == nil {
		return
	}
	starter := run.prompt.Supplemental.ThreadStarter
	if !slices.ContainsFunc(starter.Media, schemas.Media.NeedsFetch) {
		return
	}
	if files := conversation.StarterFiles(tx, run.facts.SessionID, starter, tx.Now().Add(-reuseFilesFor)); files != nil {
		starter.Media = files
		run.event.SetPrompt(run.prompt)
	}
}

// add queues the download of one message's files, for each session that it has arrived in. An arrival with no run id starts no run.
func (f *fetcher) add(tx step.Tx, arrivals []*run) {
	first := arrivals[0]
	wanted, event := first.wantedFiles(), first.event
	if len(wanted) == 0 || (first.runID == "" && f.m.Roster.Load().Config.Session.Keep == 0) {
		return
	}
	item := &download{
		Channel: event.Channel, Account: event.Account, Conversation: event.ConversationID, Sender: event.SenderID, Ref: event.Ref, Files: wanted,
	}
	for _, run := range arrivals {
		item.Recipients = append(item.Recipients, recipient{SessionID: run.facts.SessionID, RunID: run.runID, Lane: []byte(laneName(run.lane))})
		if run.runID != "" {
			run.flags |= fetching
			step.Save(tx, fetchedPrefix+run.runID, &fetched{})
		}
	}
	f.lanes.Push(tx, downloadLane(first), codec.Marshal(item))
}

// replaceFile returns the change that puts a fetched file in the place of its handle.
func replaceFile(result schemas.Media) func(*schemas.Media) bool {
	return func(file *schemas.Media) bool {
		if !file.NeedsFetch() || file.Handle != result.Handle {
			return false
		}
		messageID := file.MessageID
		*file = result
		file.MessageID = messageID
		return true
	}
}

// takeFetched puts the files that have come into the run's prompt.
func (run *run) takeFetched(r step.Reader) error {
	brought, err := step.Load[fetched](r, fetchedPrefix+run.runID)
	if brought == nil {
		return err
	}
	for _, result := range brought.Files {
		run.changeFiles(replaceFile(result))
	}
	run.awaitsFiles = !brought.Done
	return nil
}

// park takes a run's lane out of its agent's line until its files have come.
func (f *fetcher) park(tx step.Tx, run *run) {
	if brought, err := step.Load[fetched](tx, fetchedPrefix+run.runID); err == nil && brought != nil {
		brought.Parked = true
		step.Save(tx, fetchedPrefix+run.runID, brought)
	}
	f.m.lanes.Park(tx, run.lane)
}

func (f *fetcher) pump(tx step.Tx) error {
	for _, account := range f.lanes.Ready() {
		for f.perAccount[account] < downloadsPerAccount {
			lane, _, ok := f.lanes.Take(tx, account)
			if !ok {
				break
			}
			if err := f.withFirst(lane, f.begin)(tx); err != nil {
				return err
			}
		}
	}
	return nil
}

// withFirst returns a step that does work on a lane's first download. If that fails, the download is given up and its runs go on.
func (f *fetcher) withFirst(lane queue.Lane, work func(step.Tx, queue.Lane, *download)) step.Step {
	return func(tx step.Tx) error {
		item, err := step.Parse[download](f.lanes.First(tx, lane))
		return step.Isolate(tx, func(tx step.Tx) error {
			if err == nil {
				work(tx, lane, item)
			}
			return err
		}, func(tx step.Tx, cause error) error {
			f.release(tx, lane)
			f.m.KeepUnreadable(tx, nil, cause)
			if item == nil {
				item = new(download)
			}
			f.finish(tx, lane, item)
			return nil
		})
	}
}

func effectKey(lane queue.Lane) string { return "fetch " + laneName(lane) }

// begin starts a try at the first file of a download.
func (f *fetcher) begin(tx step.Tx, lane queue.Lane, item *download) {
	if len(item.Files) == 0 {
		f.finish(tx, lane, item)
		return
	}
	live, wanted := f.m.Roster.Load(), item.Files[0]
	var source channel.Fetcher
	if account := live.Account(item.Channel, item.Account); account != nil {
		source, _ = account.Adapter.(channel.Fetcher)
	}
	if source == nil || live.Files == nil {
		wanted.File.Error = schemas.MediaUnavailable
		f.settle(tx, lane, item, wanted.File, nil)
		return
	}
	f.underWay[lane] = true
	f.perAccount[lane.Group]++
	ended := func(result schemas.Media, err error) step.Step {
		result.Handle = wanted.File.Handle
		return f.withFirst(lane, func(tx step.Tx, lane queue.Lane, item *download) {
			f.release(tx, lane)
			f.settle(tx, lane, item, result, err)
		})
	}
	size := min(max(0, wanted.File.Size), int64(live.Config.Limits.File))
	tx.Wake(effectKey(lane), tx.Now().Add(downloadTime+time.Duration(size/slowestRate)*time.Second), ended(wanted.File, errors.New("timed out")))
	tx.Go(effectKey(lane), func(ctx context.Context, _ func(step.Step) error) step.Step {
		result := wanted.File
		err := guard.Call(func() (err error) {
			into := live.Files.For(item.Channel, item.Account).Of(item.Conversation, wanted.Sender)
			result, err = channel.FetchFile(ctx, source, into, wanted.File)
			return err
		})
		if err != nil && ctx.Err() != nil {
			return nil // cancelled, or the service is stopping
		}
		return ended(result, err)
	})
}

// settle takes the result of a try. err is a failure that may pass.
func (f *fetcher) settle(tx step.Tx, lane queue.Lane, item *download, result schemas.Media, err error) {
	if err != nil && item.Failures < len(downloadPauses) {
		pause := downloadPauses[item.Failures]
		if refusal, ok := errors.AsType[*channel.SendError](err); ok {
			pause = max(pause, min(refusal.RetryAfter, maxDownloadPause))
		}
		f.backoff.Add(tx, tx.Now().Add(pause), laneName(lane))
		item.Failures++
		f.lanes.SetFirst(tx, lane, codec.Marshal(item))
		f.lanes.Park(tx, lane)
		return
	}
	if err != nil {
		result.ID, result.Error = "", schemas.MediaUnavailable
	}
	if result.Error != "" {
		f.m.Roster.Load().Log.Warn("a message goes on without one of its files",
			"channel", item.Channel, "account", item.Account, "ref", item.Ref, "error", result.Error)
	}
	for _, to := range item.Recipients {
		f.m.rememberFile(tx, to.SessionID, replaceFile(result))
		f.changeFetched(tx, to, func(brought *fetched) { brought.Files = append(brought.Files, result) })
	}
	item.Files = item.Files[1:]
	if len(item.Files) == 0 {
		f.finish(tx, lane, item)
		return
	}
	f.lanes.SetFirst(tx, lane, codec.Marshal(item))
	f.lanes.Requeue(tx, lane)
}

// finish takes a lane's first download off, and lets its runs go on.
func (f *fetcher) finish(tx step.Tx, lane queue.Lane, item *download) {
	for _, to := range item.Recipients {
		f.changeFetched(tx, to, func(brought *fetched) {
			brought.Done = true
			if brought.Parked {
				f.m.lanes.Unpark(tx, parseLaneName(string(to.Lane)))
			}
		})
	}
	f.lanes.Done(tx, lane)
}

// changeFetched changes the row of a recipient's run, unless it has none or has ended.
func (f *fetcher) changeFetched(tx step.Tx, to recipient, change func(*fetched)) {
	if brought, err := step.Load[fetched](tx, fetchedPrefix+to.RunID); err == nil && brought != nil {
		change(brought)
		step.Save(tx, fetchedPrefix+to.RunID, brought)
	}
}

// release forgets a lane's try, if it has one, and reports whether it had.
func (f *fetcher) release(tx step.Tx, lane queue.Lane) bool {
	if !f.underWay[lane] {
		return false
	}
	delete(f.underWay, lane)
	f.perAccount[lane.Group]--
	if f.perAccount[lane.Group] == 0 {
		delete(f.perAccount, lane.Group)
	}
	tx.Cancel(effectKey(lane))
	tx.Unwake(effectKey(lane))
	return true
}

// withdraw rewrites a download that has lost some of its files. A try that is under way begins again with what is left.
func (f *fetcher) withdraw(tx step.Tx, entry queue.Entry, item *download) {
	f.lanes.Replace(tx, entry, codec.Marshal(item))
	if entry.First && f.release(tx, entry.Lane) {
		f.lanes.Requeue(tx, entry.Lane)
	}
}

// forget calls off the downloads of a deleted message's files.
func (f *fetcher) forget(tx step.Tx, deletion *run) {
	for entry := range f.lanes.Entries(tx, downloadLane(deletion)) {
		item, err := step.Parse[download](entry.Item)
		if err != nil || item.Conversation != deletion.event.ConversationID {
			continue
		}
		before := len(item.Files)
		item.Files = slices.DeleteFunc(item.Files, func(w wantedFile) bool {
			return w.MessageID == deletion.facts.Deleted.MessageID || w.File.MessageID == deletion.facts.Deleted.MessageID
		})
		if len(item.Files) < before {
			f.withdraw(tx, entry, item)
		}
	}
}

// erase calls off the downloads of a sender's files, and of those that the sender quoted.
func (f *fetcher) erase(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	var writes []func()
	page, err := queue.Paged(f.lanes, r, call, func(entry queue.Entry) (*schemas.Change, error) {
		item, err := step.Parse[download](entry.Item)
		if err != nil || item.Channel != call.Channel || item.Account != call.Account {
			return nil, err
		}
		before := len(item.Files)
		item.Files = slices.DeleteFunc(item.Files, func(w wantedFile) bool { return w.Sender == call.Sender || item.Sender == call.Sender })
		if len(item.Files) == before {
			return nil, nil
		}
		writes = append(writes, func() { f.withdraw(tx, entry, item) })
		return machine.Erased(call, item.Ref, "waiting_download"), nil
	})
	// The writes wait for the end of the page, since they must not be rolled back once they have touched a try.
	if err == nil && tx != nil {
		for _, write := range writes {
			write()
		}
	}
	return page, err
}
