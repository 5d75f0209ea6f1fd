package matrix

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// callTimeout bounds a call whose context may not.
const callTimeout = 2 * time.Minute

// client makes calls of the client-server API. Its errors are [*channel.SendError]s.
type client struct {
	http        *http.Client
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
	req, err := web.NewRequest(ctx, method, c.base+path, "", nil)
	if body != nil {
		req, err = web.NewJSON(ctx, method, c.base+path, body)
	}
	if err != nil {
		return err
	}
	return c.do(req, answer)
}

func (c *client) do(req *http.Request, answer any) error {
	req.Header.Set("Authorization", "Bearer "+c.token)
	response, err := web.Do(c.http, req, c.token)
	switch {
	case response != nil && !response.OK():
		return web.Redact(refusal(response), c.token)
	case err != nil || answer == nil:
		return err
	}
	if err := json.Unmarshal(response.Body, answer); err != nil {
		return channel.Unknown("bad_answer", fmt.Errorf("read the homeserver's answer: %w", err))
	}
	return nil
}

func refusal(response *web.Response) error {
	var body struct {
		Code         string  `json:"errcode"`
		Error        string  `json:"error"`
		RetryAfterMS float64 `json:"retry_after_ms"`
	}
	_ = json.Unmarshal(response.Body, &body) // a proxy's page has only its status to tell
	err := fmt.Errorf("the homeserver answered %d %.60q: %.300q", response.Status, body.Code, body.Error)
	code := fmt.Sprint("http_", response.Status)
	if name, ok := strings.CutPrefix(body.Code, "M_"); ok && name != "" && len(name) <= 40 && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == "" {
		code = strings.ToLower(name)
	}
	switch response.Status {
	case http.StatusTooManyRequests:
		return channel.RateLimited(cmp.Or(web.RetryAfter(response.Header), web.Seconds(body.RetryAfterMS/1000), time.Second), err)
	case http.StatusUnauthorized:
		return channel.AccountDown("unauthorized", fmt.Errorf("%w; check token", err))
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusRequestEntityTooLarge:
		switch code {
		case "consent_not_given", "resource_limit_exceeded", "user_deactivated", "user_suspended":
			return channel.AccountDown(code, err)
		}
		return channel.Rejected(code, err)
	}
	return channel.Unknown(code, err)
}

// isRejected reports whether the homeserver would give the same refusal again.
func isRejected(err error) bool {
	failure, ok := errors.AsType[*channel.SendError](err)
	return ok && failure.Status == schemas.AttemptRejected
}

// unseen marks the error of a call that shows nothing in a room, whatever became of it.
func unseen(err error) error {
	if failure, ok := errors.AsType[*channel.SendError](err); ok && failure.Status == schemas.AttemptUnknown {
		return channel.NotDispatched(failure.Code, failure.Err)
	}
	return err
}

// read is get for the inbound side, where no outbox stands behind to try again.
func (c *client) read(ctx context.Context, path string, answer any) error {
	for try := 1; ; try++ {
		err := c.get(ctx, path, answer)
		failure, ok := errors.AsType[*channel.SendError](err)
		if !ok || try == 3 || isRejected(err) || failure.WholeAccount ||
			web.Sleep(ctx, cmp.Or(failure.RetryAfter, time.Duration(try)*250*time.Millisecond)) != nil {
			return err
		}
	}
}

func (c *client) whoAmI(ctx context.Context) (string, error) {
	var answer struct {
		UserID string `json:"user_id"`
	}
	if err := c.get(ctx, path("account", "whoami"), &answer); err != nil {
		return "", err
	}
	if answer.UserID == "" {
		return "", channel.Unknown("bad_answer", errors.New("base_url does not lead to a Matrix homeserver"))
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
	err = c.read(ctx, path("rooms", room, "messages")+"?"+query.Encode(), &p)
	if p.End == from {
		p.End = ""
	}
	return p, err
}

// directRooms returns the account's m.direct: rooms by the user whom they are with.
func (c *client) directRooms(ctx context.Context, me string) (map[string][]string, error) {
	var rooms map[string][]string
	err := c.read(ctx, path("user", me, "account_data", "m.direct"), &rooms)
	if rooms == nil {
		rooms = map[string][]string{}
	}
	if isRejected(err) { // there is none yet
		err = nil
	}
	return rooms, err
}

func (c *client) members(ctx context.Context, room string) (map[string]struct{}, error) {
	var answer struct {
		Joined map[string]struct{} `json:"joined"`
	}
	err := c.read(ctx, path("rooms", room, "joined_members"), &answer)
	return answer.Joined, err
}
