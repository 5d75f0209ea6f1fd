package console

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

// oneSession is an operator API that has one session, with one reply.
type oneSession struct {
	API
	session schemas.Session
}

func (o oneSession) Do(_ context.Context, op string, request schemas.OpRequest) (page schemas.OpPage, _ error) {
	switch {
	case op == ops.SessionsShow && slices.Equal(request.IDs, []string{o.session.SessionKey}):
		page.Rows = append(page.Rows, codec.Marshal(&o.session))
	case op == ops.OutboxList && slices.Equal(request.IDs, []string{"d1"}):
		page.Rows = append(page.Rows, codec.Marshal(&schemas.Delivery{ID: "d1", Status: schemas.Sent}))
	}
	return page, nil
}

func TestAThreadHasItsDeliveriesAndItsReplyWindow(t *testing.T) {
	wrote := time.Date(2026, 1, 2, 14, 5, 0, 0, time.UTC)
	s := newSite(t, allTokens, func(c *Console) {
		c.API = oneSession{session: schemas.Session{
			SessionKey: "k", Channel: "whatsapp", LastInboundAt: wrote, Transcript: []schemas.TranscriptEntry{{Text: "hi"}, {DeliveryID: "d1"}},
		}}
		c.ReplyWindow = func(channel, _ string) time.Duration {
			return map[string]time.Duration{"whatsapp": 24 * time.Hour}[channel]
		}
	})
	var thread Thread
	rig.Must(t, json.Unmarshal([]byte(s.want(200, "GET /api/v1/inbox/thread?key=k", "", bearer(adasToken)).body), &thread))
	if !thread.ReplyBy.Equal(wrote.Add(24*time.Hour)) || len(thread.Deliveries) != 1 {
		t.Errorf("the thread is %+v", thread)
	}
	s.want(204, "GET /api/v1/inbox/thread?key=k&version="+thread.Version, "", bearer(adasToken))
	s.want(404, "GET /api/v1/inbox/thread?key=other", "", bearer(adasToken))
}
