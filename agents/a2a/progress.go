package a2a

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// progress is a task as far as its events have told it.
type progress struct {
	status    a2a.TaskStatus
	artifacts []*artifact
	// lastMessage is the last thing that the agent said outside an artifact.
	lastMessage *a2a.Message

	// For a task that goes on after a question: the mark of the status that asked, and what the chat has had.
	answeredStatus string
	delivered      map[a2a.ArtifactID]extent
}

type artifact struct {
	id a2a.ArtifactID
	content
}

// content is a list of parts, sorted by what the chat makes of them.
type content struct {
	text    string
	files   []*a2a.Part
	buttons []schemas.Button
	// data holds the other structured parts, as JSON.
	data []string
}

// extent is how much of an artifact there is.
type extent struct{ Text, Files, Data int }

func (p *progress) continueAfter(waiting *waitingTask) {
	p.answeredStatus, p.delivered = waiting.Status, maps.Clone(waiting.Delivered)
}

// markOf tells one status of a task from another.
func markOf(status a2a.TaskStatus) string {
	mark := string(status.State)
	if status.Message != nil {
		return mark + " " + status.Message.ID
	}
	if status.Timestamp != nil {
		mark += fmt.Sprint(" ", status.Timestamp.UnixMilli())
	}
	return mark
}

// apply takes in an event, and reports whether it told anything new.
func (p *progress) apply(event a2a.Event) (news bool) {
	switch event := event.(type) {
	case *a2a.Message:
		p.setStatus(a2a.TaskStatus{State: a2a.TaskStateCompleted, Message: event})
	case *a2a.TaskStatusUpdateEvent:
		p.setStatus(event.Status)
	case *a2a.TaskArtifactUpdateEvent:
		if event.Artifact != nil && !event.Append {
			delete(p.delivered, event.Artifact.ID)
		}
		p.setArtifact(event.Artifact, event.Append)
	case *a2a.Task:
		before, mark := p.extents(), markOf(p.status)
		for _, whole := range event.Artifacts {
			p.setArtifact(whole, false)
		}
		if last := len(event.History) - 1; last >= 0 && event.History[last] != nil && event.History[last].Role == a2a.MessageRoleAgent {
			p.lastMessage = event.History[last]
		}
		if markOf(event.Status) != p.answeredStatus { // else the task has yet to read the answer
			p.setStatus(event.Status)
		}
		return mark != markOf(p.status) || !maps.Equal(before, p.extents())
	}
	return true
}

func (p *progress) setStatus(status a2a.TaskStatus) {
	p.status = status
	if status.Message != nil && status.Message.Role != a2a.MessageRoleUser {
		p.lastMessage = status.Message
	}
}

func (p *progress) setArtifact(update *a2a.Artifact, appended bool) {
	if update == nil {
		return
	}
	at := slices.IndexFunc(p.artifacts, func(a *artifact) bool { return a.id == update.ID })
	if at < 0 {
		at, p.artifacts = len(p.artifacts), append(p.artifacts, &artifact{id: update.ID})
		delivered := p.delivered[update.ID]
		if appended && delivered != (extent{}) { // only the new parts are here, so none is to be skipped
			delete(p.delivered, update.ID)
		}
	}
	if !appended {
		p.artifacts[at].content = content{}
	}
	p.artifacts[at].add(update.Parts)
}

func (c *content) add(parts a2a.ContentParts) {
	for _, part := range parts {
		if part == nil {
			continue
		}
		switch value := part.Content.(type) {
		case a2a.Text:
			c.text += string(value)
		case a2a.Raw, a2a.URL:
			c.files = append(c.files, part)
		case a2a.Data:
			c.addData(value)
		}
	}
}

// addData takes a structured part. One with the key `buttons` offers the choices of a question.
func (c *content) addData(data a2a.Data) {
	encoded := web.JSON(data.Value)
	var question struct {
		Buttons []schemas.Button `json:"buttons"`
	}
	if web.Unmarshal(encoded, &question) == nil && len(question.Buttons) > 0 {
		c.buttons = question.Buttons
		return
	}
	c.data = append(c.data, string(encoded))
}

func contentOf(message *a2a.Message) (c content) {
	if message != nil {
		c.add(message.Parts)
	}
	return c
}

func (p *progress) asks() bool {
	return p.status.State == a2a.TaskStateInputRequired || p.status.State == a2a.TaskStateAuthRequired
}

// settled reports whether the task has ended, or waits for a person.
func (p *progress) settled() bool { return p.status.State.Terminal() || p.asks() }

func (p *progress) stateName() string {
	return strings.ToLower(strings.TrimPrefix(string(p.status.State), "TASK_STATE_"))
}

// extents returns how much there is of each artifact, those of earlier turns included.
func (p *progress) extents() map[a2a.ArtifactID]extent {
	all := map[a2a.ArtifactID]extent{}
	maps.Copy(all, p.delivered)
	for _, a := range p.artifacts {
		all[a.id] = extent{len(a.text), len(a.files), len(a.data)}
	}
	return all
}

// undelivered joins what the artifacts hold beyond what the chat has had.
func (p *progress) undelivered() (all content) {
	for _, a := range p.artifacts {
		had := p.delivered[a.id]
		all.join(content{
			text: a.text[min(had.Text, len(a.text)):], files: a.files[min(had.Files, len(a.files)):], data: a.data[min(had.Data, len(a.data)):],
		})
	}
	return all
}

func (c *content) join(more content) {
	if c.text != "" && more.text != "" {
		c.text += "\n\n"
	}
	c.text += more.text
	c.files, c.data, c.buttons = append(c.files, more.files...), append(c.data, more.data...), append(c.buttons, more.buttons...)
}

// reply returns what a settled task has for the chat: its artifacts, and its
// last message if that asks something or the artifacts have no text.
func (p *progress) reply() content {
	reply := p.undelivered()
	switch {
	case p.asks():
		reply.join(contentOf(p.status.Message))
	case reply.text == "":
		reply.join(contentOf(p.lastMessage))
	}
	return reply
}

// payload stores the files of c, and returns it as a reply. Structured parts show only where there is nothing else.
func (c content) payload(ctx context.Context, files channel.Files) (schemas.Payload, error) {
	payload := schemas.Payload{Text: c.text, Buttons: c.buttons}
	if c.text == "" && len(c.files) == 0 && len(c.data) > 0 {
		payload.Text = "```json\n" + strings.Join(c.data, "\n") + "\n```"
	}
	for _, part := range c.files {
		media := schemas.Media{Name: part.Filename, ContentType: part.MediaType, URL: string(part.URL())}
		if media.URL == "" {
			var err error
			if media, err = store(ctx, files, media, part.Raw()); err != nil {
				return payload, err
			}
		}
		payload.Media = append(payload.Media, media)
	}
	return payload, nil
}

func store(ctx context.Context, files channel.Files, media schemas.Media, content []byte) (schemas.Media, error) {
	if files == nil {
		return media, errors.New("the agent answered with a file, and there is no file store")
	}
	stored, err := channel.StoreBytes(ctx, files, media, content)
	if err != nil {
		return media, channel.NotDispatched("file_store", err)
	}
	return stored, nil
}
