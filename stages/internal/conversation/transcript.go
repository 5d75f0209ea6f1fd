// Package conversation is the stored record of what was said in a session. The stage dispatch writes it, and others read it.
package conversation

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// A transcript lives in dispatch's state under its session id: a head, and a
// numbered row for each exchange. Every row starts with the time that it was
// written. Erasing and expiry leave holes in the numbers.
const (
	Prefix = "t"
	// maxExchangeText bounds each side of a stored exchange, in bytes.
	maxExchangeText = 64 << 10
	// MaxShownBytes keeps a row of sessions.show inside one message.
	MaxShownBytes = 512 << 10
	AllExchanges  = math.MaxInt
)

// Exchange is a message, and the agent's answer if it gave one.
type Exchange struct {
	Channel string `json:"c"`
	Account string `json:"a"`
	Sender  string `json:"s"`
	Asked   string `json:"q,omitempty"`
	Answer  string `json:"r,omitempty"`
}

func transcriptHead(r step.Reader, sessionID string) (first, next uint64) {
	in := codec.Reader{Rest: r.Get(Prefix + sessionID)}
	in.Uint()
	return in.Uint(), in.Uint()
}

func exchangeKey(sessionID string, n uint64) string {
	return Prefix + sessionID + "\x00" + step.Number(n)
}

func parseExchange(data []byte) (*Exchange, error) {
	in := codec.Reader{Rest: data}
	in.Uint()
	return step.Parse[Exchange](in.Rest)
}

// Append adds to a transcript, and keeps its newest exchanges only.
func Append(tx step.Tx, sessionID string, keep int, e Exchange) {
	stamp := func() []byte { return binary.AppendUvarint(nil, uint64(tx.Now().UnixMilli())) }
	first, next := transcriptHead(tx, sessionID)
	e.Asked, e.Answer = fit.Text(e.Asked, maxExchangeText), fit.Text(e.Answer, maxExchangeText)
	tx.Set(exchangeKey(sessionID, next), codec.Append(stamp(), &e))
	for next++; next-first > uint64(keep); first++ {
		tx.Delete(exchangeKey(sessionID, first))
	}
	tx.Set(Prefix+sessionID, binary.AppendUvarint(binary.AppendUvarint(stamp(), first), next))
}

// Read returns, oldest first, as many of the newest exchanges as fit both limits.
func Read(r step.Reader, sessionID string, exchanges, bytes int) (entries []schemas.TranscriptEntry, err error) {
	first, next := transcriptHead(r, sessionID)
	for ; next > first && exchanges > 0; next-- {
		data := r.Get(exchangeKey(sessionID, next-1))
		if data == nil {
			continue
		}
		if bytes -= len(data); bytes < 0 {
			break
		}
		e, err := parseExchange(data)
		if err != nil {
			return nil, err
		}
		if exchanges--; e.Answer != "" {
			entries = append(entries, schemas.TranscriptEntry{Role: schemas.RoleAssistant, Text: e.Answer})
		}
		if e.Asked != "" {
			entries = append(entries, schemas.TranscriptEntry{Role: schemas.RoleUser, Text: e.Asked})
		}
	}
	slices.Reverse(entries)
	return entries, nil
}

func RowExpired(value []byte, before time.Time) bool {
	written, _ := binary.Uvarint(value)
	return int64(written) < before.UnixMilli()
}

// Erase removes a sender's exchanges whole, since an answer may repeat what was asked.
func Erase(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return step.Paged(r, call, Prefix, func(key string, value []byte) (*schemas.Change, error) {
		sessionID, _, isExchange := strings.Cut(key, "\x00")
		if !isExchange {
			return nil, nil
		}
		e, err := parseExchange(value)
		if err != nil || e.Channel != call.Channel || e.Account != call.Account || e.Sender != call.Sender {
			return nil, err
		}
		if tx != nil {
			tx.Delete(Prefix + key)
		}
		return machine.Erased(call, sessionID, "transcript"), nil
	})
}
