package slack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxFile = 1 << 30
	// maxComment leaves room for a link after the text.
	maxComment = 3000
	// shareWait bounds how long a send waits for Slack to show its file.
	shareWait = 10 * time.Second
)

// fileInfo is the answer of files.info.
type fileInfo struct {
	status
	File struct {
		file
		// Shares holds the messages that show the file: by public or private, and then by conversation.
		Shares map[string]map[string][]struct {
			TS string `json:"ts"`
		} `json:"shares"`
	} `json:"file"`
}

// Fetch downloads a file. The handle is its address, or its id if the event had no address.
func (a *adapter) Fetch(ctx context.Context, item schemas.Media) (io.ReadCloser, error) {
	address := item.Handle
	if !strings.Contains(address, "/") {
		var info fileInfo
		err := a.call(ctx, "files.info", url.Values{"file": {item.Handle}}, &info)
		if refusedWith(err, "file_not_found", "file_deleted") {
			return nil, channel.Rejected(schemas.MediaGone, err)
		} else if err != nil {
			return nil, err
		}
		address, item.ContentType = info.File.URL, info.File.MIMEType
	}
	isNoPage := func(header http.Header) error {
		// An HTML file of a user's comes as a download, never as a page.
		isPage := strings.HasPrefix(header.Get("Content-Type"), "text/html") && header.Get("Content-Disposition") == ""
		if isPage && web.ContentType(item) != "text/html" {
			return errors.New("the answer of Slack is its sign-in page: add the scope files:read and install the app again")
		}
		return nil
	}
	return web.Download(ctx, a.HTTP, web.Source{Address: address, Token: a.Token, Trusted: func(u *url.URL) bool { return a.isOwn(u, "files") }, Check: isNoPage})
}

func (a *adapter) MaxCaption(schemas.Media) int { return maxComment }

func hasFile(part schemas.Part) bool { return slices.ContainsFunc(part.Media, web.IsLocal) }

// Upload gives Slack the part's file, which shows nothing yet. The handle is the file's id there.
func (a *adapter) Upload(ctx context.Context, part schemas.Part) (handle string, err error) {
	switch {
	case !hasFile(part):
		return "", nil
	case len(part.Media) > 1:
		return "", channel.Rejected("bad_media", errors.New("a part holds one file"))
	}
	file, err := web.OpenFile(ctx, a.files, a.MediaDir, part.Media[0], maxFile)
	if err != nil {
		return "", err
	}
	defer file.Close()
	handle, err = a.upload(ctx, file)
	return handle, web.Invisible(err)
}

func (a *adapter) upload(ctx context.Context, file *web.File) (id string, err error) {
	var slot struct {
		status
		URL string `json:"upload_url"`
		ID  string `json:"file_id"`
	}
	fields := url.Values{"filename": {file.Name}, "length": {strconv.FormatInt(file.Size, 10)}}
	if err := a.call(ctx, "files.getUploadURLExternal", fields, &slot); err != nil {
		return "", err
	}
	// The address is its own credential, so the token stays away from it.
	req, err := web.NewRequest(ctx, http.MethodPost, slot.URL, "application/octet-stream", io.LimitReader(file, file.Size))
	if err != nil {
		return "", err
	}
	req.ContentLength = file.Size
	response, err := web.Do(a.HTTP, req)
	if err != nil {
		return "", err
	}
	if !response.OK() {
		return "", web.FromProxy(web.Classify(response, fmt.Errorf("upload a file: Slack answered %d", response.Status)))
	}
	return slot.ID, nil
}

// massMention is disarmed in a file's comment, which has no setting that keeps Slack from reading it as one.
var massMention = regexp.MustCompile(`(?i)(^|[^/a-z0-9])@(channel|here|everyone|group)`)

// share posts the part's file, with the text as its comment.
func (a *adapter) share(ctx context.Context, part schemas.Part, text string) (channel.Result, error) {
	conversation, err := a.conversationID(ctx, part.To)
	if err != nil {
		return channel.Result{}, err
	}
	uploadedBefore := part.Upload != ""
	if !uploadedBefore {
		if part.Upload, err = a.Upload(ctx, part); err != nil {
			return channel.Result{}, err
		}
	}
	fields := url.Values{
		"files": {string(web.JSON([]web.Object{{"id": part.Upload}}))}, "channel_id": {conversation},
		"initial_comment": {massMention.ReplaceAllString(text, "$1@\u200B$2")},
	}
	if part.ThreadID != "" {
		fields.Set("thread_ts", part.ThreadID)
	}
	err = a.call(ctx, "files.completeUploadExternal", fields, new(status))
	if uploadedBefore && refusedWith(err, "file_not_found") { // Slack has discarded an upload that waited too long
		part.Upload = ""
		return a.share(ctx, part, text)
	}
	if err != nil {
		return channel.Result{}, err
	}
	return a.awaitShare(ctx, part), nil
}

// awaitShare waits for the message that shows a shared file. Slack makes it a
// little later, and the next part would overtake it. If it is not seen in time,
// the receipt holds the file's id.
func (a *adapter) awaitShare(ctx context.Context, part schemas.Part) channel.Result {
	wait := shareWait
	if deadline, ok := ctx.Deadline(); ok { // the send has succeeded, and must say so in time
		wait = min(wait, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	pauses := web.NewBackoff(200*time.Millisecond, time.Second)
	for {
		result, err := a.findShare(ctx, part)
		if err == nil {
			return result
		}
		if !errors.Is(err, errNotShared) || web.Sleep(ctx, pauses.NextBackOff()) != nil {
			return channel.Result{Kind: "media", MessageIDs: []string{part.Upload}, ThreadID: part.ThreadID}
		}
	}
}

// errNotShared is no proof that a file will not be shown.
var errNotShared = errors.New("no message shows the file yet")

// findShare returns the message that shows the part's upload. Each upload is shared at most once.
func (a *adapter) findShare(ctx context.Context, part schemas.Part) (channel.Result, error) {
	if part.Upload == "" {
		return channel.Result{}, errors.New("a message with a file carries no key to look for")
	}
	var info fileInfo
	if err := a.call(ctx, "files.info", url.Values{"file": {part.Upload}}, &info); err != nil {
		return channel.Result{}, err
	}
	for _, byConversation := range info.File.Shares {
		for _, messages := range byConversation {
			if len(messages) > 0 {
				return channel.Result{Kind: "media", MessageIDs: []string{messages[0].TS}, ThreadID: part.ThreadID}, nil
			}
		}
	}
	return channel.Result{}, errNotShared
}
