package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// callTimeout bounds a call whose context may not.
const callTimeout = 2 * time.Minute

// client makes calls of the client-server API. Its errors are [*channel.SendError]s.
type client struct {
	web.Connections
	base, token string
	user        atomic.Pointer[string]
}

// path joins the steps of an API path, each escaped.
func path(steps ...string) string {
	joined := "/_matrix/client/v3"
	for _, step := range steps {
		joined += "/" + url.PathEscape(step)
	}
	return joined
}

func (c *client) get(ctx context.Context, path string, answer any) error {
	return c.call(ctx, http.MethodGet, path, nil, answer)
}

// call sends body and reads into answer. Either may be nil.
func (c *client) call(ctx context.Context, method, path string, body, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := web.NewJSON(ctx, method, c.base+path, body)
	if err != nil {
		return err
	}
	return c.do(req, answer)
}

func (c *client) do(req *http.Request, answer any) error {
	req.Header.Set("Authorization", "Bearer "+c.token)
	response, err := web.Do(c.HTTP, req, c.token)
	switch {
	case response != nil && !response.OK():
		return web.Redact(classify(response), c.token)
	case err != nil || answer == nil:
		return err
	}
	if err := web.Unmarshal(response.Body, answer); err != nil {
		return web.Classify(response, fmt.Errorf("read the homeserver's answer: %w", err))
	}
	return nil
}

// getRetrying is get for the inbound side, where no outbox stands behind to try again.
func (c *client) getRetrying(ctx context.Context, path string, answer any) error {
	return web.Retry(ctx, func() error { return c.get(ctx, path, answer) })
}

func (c *client) event(ctx context.Context, room, id string) (e roomEvent, err error) {
	err = c.getRetrying(ctx, path("rooms", room, "event", id), &e)
	return e, err
}

// state returns a piece of a room's state.
func (c *client) state(ctx context.Context, room, eventType, key string) (state, error) {
	var data json.RawMessage
	err := c.getRetrying(ctx, path("rooms", room, "state", eventType, key), &data)
	return web.Lenient[state](data), err
}

func (c *client) whoAmI(ctx context.Context) (string, error) {
	var answer struct {
		UserID string `json:"user_id"`
	}
	if err := c.get(ctx, path("account", "whoami"), &answer); err != nil {
		return "", err
	}
	if answer.UserID == "" {
		return "", channel.Unknown("unreadable_answer", errors.New("base_url does not lead to a Matrix homeserver"))
	}
	c.user.Store(&answer.UserID)
	return answer.UserID, nil
}

// me returns the bot's user id.
func (c *client) me(ctx context.Context) (string, error) {
	if user := c.user.Load(); user != nil {
		return *user, nil
	}
	return c.whoAmI(ctx)
}

const pageSize = 100

// page is one answer of /messages, newest first.
type page struct {
	Chunk []json.RawMessage `json:"chunk"`
	// End is absent when there is nothing older.
	End string `json:"end"`
}

// older reads a room backwards from a token, or from its end.
//
// It passes neither a filter nor a token to stop at, since Dendrite loses events
// by both: it takes a page that the filter emptied for the room's beginning,
// and may stop one event short of a sync token.
func (c *client) older(ctx context.Context, room, from string, limit int) (p page, err error) {
	query := url.Values{"dir": {"b"}, "limit": {strconv.Itoa(limit)}}
	if from != "" {
		query.Set("from", from)
	}
	err = c.getRetrying(ctx, path("rooms", room, "messages")+"?"+query.Encode(), &p)
	if p.End == from {
		p.End = ""
	}
	return p, err
}

// directRooms returns the account's m.direct: rooms by the user whom they are with.
func (c *client) directRooms(ctx context.Context, me string) (map[string][]string, error) {
	var rooms map[string][]string
	err := c.getRetrying(ctx, path("user", me, "account_data", "m.direct"), &rooms)
	if rooms == nil {
		rooms = map[string][]string{}
	}
	if web.IsRejected(err) { // There is none yet.
		err = nil
	}
	return rooms, err
}

func (c *client) members(ctx context.Context, room string) (map[string]struct{}, error) {
	var answer struct {
		Joined map[string]struct{} `json:"joined"`
	}
	err := c.getRetrying(ctx, path("rooms", room, "joined_members"), &answer)
	return answer.Joined, err
}
