package discord

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"path/filepath"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxRequest            = 25 << 20
	suppressNotifications = 1 << 12
)

// noMentions is the value of allowed_mentions: no text notifies anyone, nor does a reply.
var noMentions = json.RawMessage(`{"parse":[]}`)

// outgoing is the body of a create or an edit.
type outgoing struct {
	Content         string          `json:"content"`
	AllowedMentions json.RawMessage `json:"allowed_mentions"`
	Nonce           string          `json:"nonce,omitempty"`
	EnforceNonce    bool            `json:"enforce_nonce,omitempty"`
	Reference       reference       `json:"message_reference,omitzero"`
	Embeds          []embed         `json:"embeds,omitempty"`
	Flags           int             `json:"flags,omitempty"`
}

type reference struct {
	MessageID snowflake `json:"message_id"`
	// FailIfGone is always false: the reply is wanted even if the question was deleted.
	FailIfGone bool `json:"fail_if_not_exists"`
}

type embed struct {
	Description string `json:"description,omitempty"`
	Image       struct {
		URL string `json:"url"`
	} `json:"image,omitzero"`
}

// nonce fits a part's key into the 25 characters that Discord takes.
func nonce(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Send makes one message of a part, whatever media it has.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	body := outgoing{Content: part.Text, AllowedMentions: noMentions, Nonce: nonce(part.Key), EnforceNonce: true}
	body.Reference.MessageID, _ = parseSnowflake(part.ReplyToID) // any other id only loses the anchor
	if part.Silent {
		body.Flags = suppressNotifications
	}
	var files []schemas.Media
	for _, media := range part.Media {
		if media.Path != "" {
			files = append(files, media)
		} else if err := body.link(media); err != nil {
			return channel.Result{}, err
		}
	}
	path, err := a.channelPath(ctx, part)
	if err != nil {
		return channel.Result{}, err
	}
	var sent message
	if len(files) == 0 {
		err = a.call(ctx, http.MethodPost, path+"/messages", body, &sent)
	} else {
		err = a.upload(ctx, path+"/messages", body, files, &sent)
	}
	if err == nil && sent.ID != 0 {
		a.echoes.add(echo{body.Nonce, sent.ID})
	}
	return receipt(part, sent, err)
}

func receipt(part schemas.Part, sent message, err error) (channel.Result, error) {
	if err == nil && sent.ID == 0 {
		err = channel.Unknown("bad_answer", errors.New("the answer from Discord has no message id"))
	}
	if err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{sent.ID.String()}, ThreadID: part.ThreadID}, nil
}

// link adds media that Discord fetches itself, or shows as a link.
func (o *outgoing) link(media schemas.Media) error {
	address, err := web.MediaURL(media)
	if err != nil {
		return err
	}
	var e embed
	switch content := strings.TrimPrefix(o.Content+"\n"+address, "\n"); {
	case web.MediaKind(media) == "image":
		e.Image.URL = address
	case markup.Length(content) > maxContent:
		e.Description = address
	default:
		o.Content = content
		return nil
	}
	o.Embeds = append(o.Embeds, e)
	return nil
}

func (a *adapter) upload(ctx context.Context, path string, body outgoing, files []schemas.Media, sent *message) error {
	// Writes to a buffer can't fail.
	var buffer bytes.Buffer
	form := multipart.NewWriter(&buffer)
	payload, _ := form.CreateFormField("payload_json")
	_ = json.NewEncoder(payload).Encode(body)
	for i, media := range files {
		file, err := web.OpenMedia(a.options.MediaDir, media)
		if err != nil {
			return err
		}
		field, _ := form.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {multipart.FileContentDisposition(fmt.Sprintf("files[%d]", i), filepath.Base(media.Path))},
			"Content-Type":        {web.ContentType(media)},
		})
		_, err = io.Copy(field, io.LimitReader(file, maxRequest))
		file.Close()
		if err != nil {
			return channel.NotDispatched("media_unreadable", err)
		}
		if buffer.Len() > maxRequest {
			return channel.Rejected("too_large", fmt.Errorf("a Discord message holds at most %d MiB", maxRequest>>20))
		}
	}
	_ = form.Close()
	req, err := web.NewRequest(ctx, http.MethodPost, a.base+path, form.FormDataContentType(), &buffer)
	if err != nil {
		return err
	}
	return a.do(req, sent)
}

// channelPath returns the path of the thread or channel that a part goes to.
// A user is written "user:ID", or is what a reply in the mode direct goes to.
func (a *adapter) channelPath(ctx context.Context, part schemas.Part) (string, error) {
	to, isUser := strings.CutPrefix(cmp.Or(part.ThreadID, part.To), "user:")
	id, err := parseSnowflake(to)
	if err != nil {
		return "", channel.Rejected("bad_target", err)
	}
	if isUser || part.Reply.Mode == schemas.ReplyDirect {
		var chat place
		err := a.call(ctx, http.MethodPost, "/users/@me/channels", map[string]snowflake{"recipient_id": id}, &chat)
		if failure, ok := errors.AsType[*channel.SendError](err); ok && failure.Status == schemas.AttemptUnknown {
			return "", channel.NotDispatched(failure.Code, failure.Err) // opening a chat shows nothing
		} else if err != nil {
			return "", err
		}
		id = chat.ID
	}
	return fmt.Sprintf("/channels/%d", id), nil
}

func (a *adapter) messagePath(ctx context.Context, part schemas.Part) (string, error) {
	id, err := parseSnowflake(part.MessageID)
	if err != nil {
		return "", channel.Rejected(codeUnknownMessage, err)
	}
	path, err := a.channelPath(ctx, part)
	return fmt.Sprintf("%s/messages/%d", path, id), err
}

func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	var edited message
	path, err := a.messagePath(ctx, part)
	if err == nil {
		err = a.call(ctx, http.MethodPatch, path, outgoing{Content: part.Text, AllowedMentions: noMentions}, &edited)
	}
	return receipt(part, edited, err)
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	path, err := a.messagePath(ctx, part)
	if err != nil {
		return err
	}
	err = a.call(ctx, http.MethodDelete, path, nil, nil)
	if failure, ok := errors.AsType[*channel.SendError](err); ok && failure.Code == codeUnknownMessage {
		return nil // it is gone already
	}
	return err
}

// Typing can't be stopped: it ends with the next message, or after ten seconds.
func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	if !typing.Active {
		return nil
	}
	path, err := a.channelPath(ctx, schemas.Part{To: typing.To, ThreadID: typing.ThreadID})
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPost, path+"/typing", nil, nil)
}
