package fit

import "github.com/chatweir/chatweir/schemas"

// MediaLists returns the places where an event has media: its own, and those of the messages that it refers to.
func MediaLists(e *schemas.Event) (lists []*[]schemas.Media) {
	if len(e.Media) > 0 {
		lists = append(lists, &e.Media)
	}
	if e.Supplemental != nil {
		for _, excerpt := range Excerpts(e.Supplemental) {
			if *excerpt != nil && len((*excerpt).Media) > 0 {
				lists = append(lists, &(*excerpt).Media)
			}
		}
	}
	return lists
}
