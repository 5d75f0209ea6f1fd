package matrix

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// outgoing is one event of a part.
type outgoing struct {
	content
	// file has yet to be uploaded.
	file *schemas.Media
}

func transaction(words ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(words, "\x00")))
	return hex.EncodeToString(sum[:16])
}

func textContent(formatted string, silent bool) content {
	c := content{MsgType: "m.text", Body: markup.Plain(markup.Matrix, formatted), Mentions: &mentions{}}
	if c.Body != formatted {
		c.Format, c.FormattedBody = htmlFormat, formatted
	}
	if silent { // the default push rules let no notice notify
		c.MsgType = "m.notice"
	}
	return c
}

// plan lists the events of a part: one for each file, then one for its text
// and links. The same part always gives the same transaction ids.
func plan(part schemas.Part) ([]outgoing, error) {
	var events []outgoing
	text := part.Text
	for _, media := range part.Media {
		if media.Path == "" && !strings.HasPrefix(media.URL, "mxc://") {
			link, err := web.MediaURL(media)
			if err != nil {
				return nil, err
			}
			if text != "" {
				text += "<br>"
			}
			text += strings.ReplaceAll(link, "&", "&amp;")
			continue
		}
		kind := web.MediaKind(media)
		e := outgoing{content: content{
			MsgType: cmp.Or(map[string]string{"image": "m.image", "sticker": "m.image", "video": "m.video", "audio": "m.audio"}[kind], "m.file"),
			Body:    kind, URL: media.URL, Info: mediaInfo{MIMEType: web.ContentType(media)}, Mentions: &mentions{},
		}}
		if media.Path != "" {
			e.file, e.Body = &media, filepath.Base(media.Path)
		}
		events = append(events, e)
	}
	if text != "" || len(events) == 0 {
		events = append(events, outgoing{content: textContent(text, part.Silent)})
	}
	for i := range events {
		e := &events[i]
		e.Transaction = transaction("send", part.Key, strconv.Itoa(i))
		if i == 0 {
			e.RelatesTo.InReplyTo.EventID = part.ReplyToID
		}
		if r := &e.RelatesTo; part.ThreadID != "" {
			r.Type, r.EventID, r.FallingBack = relThread, part.ThreadID, r.InReplyTo.EventID == ""
			r.InReplyTo.EventID = cmp.Or(r.InReplyTo.EventID, part.ThreadID)
		}
	}
	return events, nil
}

func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	events, err := plan(part)
	if err != nil {
		return channel.Result{}, err
	}
	room, err := a.room(ctx, part.To)
	if err != nil {
		return channel.Result{}, err
	}
	// Uploads come first, since one that fails leaves nothing to see.
	for i := range events {
		if err := a.upload(ctx, &events[i]); err != nil {
			return channel.Result{}, unseen(err)
		}
	}
	result := channel.Result{ThreadID: part.ThreadID}
	for i, e := range events {
		id, err := a.put(ctx, room, e.content)
		if err != nil && i > 0 {
			return channel.Result{}, channel.Partial(result, channel.Answer(result, err).Code, err)
		} else if err != nil {
			return channel.Result{}, err
		}
		result.MessageIDs = append(result.MessageIDs, id)
	}
	return result, nil
}

func (a *adapter) put(ctx context.Context, room string, c content) (string, error) {
	var answer struct {
		EventID string `json:"event_id"`
	}
	err := a.call(ctx, http.MethodPut, path("rooms", room, "send", typeMessage, c.Transaction), c, &answer)
	if err == nil && answer.EventID == "" {
		err = channel.Unknown("bad_answer", errors.New("the homeserver's answer has no event_id"))
	}
	return answer.EventID, err
}

func (a *adapter) upload(ctx context.Context, e *outgoing) error {
	if e.file == nil {
		return nil
	}
	file, err := web.OpenMedia(a.options.MediaDir, *e.file)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return channel.NotDispatched("media_unreadable", err)
	}
	req, err := web.NewRequest(ctx, http.MethodPost, a.base+"/_matrix/media/v3/upload?filename="+url.QueryEscape(e.Body), e.Info.MIMEType, file)
	if err != nil {
		return err
	}
	req.ContentLength = info.Size()
	var answer struct {
		URI string `json:"content_uri"`
	}
	if err := a.do(req, &answer); err != nil {
		return err
	}
	if answer.URI == "" {
		return channel.NotDispatched("bad_answer", errors.New("the homeserver's answer has no content_uri"))
	}
	e.URL, e.Info.Size = answer.URI, float64(info.Size())
	return nil
}

// room turns a destination into a room id. It may be one already, an alias, or a user with a direct chat.
func (a *adapter) room(ctx context.Context, to string) (string, error) {
	switch {
	case strings.HasPrefix(to, "!"):
		return to, nil
	case strings.HasPrefix(to, "#"):
		var answer struct {
			RoomID string `json:"room_id"`
		}
		err := a.get(ctx, path("directory", "room", to), &answer)
		return answer.RoomID, unseen(err)
	case strings.HasPrefix(to, "@"):
		room, err := a.directRoom(ctx, to)
		return room, unseen(err)
	}
	return "", channel.Rejected("bad_target", fmt.Errorf("%q is not a room id, a room alias or a user id", to))
}

func (a *adapter) directRoom(ctx context.Context, user string) (string, error) {
	me, err := a.me(ctx)
	if err != nil {
		return "", err
	}
	byUser, err := a.directRooms(ctx, me)
	if err != nil {
		return "", err
	}
	for _, room := range slices.Backward(byUser[user]) {
		members, err := a.members(ctx, room)
		if err != nil && !isRejected(err) {
			return "", err
		}
		if _, there := members[user]; there && len(members) == 2 {
			return room, nil
		}
	}
	return "", channel.Rejected("no_direct_room", fmt.Errorf("%q has no direct chat with the bot", user))
}

func replacement(part schemas.Part) content {
	next := textContent(part.Text, part.Silent)
	c := textContent("* "+part.Text, part.Silent)
	c.NewContent, c.RelatesTo = &next, relation{Type: relReplace, EventID: part.MessageID}
	// The text is part of the id, as a preview's edits may share a key.
	c.Transaction = transaction("edit", part.Key, part.MessageID, part.Text)
	return c
}

// Edit returns the id of the original, by which the message is still known.
func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	room, err := a.room(ctx, part.To)
	if err == nil {
		_, err = a.put(ctx, room, replacement(part))
	}
	if err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{part.MessageID}, ThreadID: part.ThreadID}, nil
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	room, err := a.room(ctx, part.To)
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPut, path("rooms", room, "redact", part.MessageID, transaction("delete", part.MessageID)), struct{}{}, nil)
}

func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	room, err := a.room(ctx, typing.To)
	if err != nil {
		return err
	}
	me, err := a.me(ctx)
	if err != nil {
		return err
	}
	body := struct {
		Typing    bool  `json:"typing"`
		TimeoutMS int64 `json:"timeout"`
	}{typing.Active, (15 * time.Second).Milliseconds()}
	return a.call(ctx, http.MethodPut, path("rooms", room, "typing", me), body, nil)
}
