package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// Agents adds up the partitions' shares of each agent, and returns the agents by
// name. Each partition probes for itself, so Away is that of the first to miss the agent.
func Agents(partitions []schemas.Status) []schemas.AgentStatus {
	agents := map[string]schemas.AgentStatus{}
	for _, p := range partitions {
		for _, share := range p.Agents {
			sum := agents[share.Agent]
			sum.Agent = share.Agent
			sum.Running += share.Running
			sum.Waiting += share.Waiting
			if share.Away != nil && (sum.Away == nil || share.Away.Since.Before(sum.Away.Since)) {
				sum.Away, sum.Absent = share.Away, true
			}
			agents[share.Agent] = sum
		}
	}
	return slices.SortedFunc(maps.Values(agents), func(a, b schemas.AgentStatus) int { return strings.Compare(a.Agent, b.Agent) })
}

// DescribeAway says in one sentence for how long, and why, an agent, an account or a hook is away.
func DescribeAway(who string, away *schemas.Away, now time.Time) string {
	cause := strings.TrimRight(away.Cause, ". ")
	if cause == "" {
		cause = away.Code
	} else if !strings.Contains(cause, away.Code) {
		cause += " (" + away.Code + ")"
	}
	return fmt.Sprintf("%s has been away for %s: %s.", who, max(0, now.Sub(away.Since)).Round(time.Second), cause)
}

// fixFor says what to do about something that is away. Its work waits meanwhile.
func fixFor(away *schemas.Away, work string) string {
	if away.Code == schemas.AwayAbsent {
		return "Start it. Its " + work + " wait in order."
	}
	return "Its " + work + " wait in order, and go on when a probe succeeds. If a key or a token was refused, replace it and run `chatweir reload`."
}
