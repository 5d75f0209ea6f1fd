package matrix

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// mediaKinds has the msgtypes that carry a file.
var mediaKinds = map[string]string{"m.image": "image", "m.video": "video", "m.audio": "audio", "m.file": "document", typeSticker: "sticker"}

// showsAsMessage reports whether clients show events of this type as something that a person said.
func showsAsMessage(eventType string) bool {
	return eventType == typeMessage || eventType == typeSticker || eventType == typePoll || eventType == typeUnstablePoll
}

// readMessage returns the content of an event that shows as a message. A sticker and a poll get a MsgType too.
func readMessage(e roomEvent) (content, error) {
	var c content
	if err := web.Unmarshal(e.Content, &c); err != nil {
		return c, err
	}
	switch e.Type {
	case typeSticker:
		if c.Body != "" || c.URL != "" {
			c.MsgType = typeSticker
		}
	case typePoll, typeUnstablePoll:
		c = content{RelatesTo: c.RelatesTo, Mentions: c.Mentions}.withPoll(e.Content)
		if c.RelatesTo.Type == relationReplace {
			edited := content{}.withPoll(web.Lenient[map[string]json.RawMessage](e.Content)["m.new_content"])
			c.NewContent = &edited
		}
	}
	return c, nil
}

// pollText is a question or an answer of a poll, in the stable form and in that of the proposal.
type pollText struct {
	Stable []struct {
		Body string `json:"body"`
	} `json:"m.text"`
	Unstable string `json:"org.matrix.msc1767.text"`
}

func (t pollText) String() string {
	if len(t.Stable) > 0 {
		return t.Stable[0].Body
	}
	return t.Unstable
}

// withPoll returns c with the poll in data written out as its text.
func (c content) withPoll(data json.RawMessage) content {
	fields := web.Lenient[map[string]json.RawMessage](data)
	body := fields["m.poll"]
	if body == nil {
		body = fields[typeUnstablePoll]
	}
	if body == nil {
		return c
	}
	poll := web.Lenient[struct {
		Question pollText   `json:"question"`
		Answers  []pollText `json:"answers"`
	}](body)
	lines := []string{strings.TrimSpace("[Poll] " + poll.Question.String())}
	for _, answer := range poll.Answers {
		lines = append(lines, "- "+answer.String())
	}
	c.MsgType, c.Body = "m.text", strings.Join(lines, "\n")
	return c
}

// text returns what the sender wrote.
func (c content) text() string {
	body := c.Body
	// Older clients begin a reply with a copy of what it replies to.
	if c.RelatesTo.InReplyTo.EventID != "" && (strings.HasPrefix(body, "> <") || strings.HasPrefix(body, "> * <")) {
		for strings.HasPrefix(body, ">") {
			_, body, _ = strings.Cut(body, "\n")
		}
		body = strings.TrimPrefix(body, "\n")
	}
	switch {
	case c.MsgType == "m.emote":
		return "* " + body
	case c.MsgType == "m.location":
		return strings.TrimSpace(body + " " + c.GeoURI)
	case mediaKinds[c.MsgType] != "" && (c.Filename == "" || c.Filename == body):
		return "" // The body is the file's name, not a caption.
	case body == "" && c.FormattedBody != "":
		return "[A formatted message with no plain text]"
	case body == "" && len(c.Items) == 0 && mediaKinds[c.MsgType] == "" && c.MsgType != "m.text" && c.MsgType != "":
		return "[A message of a kind that can't be shown]"
	}
	return body
}

// media lists the message's files, to be fetched once it is admitted.
func (c content) media(messageID string) (files []schemas.Media) {
	for _, item := range append([]content{c}, c.Items...) {
		kind := mediaKinds[cmp.Or(item.MsgType, item.ItemType)]
		if kind == "" {
			continue
		}
		file := schemas.Media{
			Kind: kind, ContentType: item.Info.MIMEType, Name: cmp.Or(item.Filename, item.Body), Size: item.Info.Size, MessageID: messageID,
		}
		if _, ok := mediaPath(item.URL); ok {
			file.URL, file.Handle = item.URL, item.URL
		} else { // The file is encrypted, or lies outside Matrix.
			file.Error = schemas.MediaRefused
		}
		files = append(files, file)
	}
	return files
}

// findMention works out whether the message is for the bot, and finds a command after the bot's name.
func findMention(event *schemas.Event, c content, me, displayName string) {
	if me == "" {
		return
	}
	local := localpart(me)
	// A typed "@weir" is a mention too, but not the start of another server's "@weir:elsewhere".
	typed := strings.ReplaceAll(event.Text, me, "@"+local)
	typed = strings.ReplaceAll(strings.ReplaceAll(typed, "@"+local+": ", "@"+local+" "), "@"+local+":", "")
	mentioned := channel.Mentions(typed, local)
	if c.Mentions != nil {
		mentioned = mentioned || slices.Contains(c.Mentions.UserIDs, me)
		event.Mentions.Any = len(c.Mentions.UserIDs) > 0
	} else { // An older client links to the user instead.
		_, html, quoted := strings.Cut(c.FormattedBody, "</mx-reply>")
		if !quoted {
			html = c.FormattedBody
		}
		mentioned = mentioned || strings.Contains(html, "matrix.to/#/"+me+`"`) || strings.Contains(html, "matrix.to/#/"+url.QueryEscape(me)+`"`)
		event.Mentions.Any = strings.Contains(html, "matrix.to/#/@") || strings.Contains(html, "matrix.to/#/%40")
	}

	text := event.Text
	for _, name := range []string{me, "@" + local, displayName, local} {
		rest, ok := strings.CutPrefix(text, name)
		if ok && name != "" && rest != "" && strings.IndexByte(":, ", rest[0]) >= 0 {
			text = strings.TrimSpace(rest[1:])
			break
		}
	}
	command, forUs := channel.CommandFor(text, local)
	switch {
	case !forUs:
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	case command != event.Text && channel.IsCommand(command):
		event.TextForCommands, mentioned = command, true
	}
	event.Mentions.Mentioned, event.Mentions.Any = mentioned, mentioned || event.Mentions.Any
}
