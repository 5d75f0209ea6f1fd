package web

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// OpenMedia opens the regular file that m.Path names, either relative to
// mediaDir or as an absolute path inside it. Neither ".." nor a symbolic link
// leads outside, and with no mediaDir there are no local files. Its error is a
// rejected [*channel.SendError].
func OpenMedia(mediaDir string, m schemas.Media) (*os.File, error) {
	if mediaDir == "" {
		return nil, channel.Rejected("media_denied", errors.New("local files are off: set media_dir to the folder that they may come from"))
	}
	file, err := openIn(mediaDir, m.Path)
	if err != nil {
		code := "media_denied"
		if errors.Is(err, os.ErrNotExist) {
			code = "media_missing"
		}
		return nil, channel.Rejected(code, fmt.Errorf("open a file in media_dir: %w", err))
	}
	return file, nil
}

func openIn(dir, name string) (*os.File, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if filepath.IsAbs(name) {
		if name, err = filepath.Rel(dir, name); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Stat comes first because opening a named pipe would block.
	info, err := root.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", name)
	}
	return root.Open(name)
}

// MediaURL returns m.URL, if it is an http or https address, in a form that
// holds no space, quote, angle bracket or bar. Its error is a rejected
// [*channel.SendError].
func MediaURL(m schemas.Media) (string, error) {
	u, err := url.Parse(strings.TrimSpace(m.URL))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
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
