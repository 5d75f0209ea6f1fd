package telegram

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// This file holds the fields of the Bot API's objects that we read.

type update struct {
	ID                *int64          `json:"update_id"`
	Message           *message        `json:"message"`
	EditedMessage     *message        `json:"edited_message"`
	ChannelPost       *message        `json:"channel_post"`
	EditedChannelPost *message        `json:"edited_channel_post"`
	CallbackQuery     *callbackQuery  `json:"callback_query"`
	MessageReaction   *reactionChange `json:"message_reaction"`

	// These are messages in chats that the bot is not in. We don't ask for them, but an outside publisher may.
	BusinessMessage       *position `json:"business_message"`
	EditedBusinessMessage *position `json:"edited_business_message"`
	GuestMessage          *position `json:"guest_message"`
}

// position says where a message is.
type position struct {
	ID             int64 `json:"message_id"`
	Chat           chat  `json:"chat"`
	ThreadID       int64 `json:"message_thread_id"`
	IsTopicMessage bool  `json:"is_topic_message"`
	// DirectTopic is one person's exchange with a channel. They all share one supergroup.
	DirectTopic *struct {
		ID   int64 `json:"topic_id"`
		User user  `json:"user"`
	} `json:"direct_messages_topic"`
}

// directTopicPrefix sets the thread id of a channel's direct messages apart from
// that of a forum's topic, since a send names the two in different fields.
const directTopicPrefix = "direct-"

var conversationKinds = map[string]schemas.ConversationKind{
	"private": schemas.Direct, "group": schemas.Group, "supergroup": schemas.Group, "channel": schemas.Channel,
}

func (p *position) id() string { return strconv.FormatInt(p.ID, 10) }

// thread is empty for a chain of replies, which has a message_thread_id too.
func (p *position) thread() string {
	switch {
	case p.DirectTopic != nil:
		return directTopicPrefix + strconv.FormatInt(p.DirectTopic.ID, 10)
	case p.IsTopicMessage && p.ThreadID != 0:
		return strconv.FormatInt(p.ThreadID, 10)
	}
	return ""
}

func (p *position) conversation() (schemas.Conversation, error) {
	conversation := schemas.Conversation{Kind: conversationKinds[p.Chat.Type], ID: p.Chat.id(), Label: p.Chat.name(), ThreadID: p.thread()}
	switch {
	case p.ID == 0:
		return conversation, errors.New("message_id is missing")
	case p.Chat.ID == 0:
		return conversation, errors.New("chat.id is missing")
	case conversation.Kind == "":
		return conversation, errors.New("chat.type: want private, group, supergroup or channel")
	}
	return conversation, nil
}

type message struct {
	position
	content
	IsAutomaticForward bool   `json:"is_automatic_forward"`
	From               *user  `json:"from"`
	SenderChat         *chat  `json:"sender_chat"`
	Date               uint32 `json:"date"`
	EditDate           uint32 `json:"edit_date"`
	MediaGroupID       string `json:"media_group_id"`

	MigrateTo         int64     `json:"migrate_to_chat_id"`
	MigrateFrom       int64     `json:"migrate_from_chat_id"`
	ForumTopicCreated *struct{} `json:"forum_topic_created"`

	ForwardOrigin *origin   `json:"forward_origin"`
	ReplyTo       *message  `json:"reply_to_message"`
	ReplyToStory  *struct{} `json:"reply_to_story"`
	// ExternalReply is the answered message if that is in another chat or topic.
	ExternalReply *struct {
		content
		Origin origin `json:"origin"`
	} `json:"external_reply"`
	// Quote is the stretch of the answered message that the sender picked.
	Quote struct {
		Text string `json:"text"`
	} `json:"quote"`
}

// timeOf reads a date, where 0 means none.
func timeOf(date uint32) time.Time {
	if date == 0 {
		return time.Time{}
	}
	return time.Unix(int64(date), 0).UTC()
}

type callbackQuery struct {
	ID      schemas.ID `json:"id"`
	From    user       `json:"from"`
	Message *position  `json:"message"`
	Data    string     `json:"data"`
}

type reactionChange struct {
	position
	User      *user      `json:"user"`
	ActorChat *chat      `json:"actor_chat"`
	Date      uint32     `json:"date"`
	Old       []reaction `json:"old_reaction"`
	New       []reaction `json:"new_reaction"`
}

type reaction struct {
	Type     string `json:"type"`
	Emoji    string `json:"emoji,omitempty"`
	CustomID string `json:"custom_emoji_id,omitempty"`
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

// origin is who first wrote a message that was forwarded, or quoted from elsewhere.
type origin struct {
	SenderUser     *user  `json:"sender_user"`
	SenderUserName string `json:"sender_user_name"`
	SenderChat     *chat  `json:"sender_chat"`
	Chat           *chat  `json:"chat"`
}
