package channeltest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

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
func (s *suite) sendMedia(ctx context.Context, item schemas.Media) ([]Message, error) {
	p := s.newPart()
	p.Media = []schemas.Media{item}
	captioner, takesCaptions := s.Adapter.(channel.Captioner)
	if !takesCaptions || captioner.MaxCaption(item) < markup.Length(p.Text) {
		p.Text = ""
	}
	shown, err := s.shownDuring(ctx, func() error {
		if uploader, ok := s.Adapter.(channel.Uploader); ok {
			handle := ""
			upload := func(ctx context.Context, part schemas.Part) (_ channel.Result, err error) {
				handle, err = uploader.Upload(ctx, part)
				return channel.Result{}, err
			}
			for _, name := range []string{"upload", "a second upload"} {
				if _, err := succeed(ctx, name, upload, p.Part); err != nil {
					return err
				}
			}
			p.Upload = handle
		}
		_, err := s.send(ctx, p)
		return err
	})
	if err != nil {
		return nil, err
	}
	attached := 0
	for _, m := range shown {
		attached += m.Media
	}
	switch {
	case attached != 1:
		return nil, fmt.Errorf("%d attachments show, not 1", attached)
	case p.Text != "" && len(marked(shown, p.mark)) != 1:
		return nil, errors.New("the caption does not show once")
	}
	return shown, nil
}

func (s *suite) media(ctx context.Context) error {
	if s.Media == (schemas.Media{}) {
		return unverified("no attachment was given to send")
	}
	_, err := s.sendMedia(ctx, s.Media)
	return err
}

func (s *suite) storedFile(ctx context.Context) error {
	if s.Files == nil {
		return unverified("no store of files was given")
	}
	file := newFile()
	item, err := s.Files.Put(ctx, schemas.Media{Name: file.Name}, bytes.NewReader(file.Data))
	if err != nil {
		return unverified("a file could not be stored: " + err.Error())
	}
	item.DownloadURL = s.Files.DownloadURL(item.ID)
	shown, err := s.sendMedia(ctx, item)
	if err != nil {
		return err
	}
	for _, m := range shown {
		if len(m.Files) > 0 {
			return compareFiles(m.Files[0], file)
		}
	}
	return unverified("the file shows, but its name and bytes could not be seen")
}

func (s *suite) fetch(ctx context.Context) error {
	if s.PostFile == nil {
		return unverified("there is no way to have a person post a file")
	}
	file := newFile()
	event, err := s.PostFile(ctx, file)
	if err != nil {
		return err
	}
	if len(event.Media) != 1 || !event.Media[0].NeedsFetch() {
		return fmt.Errorf("the event has the media %+v, not one item with a handle", event.Media)
	}
	fetched := File{Name: event.Media[0].Name}
	outcome, fault := guard(ctx, patience, func(ctx context.Context) error {
		content, err := s.Adapter.(channel.Fetcher).Fetch(ctx, event.Media[0])
		if err != nil {
			return err
		}
		defer content.Close()
		fetched.Data, err = io.ReadAll(content)
		return err
	})
	if err := cmp.Or(fault, outcome); err != nil {
		return err
	}
	return compareFiles(fetched, file)
}

func compareFiles(got, want File) error {
	switch {
	case got.Name != want.Name:
		return fmt.Errorf("the file is named %q, not %q", got.Name, want.Name)
	case !bytes.Equal(got.Data, want.Data):
		return fmt.Errorf("the file holds %.40q, not %q", got.Data, want.Data)
	}
	return nil
}
