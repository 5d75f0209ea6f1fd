package channeltest

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// newFile has a name that needs escaping, and bytes that no text encoding leaves alone.
func newFile() File {
	return File{Name: "résumé & " + newMark() + ".pdf", Data: []byte("%PDF-1.4\r\n\x00\xff\xfe" + newMark())}
}

// sendMedia sends one item as the outbox does. The upload comes first and twice, as after a
// crash, and the text rides beside the item only where the adapter takes captions.
func (s *suite) sendMedia(item schemas.Media) []Message {
	p := s.newPart()
	p.Media = []schemas.Media{item}
	captioner, takesCaptions := s.Adapter.(channel.Captioner)
	if !takesCaptions || captioner.MaxCaption(item) < markup.Length(p.Text) {
		p.Text = ""
	}
	shown := s.shownDuring(func() {
		if uploader, ok := s.Adapter.(channel.Uploader); ok {
			handle := ""
			upload := withoutResult(func(ctx context.Context, part schemas.Part) (err error) {
				handle, err = uploader.Upload(ctx, part)
				return err
			})
			s.succeed("upload", upload, p)
			s.succeed("a second upload", upload, p)
			p.Upload = handle
		}
		s.send(p)
	})
	attached := 0
	for _, m := range shown {
		attached += m.Media
	}
	failIf(attached != 1, "%d attachments show, not 1", attached)
	failIf(p.Text != "" && len(marked(shown, p.mark)) != 1, "the caption does not show once")
	return shown
}

func (s *suite) media() {
	unverifiedIf(s.Media == schemas.Media{}, "no attachment was given to send")
	s.sendMedia(s.Media)
}

func (s *suite) storedFile() {
	unverifiedIf(s.Files == nil, "no store of files was given")
	file := newFile()
	item, err := s.Files.Put(s.ctx, schemas.Media{Name: file.Name}, bytes.NewReader(file.Data))
	unverifiedIf(err != nil, "a file could not be stored: %v", err)
	item.DownloadURL = s.Files.DownloadURL(item.ID)
	shown := s.sendMedia(item)
	at := slices.IndexFunc(shown, func(m Message) bool { return len(m.Files) > 0 })
	unverifiedIf(at < 0, "the file shows, but its name and bytes could not be seen")
	compareFiles(shown[at].Files[0], file)
}

func (s *suite) fetch() {
	unverifiedIf(s.PostFile == nil, "there is no way to have a person post a file")
	file := newFile()
	event, err := s.PostFile(s.ctx, file)
	failOn(err)
	failIf(len(event.Media) != 1 || !event.Media[0].NeedsFetch(), "the event has the media %+v, not one item with a handle", event.Media)
	fetched := File{Name: event.Media[0].Name}
	err = s.guard(patience, func(ctx context.Context) error {
		content, err := s.Adapter.(channel.Fetcher).Fetch(ctx, event.Media[0])
		if err != nil {
			return err
		}
		defer content.Close()
		fetched.Data, err = io.ReadAll(content)
		return err
	})
	failOn(err)
	compareFiles(fetched, file)
}

func compareFiles(got, want File) {
	failIf(got.Name != want.Name, "the file is named %q, not %q", got.Name, want.Name)
	failIf(!bytes.Equal(got.Data, want.Data), "the file holds %.40q, not %q", got.Data, want.Data)
}
