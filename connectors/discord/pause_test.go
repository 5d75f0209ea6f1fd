package discord

import "time"

// With the real pauses, six failed dials would take ten seconds.
func init() { firstPause = 10 * time.Millisecond }
