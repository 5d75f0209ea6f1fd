package slack

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// This file holds the fields of Slack's payloads that we read.

// payload is an Events API body, a slash command, a click, or a Socket Mode envelope around one of them.
type payload struct {
	Type           string   `json:"type"`
	TeamID         string   `json:"team_id"`
	Payload        *payload `json:"payload"`
	Authorizations []struct {
		UserID string `json:"user_id"`
		IsBot  bool   `json:"is_bot"`
	} `json:"authorizations"`
	// Event stays unread until its type is known: other events give the same names other shapes.
	Event json.RawMessage `json:"event"`

	Command     string `json:"command"`
	Text        string `json:"text"`
	ChannelID   string `json:"channel_id"`
	ChannelName string `json:"channel_name"`
	UserID      string `json:"user_id"`
	UserName    string `json:"user_name"`
	TriggerID   string `json:"trigger_id"`
	ResponseURL string `json:"response_url"`
}

// blockActions is a click on a button.
type blockActions struct {
	TriggerID   string `json:"trigger_id"`
	ResponseURL string `json:"response_url"`
	Team        named  `json:"team"`
	User        named  `json:"user"`
	Channel     named  `json:"channel"`
	Container   struct {
		ChannelID string `json:"channel_id"`
		ThreadTS  string `json:"thread_ts"`
	} `json:"container"`
	Message struct {
		TS       string `json:"ts"`
		ThreadTS string `json:"thread_ts"`
	} `json:"message"`
	Actions []struct {
		Value string `json:"value"`
		TS    string `json:"action_ts"`
	} `json:"actions"`
}

type named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// reactionEvent is reaction_added or reaction_removed.
type reactionEvent struct {
	User     string `json:"user"`
	Name     string `json:"reaction"`
	ItemUser string `json:"item_user"`
	EventTS  string `json:"event_ts"`
	Item     struct {
		Channel string `json:"channel"`
		TS      string `json:"ts"`
	} `json:"item"`
}

// header is what the receiver reads of a message, so that one whose content Ingest can't read holds up no other.
type header struct {
	Subtype     string `json:"subtype"`
	TS          string `json:"ts"`
	LatestReply string `json:"latest_reply"`
	Channel     string `json:"channel"`
	ChannelType string `json:"channel_type"`
	User        string `json:"user"`
}

type message struct {
	header
	content
	Type         string `json:"type"`
	ThreadTS     string `json:"thread_ts"`
	ParentUserID string `json:"parent_user_id"`
	BotID        string `json:"bot_id"`
	Username     string `json:"username"`
	UserProfile  struct {
		RealName string `json:"real_name"`
		Name     string `json:"name"`
	} `json:"user_profile"`
	Edited *struct {
		TS string `json:"ts"`
	} `json:"edited"`

	// These are of the subtypes message_changed and message_deleted.
	Message   *message `json:"message"`
	Previous  *message `json:"previous_message"`
	DeletedTS string   `json:"deleted_ts"`
}

// content is all that a message can show.
type content struct {
	Text        string       `json:"text"`
	Blocks      []any        `json:"blocks"`
	Files       []file       `json:"files"`
	Attachments []attachment `json:"attachments"`
}

// attachment is a table, an app's card, the preview of a link, or a message that was shared.
type attachment struct {
	content
	Pretext   string `json:"pretext"`
	Title     string `json:"title"`
	TitleLink string `json:"title_link"`
	Fields    []struct {
		Title string `json:"title"`
		// Value is text, or from some apps a number.
		Value any `json:"value"`
	} `json:"fields"`
	Footer   string `json:"footer"`
	Fallback string `json:"fallback"`

	FromURL     string `json:"from_url"`
	IsAppUnfurl bool   `json:"is_app_unfurl"`

	IsShare       bool   `json:"is_share"`
	IsMsgUnfurl   bool   `json:"is_msg_unfurl"`
	AuthorID      string `json:"author_id"`
	AuthorName    string `json:"author_name"`
	MessageBlocks []struct {
		Message content `json:"message"`
	} `json:"message_blocks"`
}

func (a *attachment) isSharedMessage() bool { return a.IsShare || a.IsMsgUnfurl }

type file struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	MIMEType string `json:"mimetype"`
	Size     int64  `json:"size"`
	Mode     string `json:"mode"`
	URL      string `json:"url_private"`
}

// media returns the files of the message with this ts.
func (c *content) media(ts string) (all []schemas.Media) {
	for _, f := range c.Files {
		// The address needs the token as a header. A query could hold another token.
		address, _, _ := strings.Cut(f.URL, "?")
		// A file from another organisation comes with only its id.
		item := schemas.Media{Name: f.Name, ContentType: f.MIMEType, Size: f.Size, URL: address, Handle: cmp.Or(address, f.ID), MessageID: ts}
		item.Kind = web.MediaKind(item)
		if f.Mode == "tombstone" || f.Mode == "hidden_by_limit" {
			item.Handle, item.Error = "", schemas.MediaGone
		}
		all = append(all, item)
	}
	return all
}
