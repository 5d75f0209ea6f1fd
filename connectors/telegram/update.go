package telegram

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

// This file holds the fields of the Bot API's objects that we read.

type update struct {
	ID                *int64   `json:"update_id"`
	Message           *message `json:"message"`
	EditedMessage     *message `json:"edited_message"`
	ChannelPost       *message `json:"channel_post"`
	EditedChannelPost *message `json:"edited_channel_post"`
}

type message struct {
	ID                 int64    `json:"message_id"`
	ThreadID           int64    `json:"message_thread_id"`
	IsTopicMessage     bool     `json:"is_topic_message"`
	IsAutomaticForward bool     `json:"is_automatic_forward"`
	From               *user    `json:"from"`
	SenderChat         *chat    `json:"sender_chat"`
	Chat               chat     `json:"chat"`
	Date               uint32   `json:"date"`
	EditDate           uint32   `json:"edit_date"`
	MediaGroupID       string   `json:"media_group_id"`
	Text               string   `json:"text"`
	Entities           []entity `json:"entities"`
	Caption            string   `json:"caption"`
	CaptionEntities    []entity `json:"caption_entities"`

	ReplyTo           *message  `json:"reply_to_message"`
	ForumTopicCreated *struct{} `json:"forum_topic_created"`
	ForwardOrigin     *origin   `json:"forward_origin"`
	Quote             struct {
		Text string `json:"text"`
	} `json:"quote"`

	// Photo holds the sizes of one picture, the largest last.
	Photo     []file `json:"photo"`
	Animation *file  `json:"animation"`
	Video     *file  `json:"video"`
	VideoNote *file  `json:"video_note"`
	Audio     *file  `json:"audio"`
	Voice     *file  `json:"voice"`
	Sticker   *file  `json:"sticker"`
	Document  *file  `json:"document"`

	Location *struct {
		Latitude  float64 `json:"latitude"`
		Longitude float64 `json:"longitude"`
	} `json:"location"`
	Venue struct {
		Title   string `json:"title"`
		Address string `json:"address"`
	} `json:"venue"`
	Contact *struct {
		user
		PhoneNumber string `json:"phone_number"`
	} `json:"contact"`
	Poll *struct {
		Question string `json:"question"`
		Options  []struct {
			Text string `json:"text"`
		} `json:"options"`
	} `json:"poll"`
	Dice *struct {
		Emoji string `json:"emoji"`
		Value int    `json:"value"`
	} `json:"dice"`
}

func (m *message) id() string { return strconv.FormatInt(m.ID, 10) }

// topic is empty for a chain of replies, which has a message_thread_id too.
func (m *message) topic() string {
	if !m.IsTopicMessage || m.ThreadID == 0 {
		return ""
	}
	return strconv.FormatInt(m.ThreadID, 10)
}

type user struct {
	ID        int64  `json:"id"`
	IsBot     bool   `json:"is_bot"`
	FirstName string `json:"first_name"`
	LastName  string `json:"last_name"`
	Username  string `json:"username"`
}

func (u user) id() string   { return strconv.FormatInt(u.ID, 10) }
func (u user) name() string { return strings.TrimSpace(u.FirstName + " " + u.LastName) }

type chat struct {
	user
	Type  string `json:"type"`
	Title string `json:"title"`
}

func (c chat) name() string { return cmp.Or(c.Title, c.user.name()) }

func (c chat) sender() schemas.Sender {
	return schemas.Sender{ID: c.id(), Name: c.name(), Username: c.Username}
}

// entity marks a stretch of text, in UTF-16 units.
type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	URL    string `json:"url"`
	User   user   `json:"user"`
}

type origin struct {
	SenderUser     *user  `json:"sender_user"`
	SenderUserName string `json:"sender_user_name"`
	SenderChat     *chat  `json:"sender_chat"`
	Chat           *chat  `json:"chat"`
}

type file struct {
	ID       string `json:"file_id"`
	MIMEType string `json:"mime_type"`
}
