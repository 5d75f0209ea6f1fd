package discord

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// snowflake is a Discord id. Ids grow with time, and 0 means none.
type snowflake uint64

var discordEpoch = time.Date(2015, 1, 1, 0, 0, 0, 0, time.UTC)

// snowflakeAt returns an id below all that are made from t on.
func snowflakeAt(t time.Time) snowflake {
	return snowflake(max(t.Sub(discordEpoch).Milliseconds(), 0)) << 22
}

func (s snowflake) time() time.Time { return discordEpoch.Add(time.Duration(s>>22) * time.Millisecond) }

func (s snowflake) String() string {
	if s == 0 {
		return ""
	}
	return strconv.FormatUint(uint64(s), 10)
}

func parseSnowflake(text string) (snowflake, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a Discord id", text)
	}
	return snowflake(n), nil
}

func (s snowflake) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%d"`, uint64(s)), nil }

// UnmarshalJSON takes a string or a number.
func (s *snowflake) UnmarshalJSON(data []byte) (err error) {
	var id schemas.ID
	if err = id.UnmarshalJSON(data); id != "" {
		*s, err = parseSnowflake(string(id))
	}
	return err
}

// The gateway's opcodes.
const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opHeartbeatAck   = 11
)

// The dispatches that become events.
const (
	messageCreate     = "MESSAGE_CREATE"
	messageUpdate     = "MESSAGE_UPDATE"
	messageDelete     = "MESSAGE_DELETE"
	messageDeleteBulk = "MESSAGE_DELETE_BULK"
	reactionAdd       = "MESSAGE_REACTION_ADD"
	reactionRemove    = "MESSAGE_REACTION_REMOVE"
	interactionCreate = "INTERACTION_CREATE"
)

// frame is one message from the gateway.
type frame struct {
	Op   int             `json:"op"`
	Seq  int64           `json:"s"`
	Type string          `json:"t"`
	Data json.RawMessage `json:"d"`

	whole []byte
	// stored, on an interaction, tells how its own commit ended.
	stored chan error
}

type user struct {
	ID         snowflake `json:"id"`
	Username   string    `json:"username"`
	GlobalName string    `json:"global_name"`
	Bot        bool      `json:"bot"`
	// System marks Discord itself.
	System bool `json:"system"`
}

func (u user) name() string { return cmp.Or(u.GlobalName, u.Username) }

// member is a user in a guild.
type member struct {
	User  user     `json:"user"`
	Nick  string   `json:"nick"`
	Roles []string `json:"roles"`
}

// The types of message that people and apps write. The others are Discord's own notices.
const (
	typeDefault     = 0
	typeReply       = 19
	typeSlashAnswer = 20
	typeMenuAnswer  = 23
)

// typeThreadStarter is the notice at the top of a thread, which refers to the message that the thread began from.
const typeThreadStarter = 21

// position says where something happened. A direct chat has no guild.
type position struct {
	ChannelID snowflake `json:"channel_id"`
	GuildID   snowflake `json:"guild_id"`
}

type message struct {
	position
	ID           snowflake  `json:"id"`
	Type         int        `json:"type"`
	WebhookID    snowflake  `json:"webhook_id"`
	Author       user       `json:"author"`
	Member       member     `json:"member"`
	Timestamp    time.Time  `json:"timestamp"`
	Edited       time.Time  `json:"edited_timestamp"`
	Mentions     []user     `json:"mentions"`
	MentionRoles []string   `json:"mention_roles"`
	Everyone     bool       `json:"mention_everyone"`
	Nonce        schemas.ID `json:"nonce"`
	Reference    struct {
		MessageID snowflake `json:"message_id"`
	} `json:"message_reference"`
	Referenced *message `json:"referenced_message"`
	content
}

func (m *message) isNotice() bool {
	written := m.Type == typeDefault || m.Type == typeReply || m.Type == typeSlashAnswer || m.Type == typeMenuAnswer
	return !written || m.Author.System
}

// place is a channel or a thread.
type place struct {
	ID          snowflake `json:"id"`
	Type        int       `json:"type"`
	Name        string    `json:"name"`
	ParentID    snowflake `json:"parent_id"`
	LastMessage snowflake `json:"last_message_id"`
}

func (p place) isThread() bool { return 10 <= p.Type && p.Type <= 12 }
