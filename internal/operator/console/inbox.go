package console

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

// peoplesOps are all that a token of http.tokens.people may call.
var peoplesOps = []string{
	ops.SessionsList, ops.SessionsShow, ops.SessionsRead, ops.SessionsReply, ops.SessionsPause, ops.SessionsResume, ops.SessionsAssign,
}

// InboxCounts is the part of the service's status that concerns those who answer sessions.
type InboxCounts struct {
	// NeedsHuman counts the sessions that wait for a person.
	NeedsHuman int `json:"needs_human"`
	// Unread counts the sessions with messages that no person has read.
	Unread int `json:"unread"`
}

func (c *Console) serveInbox(w http.ResponseWriter, r *http.Request, _ caller) error {
	var counts InboxCounts
	for partition, err := range admin.Rows[schemas.Status](r.Context(), c.API, ops.Status, schemas.OpRequest{}) {
		if isIncomplete(err) {
			break // the list says which partitions are missing
		} else if err != nil {
			return err
		}
		counts.NeedsHuman += partition.NeedsHuman
		counts.Unread += partition.Unread
	}
	return writeJSON(w, counts)
}

// Thread is a session's conversation, with how far each of its replies has come.
type Thread struct {
	Session schemas.Session `json:"session"`
	// Deliveries are those that the conversation names, without their text and their attempts.
	Deliveries []schemas.Delivery `json:"deliveries"`
	// ReplyBy is when the platform stops taking free-form replies, on one that has such a window.
	ReplyBy time.Time `json:"reply_by,omitzero"`
	// Version changes whenever anything else here does.
	Version string `json:"version"`
}

// serveThread is what an open thread polls. It gives a person the deliveries of one session, and no way to ask for others.
func (c *Console) serveThread(w http.ResponseWriter, r *http.Request, _ caller) error {
	key := r.URL.Query().Get("key")
	if key == "" {
		return refuse(http.StatusBadRequest, "key: want a session's key")
	}
	session, err := c.findSession(r, ops.SessionsShow, key)
	if err != nil {
		return err
	}
	thread := Thread{Session: session, Deliveries: []schemas.Delivery{}}
	if window := c.ReplyWindow(session.Channel, session.Account); window > 0 && !session.LastInboundAt.IsZero() {
		thread.ReplyBy = session.LastInboundAt.Add(window)
	}

	var request schemas.OpRequest
	for _, entry := range session.Transcript {
		if entry.DeliveryID != "" {
			request.IDs = append(request.IDs, entry.DeliveryID)
		}
	}
	if len(request.IDs) > 0 {
		deliveries, err := admin.All[schemas.Delivery](r.Context(), c.API, ops.OutboxList, request)
		if err != nil && !isIncomplete(err) {
			return err
		}
		for _, delivery := range deliveries {
			delivery.Text, delivery.Media, delivery.Attempts = "", nil, []schemas.Attempt{}
			thread.Deliveries = append(thread.Deliveries, delivery)
		}
	}

	thread.Version = fmt.Sprintf("%.12x", sha256.Sum256(codec.Marshal(&thread)))
	if thread.Version == r.URL.Query().Get("version") {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return writeJSON(w, thread)
}

// findSession returns the row of one session key, from sessions.list or sessions.show.
func (c *Console) findSession(r *http.Request, op, key string) (schemas.Session, error) {
	sessions, err := admin.All[schemas.Session](r.Context(), c.API, op, schemas.OpRequest{IDs: []string{key}})
	switch {
	case len(sessions) > 0:
		return sessions[0], nil
	case isIncomplete(err):
		return schemas.Session{}, refuse(http.StatusServiceUnavailable, "%v", err)
	case err != nil:
		return schemas.Session{}, err
	}
	return schemas.Session{}, refuse(http.StatusNotFound, "there is no session %q", key)
}
