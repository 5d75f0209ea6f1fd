package openai

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/schemas"
)

const (
	roleSystem, roleUser, roleAssistant, roleTool = "system", "user", "assistant", "tool"

	// noText stands for an empty message, which servers refuse.
	noText = "[A message without text]"
	// noOpening goes before a conversation that the bot's side began, since many chat templates want the user first.
	noOpening = "[The conversation begins]"

	// longestExtra and shortestExtra bound, in bytes, each text that is not a
	// message to or from the model: a quote, chatter, a file or a tool's result.
	longestExtra, shortestExtra = 100 << 10, 200
)

// entry is one message of the conversation, with what it refers to.
type entry struct {
	role string
	// before holds what leads up to the text: chatter, quotes, or a note on the author.
	before []excerpt
	text   string
	files  []*attachment
}

// excerpt is a text that the model gets only as context, so it may be cut.
type excerpt struct {
	heading, text string
	files         []*attachment
}

// attachments returns the entry's own files and those of its excerpts.
func (e *entry) attachments() []*attachment {
	all := slices.Clone(e.files)
	for _, x := range e.before {
		all = append(all, x.files...)
	}
	return all
}

// prompt is all that the model may be told in a run. It shrinks when the server refuses it.
type prompt struct {
	system  string
	earlier []entry
	current entry
	// extraLimit is the length to which texts that are only context are cut.
	extraLimit int
}

func newPrompt(system string, request *schemas.Context) *prompt {
	p := &prompt{system: system, extraLimit: longestExtra, earlier: make([]entry, 0, len(request.Transcript)+len(request.History))}
	// Each message of a thread may bring the thread's first. Only the latest keeps it, since that one is left out last.
	lastWith := map[string]int{}
	for i, t := range request.Transcript {
		lastWith[starterOf(t.Supplemental)] = i
	}
	lastWith[starterOf(request.Supplemental)] = len(request.Transcript)
	for i, t := range request.Transcript {
		if starter := starterOf(t.Supplemental); starter != "" && lastWith[starter] != i {
			t.Supplemental = &schemas.Supplemental{Quote: t.Supplemental.Quote, Forwarded: t.Supplemental.Forwarded}
		}
		p.addEarlier(t)
	}
	p.current = entry{role: roleUser, before: excerptsOf(request.Supplemental), text: currentText(request), files: attachmentsOf(request.Media)}
	for _, h := range request.History {
		p.earlier = append(p.earlier, overheard(speaker(h.Sender)+h.Text))
	}
	return p
}

// starterOf identifies the first message of the thread, or is empty.
func starterOf(s *schemas.Supplemental) string {
	if s == nil || s.ThreadStarter == nil {
		return ""
	}
	return cmp.Or(s.ThreadStarter.ID, s.ThreadStarter.Text)
}

func (p *prompt) addEarlier(t schemas.TranscriptEntry) {
	e := entry{role: roleUser, before: excerptsOf(t.Supplemental), text: t.Text, files: attachmentsOf(t.Media)}
	switch {
	case t.Role == schemas.RoleAssistant:
		if t.Author.Kind == schemas.AuthorHuman {
			// The note is on the user's side, or the model would learn to sign its own replies so.
			note := "[The next reply was written not by you but by a person on your side" + byName(t.Author.Name) + "]"
			p.earlier = append(p.earlier, entry{role: roleUser, text: note})
		}
		e = entry{role: roleAssistant, text: t.Text}
	case t.Overheard:
		e = overheard(t.Text)
	case e.text == "" && len(e.files) == 0:
		e.text = noText
	}
	p.earlier = append(p.earlier, e)
}

func overheard(text string) entry {
	return entry{role: roleUser, before: []excerpt{{heading: "Said in the chat, not to you", text: text}}}
}

// speaker is what goes before a text in a group, as the transcript has it.
func speaker(s schemas.Sender) string {
	return strings.Join(strings.Fields(cmp.Or(s.Name, s.Username, s.Tag, s.ID, "Someone")), " ") + ": "
}

func byName(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf(", %q", name)
}

// currentText is the message to answer. In a group it says who speaks.
func currentText(request *schemas.Context) string {
	text := request.BodyForAgent
	if request.Conversation.Kind == schemas.Group || request.Conversation.Kind == schemas.Channel {
		text = strings.TrimSpace(speaker(request.Sender) + text)
	}
	note := ""
	switch {
	case request.Interaction != nil && request.Interaction.Expired:
		note = "[Your question expired with no answer]"
	case request.Reaction != nil && !strings.Contains(text, request.Reaction.Emoji):
		note = "[A reaction to your message: " + request.Reaction.Emoji + "]"
	case request.Edited:
		note = "[An earlier message, now edited]"
	}
	return strings.Trim(note+"\n"+text, "\n")
}

