package agents

import (
	"cmp"
	"fmt"

	"github.com/chatweir/chatweir/schemas"
)

// Excerpt is a message that another one quotes, forwards or continues, as a model is told of it.
type Excerpt struct {
	// Heading says how the two are related, and who wrote this one.
	Heading string
	// Text and Media are empty for a forward whose words and files are those of the message itself.
	Text  string
	Media []schemas.Media
}

// Excerpts returns what a message refers to, in the order in which it goes before the message.
// It leaves out a message whose content is not known. s may be nil.
func Excerpts(s *schemas.Supplemental) (excerpts []Excerpt) {
	if s == nil {
		return nil
	}
	add := func(heading string, e *schemas.Excerpt) {
		if e == nil || e.Text == "" && len(e.Media) == 0 && !e.Inline {
			return
		}
		if name := cmp.Or(e.Sender.Name, e.Sender.Username, e.Sender.ID); name != "" {
			heading += fmt.Sprintf(" from %q", name)
		}
		if e.Inline {
			excerpts = append(excerpts, Excerpt{Heading: heading + ", which follows"})
		} else {
			excerpts = append(excerpts, Excerpt{heading, e.Text, e.Media})
		}
	}
	add("In a thread that began with a message", s.ThreadStarter)
	add("In reply to a message", s.Quote)
	add("A forwarded message", s.Forwarded)
	return excerpts
}
