package matrix

import (
	"encoding/json"

	"github.com/chatweir/chatweir/channel/web"
)

// The types of event that the connector reads or writes.
const (
	typeMessage   = "m.room.message"
	typeSticker   = "m.sticker"
	typeEncrypted = "m.room.encrypted"
	typeReaction  = "m.reaction"
	typeRedaction = "m.room.redaction"
	typeReceipt   = "m.receipt"
	typeMember    = "m.room.member"
	typeName      = "m.room.name"
	typeCreate    = "m.room.create"
	typeTombstone = "m.room.tombstone"
	// Clients still send polls under the name of the proposal.
	typePoll         = "m.poll.start"
	typeUnstablePoll = "org.matrix.msc3381.poll.start"
)

const (
	relationThread     = "m.thread"
	relationReplace    = "m.replace"
	relationAnnotation = "m.annotation"
	htmlFormat         = "org.matrix.custom.html"
	// serverNotice is both a msgtype and the tag of the room that holds a homeserver's notices.
	serverNotice = "m.server_notice"
)

// roomEvent is an event's envelope. Its content is whatever the sender chose
// to write, so it is read apart, where a fault spoils that event alone.
type roomEvent struct {
	ID     string `json:"event_id"`
	Type   string `json:"type"`
	RoomID string `json:"room_id"`
	Sender string `json:"sender"`
	// StateKey is nil unless the event sets a piece of the room's state.
	StateKey *string         `json:"state_key"`
	Time     int64           `json:"origin_server_ts"`
	Content  json.RawMessage `json:"content"`
	// Redacts is here up to room version 10, and in the content since.
	Redacts  string `json:"redacts"`
	Unsigned struct {
		TransactionID string          `json:"transaction_id"`
		PrevContent   json.RawMessage `json:"prev_content"`
		Relations     struct {
			// Replace is the latest edit.
			Replace *roomEvent `json:"m.replace"`
		} `json:"m.relations"`
	} `json:"unsigned"`
}

// isMembershipOf reports whether the event says that user came, went or changed their name.
func (e roomEvent) isMembershipOf(user string) bool {
	return e.Type == typeMember && e.StateKey != nil && *e.StateKey == user
}

// content is that of a message or a reaction, in both directions.
type content struct {
	MsgType       string    `json:"msgtype,omitempty"`
	Body          string    `json:"body"`
	Format        string    `json:"format,omitempty"`
	FormattedBody string    `json:"formatted_body,omitempty"`
	URL           string    `json:"url,omitempty"`
	Filename      string    `json:"filename,omitempty"`
	Info          mediaInfo `json:"info,omitzero"`
	GeoURI        string    `json:"geo_uri,omitempty"`
	// Items are the files of a gallery. Each has an ItemType in place of a MsgType.
	Items    []content `json:"itemtypes,omitempty"`
	ItemType string    `json:"itemtype,omitempty"`
	// Mentions is always sent: without it, servers notify by what the text holds.
	Mentions   *mentions `json:"m.mentions,omitzero"`
	RelatesTo  relation  `json:"m.relates_to,omitzero"`
	NewContent *content  `json:"m.new_content,omitzero"`
	// Transaction lets Reconcile find a send after the server has forgotten its transaction id.
	Transaction string `json:"io.github.chatweir.txn,omitempty"`
}

type mediaInfo struct {
	MIMEType string `json:"mimetype,omitempty"`
	Size     int64  `json:"size,omitzero"`
}

// UnmarshalJSON takes what it can, since bridges write sizes as strings or fractions and the file is still good.
func (m *mediaInfo) UnmarshalJSON(data []byte) error {
	fields := web.Lenient[map[string]json.RawMessage](data)
	m.MIMEType = web.Lenient[string](fields["mimetype"])
	m.Size = max(web.Lenient[int64](fields["size"]), 0)
	return nil
}

type mentions struct {
	UserIDs []string `json:"user_ids,omitempty"`
}

type relation struct {
	Type    string `json:"rel_type,omitempty"`
	EventID string `json:"event_id,omitempty"`
	// Key is the emoji of a reaction.
	Key       string `json:"key,omitempty"`
	InReplyTo struct {
		EventID string `json:"event_id"`
	} `json:"m.in_reply_to,omitzero"`
	// FallingBack says that InReplyTo is only for clients that show no threads.
	FallingBack bool `json:"is_falling_back,omitzero"`
}

// relationOf reads only an event's relation, which a fault elsewhere in its content then can't hide.
func relationOf(e roomEvent) relation {
	return web.Lenient[struct {
		RelatesTo relation `json:"m.relates_to"`
	}](e.Content).RelatesTo
}

// state is the content of a state event.
type state struct {
	Membership      string `json:"membership"`
	DisplayName     string `json:"displayname"`
	IsDirect        bool   `json:"is_direct"`
	Name            string `json:"name"`
	ReplacementRoom string `json:"replacement_room"`
	Predecessor     struct {
		RoomID string `json:"room_id"`
	} `json:"predecessor"`
}

// receipts is the content of an m.receipt event: by the event that was read, the kind of receipt and the reader.
type receipts map[string]map[string]map[string]receipt

// readReceipt is the kind of receipt that other members see.
const readReceipt = "m.read"

type receipt struct {
	Time int64 `json:"ts,omitzero"`
	// ThreadID is a thread's root, or "main" for what is in no thread. Empty covers the whole room.
	ThreadID string `json:"thread_id,omitempty"`
}
