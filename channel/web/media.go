package web

import (
	"cmp"
	"errors"
	"mime"
	"net/url"
	"path"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// MediaURL returns m.URL, if it is an http or https address, in a form that
// holds no space, quote, angle bracket or bar. Its error is a rejected
// [*channel.SendError].
func MediaURL(m schemas.Media) (string, error) {
	u, ok := ParseURL(m.URL)
	if !ok {
		return "", channel.Rejected("bad_media", errors.New("media needs a path, or an http or https url"))
	}
	return urlEscaper.Replace(u.String()), nil
}

var urlEscaper = strings.NewReplacer(" ", "%20", `"`, "%22", "<", "%3C", ">", "%3E", "|", "%7C", "`", "%60")

// ContentType returns m's MIME type, in lower case and with no parameters: its
// own, else that of its file name, else application/octet-stream.
func ContentType(m schemas.Media) string {
	name := cmp.Or(m.Name, m.Path)
	if u, err := url.Parse(m.URL); name == "" && err == nil {
		name = u.Path
	}
	return bareContentType(m.ContentType, mime.TypeByExtension(path.Ext(name)))
}

// bareContentType returns the first candidate that is a MIME type, with no parameters.
func bareContentType(candidates ...string) string {
	for _, candidate := range candidates {
		if kind, _, err := mime.ParseMediaType(candidate); err == nil {
			return kind
		}
	}
	return "application/octet-stream"
}

// MediaKind returns m's own kind in lower case, else image, video, audio or
// document by its [ContentType].
func MediaKind(m schemas.Media) string {
	if kind := strings.ToLower(strings.TrimSpace(m.Kind)); kind != "" && kind != "unknown" {
		return kind
	}
	switch kind, _, _ := strings.Cut(ContentType(m), "/"); kind {
	case "image", "video", "audio":
		return kind
	}
	return "document"
}
