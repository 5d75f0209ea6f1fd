package telegram

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxPhoto = 10 << 20
	// A Bot API server of one's own takes larger files than Telegram's.
	maxCloudUpload, maxLocalUpload = 50 << 20, 2000 << 20
)

// attachment is a file on its way out.
type attachment struct {
	// kind is the Bot API's word: photo, video, animation, audio, voice, sticker or document.
	kind string
	// remote is a URL or a file_id. If it is empty, file is uploaded.
	remote string
	file   *os.File
	size   int64
}

// openAll checks every item before any is sent. Even after an error, its result must be closed.
func (a *adapter) openAll(media []schemas.Media) ([]attachment, error) {
	files := make([]attachment, len(media))
	for i, m := range media {
		if err := a.openOne(&files[i], m); err != nil {
			return files, err
		}
	}
	return files, nil
}

func (a *adapter) openOne(f *attachment, m schemas.Media) (err error) {
	f.kind = kindOf(m)
	if m.Path == "" {
		if id, ok := strings.CutPrefix(m.URL, fileScheme); ok && id != "" {
			f.remote = id
			return nil
		}
		f.remote, err = web.MediaURL(m)
		return err
	}
	if f.file, err = web.OpenMedia(a.MediaDir, m); err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil {
		return channel.NotDispatched("media_unreadable", err)
	}
	limit := int64(maxLocalUpload)
	if a.BaseURL == cloudURL {
		limit = maxCloudUpload
	}
	if f.size = info.Size(); f.size > limit {
		return channel.Rejected("too_large", fmt.Errorf("a file is over Telegram's limit of %d MB", limit>>20))
	}
	if f.kind == "photo" && f.size > maxPhoto {
		f.kind = "document"
	}
	return nil
}

func closeAll(files []attachment) {
	for _, f := range files {
		if f.file != nil {
			f.file.Close()
		}
	}
}

func kindOf(m schemas.Media) string {
	switch kind, contentType := web.MediaKind(m), web.ContentType(m); {
	case kind == "image" && contentType == "image/gif":
		return "animation"
	case kind == "image" && contentType != "image/svg+xml":
		return "photo"
	case kind == "audio" && contentType == "audio/ogg":
		return "voice"
	case kind == "audio", kind == "video", kind == "sticker":
		return kind
	}
	return "document"
}

// attach makes r send the file.
func (r *request) attach(f *attachment) {
	r.method = "send" + strings.ToUpper(f.kind[:1]) + f.kind[1:]
	if f.file == nil {
		r.fields.Set(f.kind, f.remote)
		return
	}
	r.upload = &upload{field: f.kind, name: filepath.Base(f.file.Name()), content: f.file, size: f.size}
}
