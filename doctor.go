package chatweir

import (
	"context"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/admin"
	"github.com/chatweir/chatweir/internal/doctor"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/schemas"
)

func (s *Service) doctor(ctx context.Context, api *admin.Server) []schemas.Finding {
	current := s.roster.Load()
	partitions, _ := admin.All[schemas.Status](ctx, api, ops.Status, schemas.OpRequest{}) // one that is missing becomes a finding
	return slices.Concat(
		doctor.Status(time.Now(), partitions, current.Config.Partitions),
		doctor.Sync(ctx, current.Config.NATS),
		doctor.Credentials(ctx, current),
	)
}
