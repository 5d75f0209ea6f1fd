package channel

import "time"

// ReplyWindower is an adapter whose platform takes free-form replies only for a while after a person's last message.
// The inbox shows when that time ends.
type ReplyWindower interface {
	ReplyWindow() time.Duration
}
