package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// maxInlineBytes is how much of a request's files travels inside it. Agents get the rest by address.
const maxInlineBytes = 8 << 20

// Message is what a person said, as an outside agent is given it.
type Message struct {
	Text  string
	Files []File
}

// File is an attachment with its bytes or, if Content is nil, with the address of them.
type File struct {
	Name, Kind, ContentType string
	Content                 []byte
	URL                     string
}

// Message returns the request's own message, with what it quotes and the files of both.
func (e *Endpoint) Message(ctx context.Context, request *schemas.Context) (Message, error) {
	text := request.BodyForAgent
	if request.Conversation.Kind != schemas.Direct { // the envelope says who spoke, and what the group said before
		text = request.Body
	}
	media := slices.Clone(request.Media)
	for _, excerpt := range agents.Excerpts(request.Supplemental) {
		media = append(media, excerpt.Media...)
	}

	message := Message{Text: WithExcerpts(text, request.Supplemental)}
	files, room := e.Files(request), int64(maxInlineBytes)
	for _, item := range media {
		file := File{Name: item.Name, Kind: item.Kind, ContentType: cmp.Or(item.ContentType, "application/octet-stream"), URL: cmp.Or(item.DownloadURL, item.URL)}
		if item.ID != "" && files != nil && item.Size <= room {
			var err error
			file.Content, err = readFile(ctx, files, item.ID)
			if errors.Is(err, channel.ErrNoFile) {
				item.Error = schemas.MediaGone
			} else if err != nil {
				return Message{}, channel.NotDispatched("file_store", err)
			}
			room -= int64(len(file.Content))
		}
		reachable := item.Error == "" && (strings.HasPrefix(file.URL, "https://") || strings.HasPrefix(file.URL, "http://"))
		if file.Content == nil && !reachable {
			message.Text += fmt.Sprintf("\n[The attachment %q could not be had: %s]", item.Name, cmp.Or(item.Error, schemas.MediaUnavailable))
			continue
		}
		message.Files = append(message.Files, file)
	}
	return message, nil
}

func readFile(ctx context.Context, files channel.Files, id string) ([]byte, error) {
	content, err := files.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// WithExcerpts returns text after the messages that it quotes, forwards or continues.
func WithExcerpts(text string, s *schemas.Supplemental) string {
	var whole strings.Builder
	for _, excerpt := range agents.Excerpts(s) {
		if content := cmp.Or(excerpt.Text, channel.MediaPlaceholder(excerpt.Media)); content != "" {
			fmt.Fprintf(&whole, "[%s: %q]\n", excerpt.Heading, content)
		} else {
			fmt.Fprintf(&whole, "[%s]\n", excerpt.Heading)
		}
	}
	return whole.String() + text
}

// Origin says where a message came from, for an agent that wants more than its text.
type Origin struct {
	Channel      string               `json:"channel"`
	Account      string               `json:"account"`
	SessionKey   string               `json:"session_key"`
	MessageID    string               `json:"message_id"`
	Admission    schemas.Admission    `json:"admission"`
	Sender       schemas.Sender       `json:"sender"`
	Conversation schemas.Conversation `json:"conversation"`
	Interaction  *schemas.Choice      `json:"interaction,omitempty"`
}

// OriginOf returns a request's origin.
func OriginOf(r *schemas.Context) Origin {
	return Origin{r.Channel, r.Account, r.SessionKey, r.MessageID, r.Admission, r.Sender, r.Conversation, r.Interaction}
}
