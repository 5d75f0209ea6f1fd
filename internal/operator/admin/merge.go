package admin

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

// mergeShares makes one row of those with the same id, which are the shares that stages and partitions have of one thing.
func mergeShares[Row any](rows []json.RawMessage, id func(*Row) string, add func(whole *Row, share Row)) []json.RawMessage {
	var merged []Row
	place := map[string]int{}
	for _, row := range rows {
		var share Row
		_ = codec.Unmarshal(row, &share) // a stage wrote it from this type
		if i, seen := place[id(&share)]; seen {
			add(&merged[i], share)
			continue
		}
		place[id(&share)] = len(merged)
		merged = append(merged, share)
	}
	return pageOf(merged).Rows
}

func addJobShare(job *schemas.ReplayJob, share schemas.ReplayJob) {
	job.Total += share.Total
	job.Waiting += share.Waiting
	job.Queued += share.Queued
	job.Sent += share.Sent
	job.Failed += share.Failed
	job.Unknown += share.Unknown
	job.Left += share.Left
	job.Cancelled += share.Cancelled
	job.Rate += share.Rate
	job.UpdatedAt = slices.MaxFunc([]time.Time{job.UpdatedAt, share.UpdatedAt}, time.Time.Compare)
	job.Status = slices.MaxFunc([]string{job.Status, share.Status}, func(a, b string) int {
		order := []string{"done", "cancelled", "running"}
		return cmp.Compare(slices.Index(order, a), slices.Index(order, b))
	})
}