func excerptsOf(s *schemas.Supplemental) (excerpts []excerpt) {
	for _, e := range agents.Excerpts(s) {
		excerpts = append(excerpts, excerpt{e.Heading, e.Text, attachmentsOf(e.Media)})
	}
	return excerpts
}

// messages renders the prompt, followed by the tools that this run has called.
func (p *prompt) messages(steps []toolStep, inline *inlineFiles) []message {
	messages := make([]message, 0, len(p.earlier)+2)
	var latest content
	add := func(role string, c content) {
		last := len(messages) - 1
		switch {
		case c.text == "" && len(c.files) == 0:
		case last >= 0 && messages[last].Role == role: // Many chat templates demand that roles alternate.
			latest = content{strings.Trim(latest.text+"\n\n"+c.text, "\n"), append(latest.files, c.files...)}
			messages[last].Content = latest.value()
		default:
			if role == roleAssistant && (last < 0 || messages[last].Role == roleSystem) {
				messages = append(messages, message{Role: roleUser, Content: noOpening})
			}
			latest = c
			messages = append(messages, message{Role: role, Content: c.value()})
		}
	}
	add(roleSystem, content{text: p.system})
	for _, e := range p.earlier {
		add(e.role, p.render(e, inline))
	}
	current := p.render(p.current, inline)
	if len(current.files) == 0 {
		current.text = cmp.Or(current.text, noText)
	}
	add(roleUser, current)
	for _, step := range steps {
		messages = append(messages, step.messages(p.extraLimit)...)
	}
	return messages
}

func (p *prompt) render(e entry, inline *inlineFiles) (c content) {
	var lines []string
	addFiles := func(files []*attachment) {
		for _, file := range files {
			if file.isInline() {
				c.files = append(c.files, file.part(inline))
			} else {
				lines = append(lines, file.asText(p.extraLimit))
			}
		}
	}
	for _, x := range e.before {
		lines = append(lines, "["+x.heading+"]")
		if x.text != "" {
			lines = append(lines, quoted(shorten(x.text, p.extraLimit)))
		}
		addFiles(x.files)
		lines = append(lines, "")
	}
	if e.text != "" {
		lines = append(lines, e.text)
	}
	addFiles(e.files)
	c.text = strings.Trim(strings.Join(lines, "\n"), "\n")
	return c
}

func quoted(text string) string { return "> " + strings.ReplaceAll(text, "\n", "\n> ") }

// shorten cuts text to about limit bytes, and tells the model so.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + "\n[The rest is left out]"
}

// dropOldest leaves out the oldest of the earlier conversation, and reports whether there was any.
// It aims at two thirds of the share that fits, since the answer needs room in the context too.
// No reply is left without its question, and the latest exchange goes last.
func (p *prompt) dropOldest(shareThatFits float64) bool {
	if len(p.earlier) == 0 {
		return false
	}
	sizeOf := func(e entry) int { return len(p.render(e, &inlineFiles{}).text) }
	size := len(p.system) + sizeOf(p.current)
	for _, e := range p.earlier {
		size += sizeOf(e)
	}
	goal, keepFrom := int(float64(size)*shareThatFits*2/3), len(p.earlier)
	for i := 1; i < len(p.earlier); i++ {
		size -= sizeOf(p.earlier[i-1])
		if p.earlier[i].role == roleUser {
			keepFrom = i
			if size <= goal {
				break
			}
		}
	}
	p.earlier = p.earlier[keepFrom:]
	return true
}

// shortenExtras halves the longest of the texts that are only context. It reports whether any was long enough.
func (p *prompt) shortenExtras(steps []toolStep) bool {
	longest := 0
	for _, x := range p.current.before {
		longest = max(longest, len(x.text))
	}
	for _, file := range p.current.attachments() {
		longest = max(longest, len(file.Text))
	}
	for _, step := range steps {
		for _, call := range step.Calls {
			longest = max(longest, len(call.Result))
		}
	}
	longest = min(longest, p.extraLimit)
	if longest <= shortestExtra {
		return false
	}
	p.extraLimit = max(longest/2, shortestExtra)
	return true
}

// dropFiles puts notes in the place of some inline files, those first that matter
// least: an old picture that the server refuses must not cost the new one. It reports whether there were any.
func (p *prompt) dropFiles() bool {
	var earlier []*attachment
	for _, e := range p.earlier {
		earlier = append(earlier, e.attachments()...)
	}
	current := p.current.attachments()
	// Many servers take images and no documents.
	documents := slices.DeleteFunc(slices.Concat(earlier, current), func(a *attachment) bool { return a.form != asDocument })
	for _, files := range [][]*attachment{documents, earlier, current} {
		found := false
		for _, file := range files {
			if file.isInline() {
				file.form, found = asNote, true
			}
		}
		if found {
			return true
		}
	}
	return false
}
