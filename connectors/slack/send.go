package slack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// partEvent marks the metadata of our messages. Slack would drop it if it had a period.
const partEvent = "chatweir_part"

// metadata travels unseen with a message, so that Reconcile can find it.
type metadata struct {
	Type    string `json:"event_type"`
	Payload struct {
		Key string `json:"key"`
	} `json:"event_payload"`
}

// threadRefusals say that a message can't have replies. A thread's readers are its channel's, so the answer goes there.
var threadRefusals = []string{"cannot_reply_to_message", "restricted_action_non_threadable_channel", "thread_not_found", "invalid_thread_ts"}

// Send posts a part with one visible call. Media with only a URL becomes a link.
// A refusal proves that nothing was posted, so a call that follows one can't double a message.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	a.sending.Store(part.Key, nil)
	defer a.sending.Delete(part.Key)

	text, err := textOf(part)
	if err != nil {
		return channel.Result{}, err
	}
	post := a.postMessage
	if hasFile(part) {
		post = a.share
	}
	result, err := post(ctx, part, text)
	if part.ThreadID != "" && refusedWith(err, threadRefusals...) {
		part.ThreadID = ""
		result, err = post(ctx, part, text)
	}
	if part.Reply.Handle != "" && !hasFile(part) && refusedWith(err, "channel_not_found", "not_in_channel") {
		return channel.Result{}, a.respond(ctx, part.Reply.Handle, response{Type: "in_channel", Text: text, Blocks: buttonBlocks(text, part.Buttons)})
	}
	return result, err
}

var userID = regexp.MustCompile(`^[UW][A-Z0-9]+$`)

// textOf returns the part's text with its mentions and links.
func textOf(part schemas.Part) (string, error) {
	text := markup.Mention(markup.Slack, part.Text, part.Mentions, func(id string) string {
		if !userID.MatchString(id) {
			return ""
		}
		return "<@" + id + ">"
	})
	for _, item := range part.Media {
		if web.IsLocal(item) {
			continue
		}
		link, err := web.MediaURL(item)
		if err != nil {
			return "", err
		}
		text = strings.TrimPrefix(text+"\n<"+strings.ReplaceAll(link, "&", "&amp;")+">", "\n")
	}
	return text, nil
}

func (a *adapter) postMessage(ctx context.Context, part schemas.Part, text string) (channel.Result, error) {
	mark := metadata{Type: partEvent}
	mark.Payload.Key = part.Key
	fields := url.Values{"channel": {part.To}, "text": {text}, "metadata": {string(web.JSON(mark))}}
	if part.ThreadID != "" {
		fields.Set("thread_ts", part.ThreadID)
	}
	if len(part.Buttons) > 0 {
		fields.Set("blocks", string(web.JSON(buttonBlocks(text, part.Buttons))))
	}
	var posted struct {
		status
		TS      string `json:"ts"`
		Message struct {
			ThreadTS string `json:"thread_ts"`
		} `json:"message"`
	}
	if err := a.call(ctx, "chat.postMessage", fields, &posted); err != nil {
		return channel.Result{}, err
	}
	if posted.TS == "" {
		return channel.Result{}, channel.Unknown("unreadable_answer", errors.New("chat.postMessage: the answer of Slack has no ts"))
	}
	return channel.Result{MessageIDs: []string{posted.TS}, ThreadID: posted.Message.ThreadTS}, nil
}

// response is a message for a response_url.
type response struct {
	// Type is in_channel, or ephemeral for a message that only one person sees.
	Type            string       `json:"response_type"`
	Text            string       `json:"text"`
	Blocks          []web.Object `json:"blocks,omitempty"`
	ReplaceOriginal bool         `json:"replace_original"`
}

// respond posts to the address that came with a command or a click. Slack takes
// five messages there within half an hour, and gives them no ids.
func (a *adapter) respond(ctx context.Context, address string, body response) error {
	// The address is its own credential, so the token stays away from it.
	req, err := web.NewJSON(ctx, http.MethodPost, address, body)
	if err != nil {
		return err
	}
	if !a.isOwn(req.URL, "hooks") {
		return channel.Rejected("bad_response_url", errors.New("the response_url is not at Slack"))
	}
	answer, err := web.Do(a.HTTP, req)
	if err != nil {
		return err
	}
	// The body is "ok", an error's bare code, or either in JSON.
	var s status
	if web.Unmarshal(answer.Body, &s) != nil {
		s.Error = strings.TrimSpace(string(answer.Body))
	}
	switch {
	case s.Error == "expired_url", s.Error == "used_url":
		return channel.Rejected(s.Error, errors.New("the bot is not in that conversation, and Slack takes no more answers to the command"))
	case answer.OK() && (s.Error == "" || s.Error == "ok"):
		return nil
	}
	return web.Classify(answer, fmt.Errorf("response_url: Slack answered %d %.60q", answer.Status, s.Error))
}

// conversationID returns the id of the conversation with to. Only chat.postMessage takes a user's id for it.
func (a *adapter) conversationID(ctx context.Context, to string) (string, error) {
	if !userID.MatchString(to) {
		return to, nil
	}
	var opened struct {
		status
		Channel named `json:"channel"`
	}
	err := a.call(ctx, "conversations.open", url.Values{"users": {to}}, &opened)
	return opened.Channel.ID, web.Invisible(err)
}

// Edit replaces a message's text and its buttons.
func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	text, err := textOf(part)
	if err != nil {
		return channel.Result{}, err
	}
	conversation, err := a.conversationID(ctx, part.To)
	if err != nil {
		return channel.Result{}, err
	}
	fields := url.Values{
		"channel": {conversation}, "ts": {part.MessageID}, "text": {text},
		// Only an empty list removes the blocks that a message has.
		"blocks": {string(web.JSON(buttonBlocks(text, part.Buttons)))},
		// Unlike a post, an update is by default parsed as if a person had typed it.
		"parse": {"none"},
	}
	if err := a.call(ctx, "chat.update", fields, new(status)); err != nil {
		return channel.Result{}, err
	}
	return channel.Result{MessageIDs: []string{part.MessageID}}, nil
}

func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	conversation, err := a.conversationID(ctx, part.To)
	if err != nil {
		return err
	}
	err = a.call(ctx, "chat.delete", url.Values{"channel": {conversation}, "ts": {part.MessageID}}, new(status))
	if refusedWith(err, "message_not_found") {
		return nil
	}
	return err
}
