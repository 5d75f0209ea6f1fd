package telegram

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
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
	found, err := call[location](ctx, a, request{method: "getFile", fields: form("file_id", m.Handle)})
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
	req, err := web.NewRequest(ctx, http.MethodGet, a.BaseURL+"/file/bot"+a.Token+path.EscapedPath(), "", nil)
	if err != nil {
		return nil, err
	}
	answer, err := web.Download(a.client, req, func(u *url.URL) bool { return web.SameOrigin(u, a.BaseURL) }, a.secret)
	if err != nil {
		return nil, err
	}
	return answer.Body, nil
}

// MaxCaption is 0 for a sticker, which has no caption.
func (a *adapter) MaxCaption(item schemas.Media) int {
	if web.MediaKind(item) == "sticker" {
		return 0
	}
	return maxCaption
}

// attach makes r send the part's file. The caller calls release after the request.
func (a *adapter) attach(ctx context.Context, r *request, o *outgoing) (release func(), err error) {
	if len(o.Media) > 1 {
		return nil, channel.Rejected("bad_media", errors.New("a part holds one file"))
	}
	m := o.Media[0]
	fileID, cameIn := strings.CutPrefix(m.URL, fileScheme)
	use := func(kind string) string {
		if o.asDocument {
			kind = "document"
		}
		r.method = "send" + strings.ToUpper(kind[:1]) + kind[1:]
		return kind
	}
	// A sticker stays one only when it is sent by its file_id.
	if !web.IsLocal(m) || cameIn && m.Kind == "sticker" {
		remote := fileID
		if !cameIn || fileID == "" {
			remote, err = web.MediaURL(m)
		}
		r.fields.Set(use(kindOf(m)), remote)
		return func() {}, err
	}

	limit := int64(maxLocalUpload)
	if a.BaseURL == cloudURL {
		limit = maxCloudUpload
	}
	file, err := web.OpenFile(ctx, a.files, a.MediaDir, m, limit)
	if err != nil {
		return nil, err
	}
	m.ContentType = cmp.Or(m.ContentType, file.ContentType)
	kind := kindOf(m)
	if kind == "photo" && file.Size > maxPhoto {
		kind = "document"
	}
	r.files = []web.FormFile{file.InField(use(kind))}
	return func() { file.Close() }, nil
}

// kindOf returns the Bot API's word for how to show an item: photo, video, animation, audio, voice, sticker or document.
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
