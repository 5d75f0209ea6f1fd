package routing

import (
	"cmp"

	"github.com/chatweir/chatweir/schemas"
)

// Reply settles where the replies to a message go. override may be empty.
func Reply(o Origin, messageID string, override schemas.ReplyPlan) schemas.ReplyPlan {
	plan, c := override, o.Conversation
	plan.ThreadID = cmp.Or(plan.ThreadID, c.ThreadID)
	if plan.ThreadID != "" {
		plan.ThreadParentID = cmp.Or(plan.ThreadParentID, c.ParentID)
	}
	// The conversation's native id would mislead a connector about any other destination.
	if cmp.Or(plan.DeliveryTarget, plan.ReplyTarget, plan.To, c.ID) == c.ID {
		plan.NativeChannelID = cmp.Or(plan.NativeChannelID, c.NativeChannelID)
	}
	if c.Kind != schemas.Direct || plan.Mode == schemas.ReplyAnchored {
		plan.ReplyToID = cmp.Or(plan.ReplyToID, messageID)
	}
	return Settle(o, plan)
}

// Settle applies a plan's targets and mode, and adds no thread or anchor that it lacks.
func Settle(o Origin, plan schemas.ReplyPlan) schemas.ReplyPlan {
	plan.To = cmp.Or(plan.DeliveryTarget, plan.ReplyTarget, plan.To, o.Conversation.ID)
	if plan.Mode == schemas.ReplyDirect {
		plan.To, plan.DeliveryTarget, plan.ReplyTarget, plan.NativeChannelID = o.Sender.ID, "", "", ""
	}
	if plan.Mode == schemas.ReplyDirect || plan.Mode == schemas.ReplyInChannel {
		plan.ThreadID, plan.ThreadParentID, plan.ReplyToID, plan.ReplyToIDFull = "", "", "", ""
	}
	return plan
}
