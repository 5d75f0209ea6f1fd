package recovery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/files"
)

// fileKeeping is the keeper's state about the partition's files.
type fileKeeping struct {
	// mu is held while files are removed.
	mu sync.Mutex
	// nextSweep is when the files are next listed, even if none seems due.
	nextSweep, lastSweep time.Time
	// keptSince is the time, in Unix milliseconds, of the newest file that gave way for lack of room.
	keptSince atomic.Int64
}

// sweepFilesEvery is how often unfinished uploads are looked for.
const sweepFilesEvery = 10 * time.Minute

var (
	errBackupRunning = errors.New("a backup is being taken")
	errFilesTooNew   = errors.New("the files that could give way were stored a moment ago")
)

// keepFiles removes the files that have expired or are over the budget, and what crashes left of uploads.
func (k *Keeper) keepFiles(ctx context.Context) error {
	k.files.mu.Lock()
	defer k.files.mu.Unlock()
	if k.backups.held() {
		return nil
	}
	if err := k.eraseNamedFiles(ctx); err != nil {
		return err
	}
	usage, err := k.Files.Usage(ctx)
	if err != nil || usage.Bytes == 0 {
		return err
	}
	// A file that is old and still needed would otherwise have the machines asked again and again.
	now, retention := time.Now(), k.Retention().Media
	due := (now.Sub(usage.Oldest) > retention || usage.Bytes > k.Files.Budget) && now.Sub(k.files.lastSweep) > retention/16
	if !due && now.Before(k.files.nextSweep) {
		return nil
	}
	k.files.lastSweep, k.files.nextSweep = now, now.Add(sweepFilesEvery)
	_, err = k.sweepFiles(ctx, usage.Bytes-k.Files.Budget)
	return err
}

// makeRoom removes the oldest files that nothing needs, until size more bytes fit the budget.
func (k *Keeper) makeRoom(ctx context.Context, size int64) error {
	k.files.mu.Lock()
	defer k.files.mu.Unlock()
	usage, err := k.Files.Usage(ctx)
	excess := usage.Bytes + size - k.Files.Budget
	if err != nil || excess <= 0 {
		return err
	}
	if k.backups.held() {
		return errBackupRunning
	}
	// More than is asked for, since a sweep lists all files and asks every machine.
	later, err := k.sweepFiles(ctx, excess+k.Files.Budget/32)
	if err != nil {
		return err
	}
	switch usage, err := k.Files.Usage(ctx); {
	case err != nil || usage.Bytes+size <= k.Files.Budget:
		return err
	case later:
		return errFilesTooNew
	}
	return channel.ErrNoRoom
}

// sweepFiles removes what has expired, and excess bytes in all if it can. later reports whether more could go in a moment.
func (k *Keeper) sweepFiles(ctx context.Context, excess int64) (later bool, err error) {
	began := time.Now()
	all, err := k.Files.List(ctx)
	if err != nil {
		return false, err
	}
	if err := k.removeUnfinished(ctx, all); err != nil {
		return false, err
	}
	sweep := FileSweep{Now: began, Retention: k.Retention().Media, Excess: excess, Needed: func(files.Entry) bool { return false }}
	if remove, later := sweep.Pick(all); len(remove) == 0 && !later {
		return false, nil
	}

	needed, err := k.neededFiles(ctx)
	if err != nil {
		return false, err
	}
	sweep.Needed = func(file files.Entry) bool { return needed[file.ID] || k.Files.InUseSince(file, began) }
	remove, later := sweep.Pick(all)
	for _, file := range remove {
		if sweep.Needed(file) { // it has been looked up since
			continue
		}
		if err := k.Files.Remove(ctx, file); err != nil {
			return false, err
		}
		if began.Sub(file.Stored) < sweep.Retention {
			k.files.keptSince.Store(max(k.files.keptSince.Load(), file.Stored.UnixMilli()))
		}
	}
	return later, nil
}

// removeUnfinished removes the uploads that can no longer finish.
func (k *Keeper) removeUnfinished(ctx context.Context, all []files.Entry) error {
	for _, upload := range all {
		if upload.ID != "" {
			continue
		}
		abandoned := upload.Stored.Before(k.SoleWriterSince)
		if !abandoned {
			var err error
			if abandoned, err = k.Files.Abandoned(ctx, upload, time.Now()); err != nil {
				return err
			}
		}
		if !abandoned {
			continue
		}
		if err := k.Files.Remove(ctx, upload); err != nil {
			return err
		}
	}
	return nil
}

// neededFiles returns the ids of the files that waiting or unsettled work has.
//
// Work moves from a stage's state, through its log, into the next stage's state. So each stage is asked only
// when it has read all that the one before had written when that was asked, and no file slips between two.
// Raw messages that ingest has not read are not covered: their ids are checked when it does.
func (k *Keeper) neededFiles(ctx context.Context) (map[string]bool, error) {
	needed := map[string]bool{}
	need := func(media []schemas.Media) {
		for _, file := range media {
			needed[file.ID] = true
		}
	}
	ask := func(stage record.Stage) error { return k.Running.NeededFiles(ctx, stage, need) }
	if err := ask(record.Ingest); err != nil {
		return nil, err
	}
	return needed, k.Running.Settle(ctx, record.Classify, ask)
}

// eraseNamedFiles erases the files that machines have named with [step.EraseFiles]. It leaves
// one that other work still needs: the same upload may be on its way to other people.
func (k *Keeper) eraseNamedFiles(ctx context.Context) error {
	var keys [record.Stages][]string
	named := map[string]bool{}
	for stage := range record.Stages {
		state := k.Running.Store.Reader(stage)
		if state.Get(step.ErasingKey) == nil {
			continue
		}
		for id := range step.Under(state, step.ErasedFilePrefix) {
			keys[stage] = append(keys[stage], step.ErasedFilePrefix+id)
			named[id] = true
		}
	}
	if len(named) == 0 {
		return nil
	}
	needed, err := k.neededFiles(ctx)
	if err != nil {
		return err
	}
	if err := k.eraseFiles(ctx, func(file files.Entry) bool { return named[file.ID] && !needed[file.ID] }); err != nil {
		return err
	}
	for stage := range record.Stages {
		for done := range slices.Chunk(keys[stage], 1000) {
			err := k.Running.Commit(ctx, stage, func(tx step.Tx) error {
				for _, key := range done {
					tx.Delete(key)
				}
				if !step.HasRows(tx, step.ErasedFilePrefix) { // else more are left, or have come since
					tx.Delete(step.ErasingKey)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Keeper) eraseFiles(ctx context.Context, chosen func(files.Entry) bool) error {
	all, err := k.Files.List(ctx)
	if err != nil {
		return err
	}
	for _, file := range all {
		if !chosen(file) {
			continue
		}
		if err := k.Files.Erase(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

// scrubFiles erases a person's files: those stored as theirs, and those of the rows that were erased.
func (k *Keeper) scrubFiles(ctx context.Context, person schemas.Filter) error {
	k.files.mu.Lock()
	defer k.files.mu.Unlock()
	if err := k.eraseNamedFiles(ctx); err != nil || person.Sender == "" {
		return err
	}
	owner := files.OwnerTag(person.Channel, person.Account, person.Sender)
	return k.eraseFiles(ctx, func(file files.Entry) bool { return file.Owner == owner })
}
