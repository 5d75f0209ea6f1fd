package chatweir

import (
	"context"

	"github.com/chatweir/chatweir/internal/admin"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/schemas"
)

func (s *Service) doctor(ctx context.Context, api *admin.Server) []schemas.Finding {
	if _, err := admin.All[schemas.Status](ctx, api, ops.Status, schemas.OpRequest{}); err != nil {
		return []schemas.Finding{{Check: "partitions", Level: "error", Message: err.Error(), Fix: "Start a node, and read its log."}}
	}
	return []schemas.Finding{{Check: "partitions", Level: "ok", Message: "Every partition has an owner."}}
}
