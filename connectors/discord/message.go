package discord

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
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
	if string(data) != "null" {
		*s, err = parseSnowflake(string(bytes.Trim(data, `"`)))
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

const (
	messageCreate = "MESSAGE_CREATE"
	messageUpdate = "MESSAGE_UPDATE"
)

// frame is one message from the gateway.
type frame struct {
	Op   int             `json:"op"`
	Seq  int64           `json:"s"`
	Type string          `json:"t"`
	Data json.RawMessage `json:"d"`

	whole []byte
}

type user struct {
	ID         snowflake `json:"id"`
	Username   string    `json:"username"`
	GlobalName string    `json:"global_name"`
	Bot        bool      `json:"bot"`
}

func (u user) name() string { return cmp.Or(u.GlobalName, u.Username) }

// The types of message that people write. The others are Discord's own notes.
const (
	typeDefault = 0
	typeReply   = 19
)

type message struct {
	ID        snowflake `json:"id"`
	Type      int       `json:"type"`
	ChannelID snowflake `json:"channel_id"`
	GuildID   snowflake `json:"guild_id"`
	WebhookID snowflake `json:"webhook_id"`
	Author    user      `json:"author"`
	Member    struct {
		Nick  string   `json:"nick"`
		Roles []string `json:"roles"`
	} `json:"member"`
	Content      string          `json:"content"`
	Timestamp    time.Time       `json:"timestamp"`
	Edited       time.Time       `json:"edited_timestamp"`
	Mentions     []user          `json:"mentions"`
	MentionRoles []string        `json:"mention_roles"`
	Everyone     bool            `json:"mention_everyone"`
	Nonce        json.RawMessage `json:"nonce"`
	Attachments  []struct {
		URL         string `json:"url"`
		Filename    string `json:"filename"`
		ContentType string `json:"content_type"`
	} `json:"attachments"`
	Stickers []struct {
		ID     snowflake `json:"id"`
		Format int       `json:"format_type"`
	} `json:"sticker_items"`
	Reference struct {
		MessageID snowflake `json:"message_id"`
	} `json:"message_reference"`
	Referenced *message `json:"referenced_message"`
	Snapshots  []struct {
		Message message `json:"message"`
	} `json:"message_snapshots"`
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

// lenient reads what it can of data, and leaves the rest zero.
func lenient[T any](data []byte) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}
