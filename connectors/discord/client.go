package discord

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	// userAgent has the form that Discord demands.
	userAgent   = "DiscordBot (https://github.com/chatweir/chatweir, 1)"
	readTimeout = 30 * time.Second
	// everyRoute is the route of the global limit.
	everyRoute = ""
)

// client makes REST calls. Its errors are [*channel.SendError]s.
type client struct {
	web.Connections
	base, token string
	// spent holds the routes whose limit is used up, and until when. Calling
	// them anyway counts towards a ban of the host's address.
	spent web.Cache[string, time.Time]
}

// call sends body and reads into answer. Either may be nil.
func (c *client) call(ctx context.Context, method, path string, body, answer any) error {
	req, err := web.NewJSON(ctx, method, c.base+path, body)
	if err != nil {
		return err
	}
	return c.do(req, answer)
}

func (c *client) do(req *http.Request, answer any) error {
	// Limits are kept by channel, whichever of its messages a call names.
	route, _, _ := strings.Cut(req.Method+" "+req.URL.Path, "/messages/")
	if wait := c.wait(route); wait > 0 {
		return channel.RateLimited(wait, errors.New("the call would pass Discord's rate limit"))
	}
	req.Header.Set("Authorization", "Bot "+c.token)
	req.Header.Set("User-Agent", userAgent)
	response, err := web.Do(c.HTTP, req, c.token)
	if response == nil {
		return err
	}
	if response.Header.Get("X-RateLimit-Remaining") == "0" {
		seconds, _ := strconv.ParseFloat(response.Header.Get("X-RateLimit-Reset-After"), 64)
		c.spend(route, web.Seconds(seconds))
	}
	switch {
	case !response.OK():
		failure := classify(response)
		if response.Status == http.StatusTooManyRequests {
			if failure.WholeAccount {
				route = everyRoute
			}
			c.spend(route, failure.RetryAfter)
		}
		return web.Redact(failure, c.token)
	case err != nil || answer == nil:
		return err
	}
	if err := web.Unmarshal(response.Body, answer); err != nil {
		return channel.Unknown("unreadable_answer", fmt.Errorf("read Discord's answer: %w", err))
	}
	return nil
}

// wait is rounded up, since the outbox counts in milliseconds and takes none as no wait.
func (c *client) wait(route string) time.Duration {
	routeFree, _ := c.spent.Get(route)
	allFree, _ := c.spent.Get(everyRoute)
	if wait := max(time.Until(routeFree), time.Until(allFree)); wait > 0 {
		return wait.Truncate(time.Millisecond) + time.Millisecond
	}
	return 0
}

func (c *client) spend(route string, wait time.Duration) {
	if wait > 0 {
		c.spent.Set(route, time.Now().Add(wait))
	}
}

// read is a GET for the inbound side, where no outbox stands behind to try again.
func (c *client) read(ctx context.Context, path string, answer any) error {
	return web.Retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		return c.call(ctx, http.MethodGet, path, nil, answer)
	})
}

func (c *client) me(ctx context.Context) (me user, err error) {
	if err = c.call(ctx, http.MethodGet, "/users/@me", nil, &me); err == nil && me.ID == 0 {
		err = errors.New("base_url does not lead to Discord's API")
	}
	return me, err
}
