package discord

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// maxUpload is the most that a request holds. A server that is not boosted refuses a file over 10 MiB.
const maxUpload = 25 << 20

// fileHandle is a file's signed address, with the message that gives a fresh one when that has expired.
type fileHandle struct {
	channelID, messageID snowflake
	address              string
}

func (h fileHandle) String() string {
	return fmt.Sprintf("%d %d %s", h.channelID, h.messageID, h.address)
}

// Fetch downloads an attachment or a sticker.
func (a *adapter) Fetch(ctx context.Context, item schemas.Media) (io.ReadCloser, error) {
	var h fileHandle
	if _, err := fmt.Sscanf(item.Handle, "%d %d %s", &h.channelID, &h.messageID, &h.address); err != nil {
		return nil, channel.Rejected(schemas.MediaGone, errors.New("the file has no address"))
	}
	content, err := a.download(ctx, h.address)
	if !web.IsRejected(err) {
		return content, err
	}
	var fresh message
	if readErr := a.call(ctx, http.MethodGet, fmt.Sprintf("/channels/%d/messages/%d", h.channelID, h.messageID), nil, &fresh); readErr != nil && !web.IsRejected(readErr) {
		return nil, readErr
	}
	unsigned, _, _ := strings.Cut(h.address, "?")
	for _, file := range fresh.media(&fresh) {
		if file.URL != h.address && strings.HasPrefix(file.URL, unsigned+"?") {
			return a.download(ctx, file.URL)
		}
	}
	return nil, err
}

// download sends no token: the address is its own credential.
func (a *adapter) download(ctx context.Context, address string) (io.ReadCloser, error) {
	return web.Download(ctx, a.HTTP, web.Source{Address: address, Trusted: func(u *url.URL) bool {
		return web.SameOrigin(u, "https://cdn.discordapp.com") || web.SameOrigin(u, "https://media.discordapp.net") || web.SameOrigin(u, a.base)
	}})
}

func (a *adapter) MaxCaption(schemas.Media) int { return maxContent }

// create posts a message with its files, in one call.
func (a *adapter) create(ctx context.Context, path string, body outgoing, items []schemas.Media) (sent message, err error) {
	if len(items) == 0 {
		err = a.call(ctx, http.MethodPost, path, body, &sent)
		return sent, err
	}
	var files []web.FormFile
	for i, item := range items {
		file, err := web.OpenFile(ctx, a.files, a.options.MediaDir, item, maxUpload)
		if err != nil {
			return sent, err
		}
		defer file.Close()
		files = append(files, file.InField(fmt.Sprintf("files[%d]", i)))
	}
	req, err := web.NewForm(ctx, a.base+path, url.Values{"payload_json": {string(web.JSON(body))}}, files...)
	if err != nil {
		return sent, err
	}
	err = a.do(req, &sent)
	return sent, err
}
