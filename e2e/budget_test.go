package e2e_test

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

var (
	budgetMiB = flag.Int("budget.mib", 16, "limits.disk of TestSettledThingsGiveWay, which passes 550 replies a MiB")
	tmpfsMiB  = flag.Int("tmpfs.mib", 128, "size of the disk of TestASmallDiskRefusesPublishersFirst")
)

// kilobytes returns a hundred messages of 1 KB, from a hundred people.
func kilobytes(batch int) (events []schemas.Event) {
	for i := range 100 {
		events = append(events, rig.DM(fmt.Sprint(batch, "-", i), fmt.Sprint("u", (batch*100+i)%1000), noise(1000)))
	}
	return events
}

func diskOf(n *rig.Node) schemas.DiskStatus {
	return rig.Rows[schemas.Status](n, "status")[0].Disk
}

func TestSettledThingsGiveWay(t *testing.T) {
	slowStoreTest(t)
	n := rig.Start(t, storeConfig+fmt.Sprintf("limits: {disk: %dMiB, events: 1MiB}", *budgetMiB))
	sends := countSends(n)
	batches, peak := *budgetMiB*550/100, int64(0)
	for batch := range batches {
		n.Publish("demo.main", kilobytes(batch)...)
		wait.Until(t, "replies", func() bool { return sends.Load() >= int64(100*(batch-5)) })
		peak = max(peak, folderBytes(filepath.Join(n.Dir, "data")))
	}
	wait.Until(t, "every reply", func() bool { return sends.Load() == int64(100*batches) })
	wait.Until(t, "intake to run", func() bool { return !diskOf(n).IntakePaused })
	kept := diskOf(n)
	t.Logf("%d replies; the data folder peaked at %d MiB; status: %+v", sends.Load(), peak>>20, kept)
	if kept.KeptSince.IsZero() || peak > int64(*budgetMiB+1+64)<<20 {
		t.Error("status shows no shorter retention, or the store outgrew its documented size")
	}

	// What was seen is still known, though its trace has gone.
	n.Kill()
	n.Start()
	n.Publish("demo.main", rig.DM("0-0", "u0", "again"))
	wait.Until(t, "the repeat to be dropped", func() bool {
		return slices.ContainsFunc(n.Events("finalize"), func(e schemas.StageEvent) bool { return e.MessageID == "0-0" && e.Reason == schemas.ReasonDuplicate })
	})
	if after := diskOf(n); after.KeptSince.Before(kept.KeptSince) {
		t.Errorf("after a restart status shows things kept since %v, not %v", after.KeptSince, kept.KeptSince)
	}
}

// mountTmpfs returns a disk of its own, or skips the test.
func mountTmpfs(t *testing.T, mib int) string {
	t.Helper()
	disk := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm", mib), "tmpfs", disk).CombinedOutput(); err != nil {
		t.Skipf("this needs the right to mount a tmpfs: %v: %s", err, out)
	}
	t.Cleanup(func() { rig.Must(t, exec.Command("umount", disk).Run()) })
	return disk
}

func TestASmallDiskRefusesPublishersFirst(t *testing.T) {
	slowStoreTest(t)
	disk := mountTmpfs(t, *tmpfsMiB)
	n := rig.Start(t, storeConfig+"data_dir: "+filepath.Join(disk, "data"))
	accepted, peak := 0, int64(0)
	measure := func() {
		var usage syscall.Statfs_t
		rig.Must(t, syscall.Statfs(disk, &usage))
		peak = max(peak, int64(usage.Blocks-usage.Bavail)*int64(usage.Bsize)) //nolint:unconvert // its type differs between systems
		if !n.Running() {
			t.Fatal("the service has stopped")
		}
	}
	flood := func() {
		for limit := accepted + *tmpfsMiB*2; accepted < limit && offerRaw(n, kilobytes(accepted)...) == nil; accepted++ {
			measure()
		}
		measure()
	}

	// With no connector nothing settles, so nothing can give way.
	wait.Until(t, "a pause", func() bool {
		flood()
		return diskOf(n).IntakePaused
	})
	sends := countSends(n)
	for range 3 {
		flood()
		awaitSends(t, sends, 100*accepted, measure)
	}
	t.Logf("%d replies; the disk peaked at %d of %d MiB", sends.Load(), peak>>20, *tmpfsMiB)
	if sends.Load() != int64(100*accepted) || peak > int64(*tmpfsMiB)<<20/10*9 {
		t.Errorf("%d messages were accepted", 100*accepted)
	}
}
