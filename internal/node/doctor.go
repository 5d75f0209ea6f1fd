package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/doctor"
	"github.com/chatweir/chatweir/schemas"
)

func (n *Node) doctor(ctx context.Context, api *admin.Server) []schemas.Finding {
	current := n.roster.Load()
	var status, syncs, credentials []schemas.Finding
	var checking sync.WaitGroup // each can take seconds, and together they would outlast the caller
	checking.Go(func() {
		partitions, _ := admin.All[schemas.Status](ctx, api, ops.Status, schemas.OpRequest{}) // one that is missing becomes a finding
		status = doctor.Status(time.Now(), partitions, current.Config.Partitions)
	})
	checking.Go(func() { syncs = doctor.Sync(ctx, current.Config.NATS) })
	checking.Go(func() { credentials = doctor.Credentials(ctx, current) })
	checking.Wait()
	return slices.Concat(status, syncs, credentials)
}
