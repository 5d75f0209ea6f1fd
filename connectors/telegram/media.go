package telegram

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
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

// fileScheme, before a file_id, stands in for a file's download address, which holds the token.
const fileScheme = "telegram-file:"

// Fetch downloads the file whose file_id is the handle.
func (a *adapter) Fetch(ctx context.Context, m schemas.Media) (io.ReadCloser, error) {
	type location struct {
		Path string `json:"file_path"`
	}
	found, err := call[location](ctx, a, "getFile", form("file_id", m.Handle))
	switch {
	case refusedWith(err, "too big"):
		return nil, channel.Rejected(schemas.MediaTooLarge, err)
	case refusedWith(err, "file_id", "not found"):
		return nil, channel.Rejected(schemas.MediaGone, err)
	case err != nil:
		return nil, err
	case found.Path == "" || slices.Contains(strings.Split(found.Path, "/"), ".."):
		return nil, channel.Rejected(schemas.MediaGone, errors.New("the answer of Telegram has no path to the file"))
	}
	path := url.URL{Path: "/" + strings.TrimPrefix(found.Path, "/")}
	return web.Download(ctx, a.HTTP, web.Source{
		Address: a.BaseURL + "/file/bot" + a.Token + path.EscapedPath(), Secret: a.secret,
		Trusted: func(u *url.URL) bool { return web.SameOrigin(u, a.BaseURL) },
	})
}

// MaxCaption is 0 for a sticker, which has no caption.
func (a *adapter) MaxCaption(item schemas.Media) int {
	if web.MediaKind(item) == "sticker" {
		return 0
	}
	return maxCaption
}

// postFile sends the part's file with the fields of its message.
func (a *adapter) postFile(ctx context.Context, o *outgoing, fields url.Values) (sent position, err error) {
	if len(o.Media) > 1 {
		return sent, channel.Rejected("bad_media", errors.New("a part holds one file"))
	}
	m := o.Media[0]
	fileID, cameIn := strings.CutPrefix(m.URL, fileScheme)
	// A sticker stays one only when it is sent by its file_id.
	if !web.IsLocal(m) || cameIn && m.Kind == "sticker" {
		remote := fileID
		if !cameIn || fileID == "" {
			if remote, err = web.MediaURL(m); err != nil {
				return sent, err
			}
		}
		kind := o.kindOf(m)
		fields.Set(kind, remote)
		return call[position](ctx, a, sendMethod(kind), fields)
	}

	limit := int64(maxLocalUpload)
	if a.BaseURL == cloudURL {
		limit = maxCloudUpload
	}
	file, err := web.OpenFile(ctx, a.files, a.MediaDir, m, limit)
	if err != nil {
		return sent, err
	}
	defer file.Close()
	m.ContentType = cmp.Or(m.ContentType, file.ContentType)
	kind := o.kindOf(m)
	if kind == "photo" && file.Size > maxPhoto {
		kind = "document"
	}
	return call[position](ctx, a, sendMethod(kind), fields, file.InField(kind))
}

func sendMethod(kind string) string { return "send" + strings.ToUpper(kind[:1]) + kind[1:] }

// kindOf returns the Bot API's word for how to show an item: photo, video, animation, audio, voice, sticker or document.
func (o *outgoing) kindOf(m schemas.Media) string {
	switch kind, contentType := web.MediaKind(m), web.ContentType(m); {
	case o.asDocument:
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
