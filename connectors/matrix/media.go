package matrix

import (
	"cmp"
	"context"
	"errors"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// mediaAPIs are the places of the calls that read media: the one that needs a login, and that of older servers.
var mediaAPIs = []string{"/_matrix/client/v1/media", "/_matrix/media/v3"}

// contentURI admits only what the specification does, so that no sender can steer the bot's token to another path.
var contentURI = regexp.MustCompile(`^mxc://([a-zA-Z0-9\[][a-zA-Z0-9.:\[\]-]{0,260})/([a-zA-Z0-9_-]{1,255})$`)

// mediaPath returns the end of the path from which the homeserver serves an mxc:// address.
func mediaPath(address string) (string, bool) {
	match := contentURI.FindStringSubmatch(address)
	if match == nil {
		return "", false
	}
	return "/download/" + url.PathEscape(match[1]) + "/" + match[2], true
}

// Fetch asks only the bot's own homeserver, which gets a file from another server itself.
func (a *adapter) Fetch(ctx context.Context, file schemas.Media) (io.ReadCloser, error) {
	download, ok := mediaPath(file.Handle)
	if !ok {
		return nil, channel.Rejected(schemas.MediaRefused, errors.New("the file has no mxc:// address"))
	}
	content, err := a.download(ctx, mediaAPIs[0]+download)
	if web.IsRejected(err) {
		if content, olderErr := a.download(ctx, mediaAPIs[1]+download); olderErr == nil {
			return content, nil
		}
	}
	return content, err
}

func (a *adapter) download(ctx context.Context, path string) (io.ReadCloser, error) {
	// The homeserver may send us on to its own storage, which gets no token.
	home, _ := web.ParseURL(a.base) // open has checked it
	trusted := func(address *url.URL) bool { return address.Scheme == "https" || address.Scheme == home.Scheme }
	return web.Download(ctx, a.HTTP, web.Source{Address: a.base + path, Token: a.token, Trusted: trusted})
}

// maxCaption keeps the text beside a file to what clients show as a caption.
const maxCaption = 2000

func (a *adapter) MaxCaption(schemas.Media) int { return maxCaption }

// upload is a file that the homeserver has. Its JSON is the handle that the outbox stores.
type upload struct {
	URI  string    `json:"content_uri"`
	Name string    `json:"name,omitempty"`
	Info mediaInfo `json:"info,omitzero"`
}

func (a *adapter) Upload(ctx context.Context, part schemas.Part) (string, error) {
	if len(part.Media) == 0 || !web.IsLocal(part.Media[0]) {
		return "", nil
	}
	// A server that hangs up on a large upload would look like a passing fault, so its limit is asked first.
	file, err := web.OpenFile(ctx, a.files, a.options.MediaDir, part.Media[0], a.uploadLimit(ctx))
	if err != nil {
		return "", err
	}
	defer file.Close()
	req, err := web.NewRequest(ctx, http.MethodPost, a.base+"/_matrix/media/v3/upload?filename="+url.QueryEscape(file.Name), file.ContentType, file)
	if err != nil {
		return "", err
	}
	req.ContentLength = file.Size
	uploaded := upload{Name: file.Name, Info: mediaInfo{MIMEType: file.ContentType, Size: file.Size}}
	if err := a.do(req, &uploaded); err != nil {
		return "", web.Invisible(err)
	}
	if uploaded.URI == "" {
		return "", channel.NotDispatched("unreadable_answer", errors.New("the homeserver's answer has no content_uri"))
	}
	return string(web.JSON(uploaded)), nil
}

// uploadLimit returns the size of the largest file that the homeserver takes, or 0 if it does not say.
func (a *adapter) uploadLimit(ctx context.Context) int64 {
	var config struct {
		Limit int64 `json:"m.upload.size"`
	}
	for _, api := range mediaAPIs {
		if err := a.get(ctx, api+"/config", &config); !web.IsRejected(err) {
			break
		}
	}
	return config.Limit
}

var msgTypes = map[string]string{"image": "m.image", "sticker": "m.image", "video": "m.video", "audio": "m.audio"}

// mediaContent returns the message that shows a part's file under its text. A file that is on the web goes as a link.
func (a *adapter) mediaContent(ctx context.Context, part schemas.Part) (content, error) {
	item := part.Media[0]
	file := upload{URI: item.URL, Name: cmp.Or(item.Name, web.MediaKind(item)), Info: mediaInfo{MIMEType: web.ContentType(item), Size: item.Size}}
	switch {
	case web.IsLocal(item):
		handle := part.Upload
		if handle == "" { // A caller other than the outbox may have left the upload to us.
			var err error
			if handle, err = a.Upload(ctx, part); err != nil {
				return content{}, err
			}
		}
		file = web.Lenient[upload]([]byte(handle))
	case !strings.HasPrefix(item.URL, "mxc://"):
		link, err := web.MediaURL(item)
		return textContent(part, strings.TrimPrefix(part.Text+"<br>"+html.EscapeString(link), "<br>")), err
	}
	c := textContent(part, part.Text)
	item.ContentType = file.Info.MIMEType
	c.MsgType = cmp.Or(msgTypes[web.MediaKind(item)], "m.file")
	c.URL, c.Filename, c.Info, c.Body = file.URI, file.Name, file.Info, cmp.Or(c.Body, file.Name)
	return c, nil
}
