package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// These bound the files that one request shows, of which the newest come first. The sizes are near what hosted servers take.
const maxShownFiles, maxShownBytes = 10, 20 << 20

var (
	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	// textTypes are those that hold text although their names don't begin with text/.
	textTypes = []string{"application/json", "application/xml", "application/yaml", "application/x-yaml", "application/x-ndjson",
		"application/toml", "application/sql", "application/javascript", "application/x-sh", "application/csv"}
)

// form is how the model gets a file.
type form int

const (
	asNote form = iota
	asImage
	asDocument
	asText
	asTranscription
)

// attachment is a file of the conversation. Its Text is a transcription, or what a text file holds.
type attachment struct {
	schemas.Media
	form form
}

func attachmentsOf(items []schemas.Media) (files []*attachment) {
	for _, item := range items {
		item.ContentType, _, _ = mime.ParseMediaType(item.ContentType)
		files = append(files, &attachment{Media: item})
	}
	return files
}

func (a *attachment) isInline() bool { return a.form == asImage || a.form == asDocument }

func (a *attachment) part(inline *inlineFiles) (part contentPart) {
	switch {
	case a.form == asDocument:
		part.Type, part.File.Name, part.File.Data = "file", cmp.Or(a.Name, "document.pdf"), inline.dataURL(a.Media)
	case a.ID != "":
		part.Type, part.Image.URL = "image_url", inline.dataURL(a.Media)
	default:
		part.Type, part.Image.URL = "image_url", a.URL
	}
	return part
}

func (a *attachment) asText(limit int) string {
	name := ""
	if a.Name != "" {
		name = fmt.Sprintf(" %q", a.Name)
	}
	switch a.form {
	case asTranscription:
		return "[A voice message or recording, transcribed]\n" + shorten(a.Text, limit)
	case asText:
		return "[The attached file" + name + " begins]\n" + shorten(a.Text, limit) + "\n[The file ends]"
	}
	why := ""
	if a.Error != "" {
		why = " (" + strings.ReplaceAll(a.Error, "_", " ") + ")"
	}
	return "[An attachment that you can't open: " + cmp.Or(a.Kind, a.ContentType, "file") + name + why + "]"
}

// openAttachments decides how the model gets each file of the prompt, and reads those that it gets as text.
func (r *run) openAttachments(ctx context.Context) error {
	files := r.prompt.current.attachments()
	current := len(files)
	for _, e := range slices.Backward(r.prompt.earlier) {
		files = append(files, e.attachments()...)
	}
	filesLeft, bytesLeft := maxShownFiles, int64(maxShownBytes)
	for i, file := range files {
		var err error
		switch {
		case file.Text != "":
			file.form = asTranscription
		case i < current && r.isTranscribable(file):
			err = r.transcribe(ctx, file)
		case filesLeft > 0:
			err = r.openAttachment(ctx, file, bytesLeft)
		}
		if errors.Is(err, channel.ErrNoFile) {
			file.form, file.Error = asNote, schemas.MediaGone
		} else if err != nil {
			return agents.Retry(fmt.Errorf("read an attachment: %w", err))
		}
		if file.isInline() {
			bytesLeft -= file.Size
		}
		if file.isInline() || file.form == asText {
			filesLeft--
		}
	}
	return nil
}

func (r *run) openAttachment(ctx context.Context, file *attachment, bytesLeft int64) error {
	if file.ID == "" || r.store == nil {
		// chatweir never fetches an address itself, but the model's server may.
		isImage := file.Kind == "image" || strings.HasPrefix(file.ContentType, "image/")
		hasAddress := strings.HasPrefix(file.URL, "https://") || strings.HasPrefix(file.URL, "http://") || strings.HasPrefix(file.URL, "data:image/")
		if r.Vision && isImage && hasAddress && file.ID == "" && file.Error == "" {
			file.form = asImage
		}
		return nil
	}
	var inlineForm form
	switch {
	case r.Vision && slices.Contains(imageTypes, file.ContentType):
		inlineForm = asImage
	case r.Documents && file.ContentType == "application/pdf":
		inlineForm = asDocument
	case r.Documents && isText(file.ContentType):
		return r.readText(ctx, file)
	default:
		return nil
	}
	stored, err := r.store.Stat(ctx, file.ID)
	switch {
	case err != nil:
		return err
	case stored.Size > bytesLeft:
		file.Error = schemas.MediaTooLarge
	default:
		file.form, file.Size = inlineForm, stored.Size
	}
	return nil
}

func isText(contentType string) bool {
	return strings.HasPrefix(contentType, "text/") || slices.Contains(textTypes, contentType) ||
		strings.HasSuffix(contentType, "+json") || strings.HasSuffix(contentType, "+xml")
}

// readText reads the start of a file as UTF-8, or as the UTF-16 that Windows programs write.
func (r *run) readText(ctx context.Context, file *attachment) error {
	content, err := r.store.Open(ctx, file.ID)
	if err != nil {
		return err
	}
	defer content.Close()
	decoded := transform.NewReader(content, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, longestExtra+1))
	if err == nil && !slices.Contains(text, 0) { // A zero byte shows that the type was wrong.
		file.form, file.Text = asText, strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return err
}
