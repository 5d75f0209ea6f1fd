package whatsapp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The types of message that show a file, with Meta's limits in bytes.
const (
	image, maxImage       = "image", 5_000_000
	video, maxVideo       = "video", 16_000_000
	audio, maxAudio       = "audio", 16_000_000
	document, maxDocument = "document", 100_000_000
)

// messageType returns how WhatsApp can show a file. What it can't play or display goes as a document.
func messageType(contentType string, size int64) string {
	switch {
	case slices.Contains([]string{"image/jpeg", "image/png"}, contentType) && size <= maxImage:
		return image
	case slices.Contains([]string{"video/mp4", "video/3gpp"}, contentType) && size <= maxVideo:
		return video
	case slices.Contains([]string{"audio/aac", "audio/amr", "audio/mpeg", "audio/mp4", "audio/ogg"}, contentType) && size <= maxAudio:
		return audio
	}
	return document
}

// MaxCaption allows no caption on audio, which has none, or on a link, which can fail after it was accepted.
func (a *adapter) MaxCaption(item schemas.Media) int {
	if !web.IsLocal(item) || strings.HasPrefix(web.ContentType(item), "audio/") {
		return 0
	}
	return maxCaption
}

// Upload returns "type:id" for a file that chatweir has.
func (a *adapter) Upload(ctx context.Context, part schemas.Part) (handle string, err error) {
	if !web.IsLocal(part.Media[0]) {
		return "", nil
	}
	file, err := web.OpenFile(ctx, a.account.Files, a.MediaDir, part.Media[0], maxDocument)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if strings.HasPrefix(file.ContentType, "text/") { // the only type of text that Meta takes
		file.ContentType = "text/plain"
	}
	fields := url.Values{"messaging_product": {"whatsapp"}, "type": {file.ContentType}}
	req, err := web.NewForm(ctx, a.BaseURL+"/"+a.PhoneNumberID+"/media", fields, file.InField("file"))
	if err != nil {
		return "", err
	}
	var answer struct {
		ID schemas.ID `json:"id"`
	}
	if err := a.do(req, &answer); err != nil {
		return "", web.Invisible(err)
	}
	if answer.ID == "" {
		return "", channel.NotDispatched("unreadable_answer", errors.New("the answer to an upload has no id"))
	}
	return messageType(file.ContentType, file.Size) + ":" + string(answer.ID), nil
}

// fileContent returns what shows the part's file: the id of its upload, or a link that Meta fetches itself.
func (a *adapter) fileContent(ctx context.Context, part schemas.Part) (kind string, content web.Object, err error) {
	if part.Upload == "" {
		if part.Upload, err = a.Upload(ctx, part); err != nil {
			return "", nil, err
		}
	}
	item := part.Media[0]
	kind, id, _ := strings.Cut(part.Upload, ":")
	content = web.Object{"id": id}
	if id == "" {
		link, err := web.MediaURL(item)
		if err != nil {
			return "", nil, err
		}
		kind, content = messageType(web.ContentType(item), item.Size), web.Object{"link": link}
	}
	if part.Text != "" {
		content["caption"] = part.Text
	}
	if kind == document && item.Name+item.Path != "" {
		content["filename"] = cmp.Or(item.Name, path.Base(item.Path))
	}
	return kind, content, nil
}

// Fetch looks up a file's address, which lasts five minutes, and downloads it.
func (a *adapter) Fetch(ctx context.Context, file schemas.Media) (io.ReadCloser, error) {
	if !idForm.MatchString(file.Handle) {
		return nil, channel.Rejected(schemas.MediaGone, errors.New("the file's id is not one of Meta's"))
	}
	var found struct {
		URL string `json:"url"`
	}
	err := a.call(ctx, http.MethodGet, file.Handle+"?phone_number_id="+a.PhoneNumberID, nil, &found)
	if web.IsRejected(err) {
		return nil, channel.Rejected(schemas.MediaGone, err)
	} else if err != nil {
		return nil, err
	}
	return web.Download(ctx, a.HTTP, web.Source{Address: found.URL, Token: a.Token, Trusted: a.isMeta})
}

// mediaDomains are where Meta serves files from.
var mediaDomains = []string{".fbsbx.com", ".fbcdn.net", ".whatsapp.net"}

func (a *adapter) isMeta(address *url.URL) bool {
	inDomain := func(domain string) bool { return strings.HasSuffix(address.Host, domain) }
	return web.SameOrigin(address, a.BaseURL) || (address.Scheme == "https" && slices.ContainsFunc(mediaDomains, inDomain))
}
