package matrix

import "encoding/json"

const (
	typeMessage   = "m.room.message"
	typeSticker   = "m.sticker"
	typeEncrypted = "m.room.encrypted"
	typeMember    = "m.room.member"
	typeName      = "m.room.name"

	relThread  = "m.thread"
	relReplace = "m.replace"
	htmlFormat = "org.matrix.custom.html"
)

// roomEvent is an event's envelope. Its content is whatever the sender chose
// to write, so it is read apart, where a fault spoils that event alone.
type roomEvent struct {
	ID       string          `json:"event_id"`
	Type     string          `json:"type"`
	RoomID   string          `json:"room_id"`
	Sender   string          `json:"sender"`
	StateKey string          `json:"state_key"`
	Time     int64           `json:"origin_server_ts"`
	Content  json.RawMessage `json:"content"`
	Unsigned struct {
		TransactionID string          `json:"transaction_id"`
		PrevContent   json.RawMessage `json:"prev_content"`
	} `json:"unsigned"`
}

// content is that of a message, in both directions.
type content struct {
	MsgType       string    `json:"msgtype,omitempty"`
	Body          string    `json:"body"`
	Format        string    `json:"format,omitempty"`
	FormattedBody string    `json:"formatted_body,omitempty"`
	URL           string    `json:"url,omitempty"`
	Filename      string    `json:"filename,omitempty"`
	Info          mediaInfo `json:"info,omitzero"`
	GeoURI        string    `json:"geo_uri,omitempty"`
	// Mentions is always sent: without it, servers notify by what the text holds.
	Mentions   *mentions `json:"m.mentions,omitempty"`
	RelatesTo  relation  `json:"m.relates_to,omitzero"`
	NewContent *content  `json:"m.new_content,omitempty"`
	// Transaction lets Reconcile find a send after the server has forgotten its transaction id.
	Transaction string `json:"io.github.chatweir.txn,omitempty"`
}

type mediaInfo struct {
	MIMEType string  `json:"mimetype,omitempty"`
	Size     float64 `json:"size,omitempty"`
}

type mentions struct {
	UserIDs []string `json:"user_ids,omitempty"`
}

type relation struct {
	Type      string `json:"rel_type,omitempty"`
	EventID   string `json:"event_id,omitempty"`
	InReplyTo struct {
		EventID string `json:"event_id"`
	} `json:"m.in_reply_to,omitzero"`
	// FallingBack says that InReplyTo is only for clients that show no threads.
	FallingBack bool `json:"is_falling_back,omitempty"`
}

// state is the content of a member or name event.
type state struct {
	Membership  string `json:"membership"`
	DisplayName string `json:"displayname"`
	IsDirect    bool   `json:"is_direct"`
	Name        string `json:"name"`
}

// lenient reads what it can of data, and leaves the rest zero.
func lenient[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}
