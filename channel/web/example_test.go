package web_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// A connector's Send builds a request, makes it, and classifies any answer but success.
func Example() {
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer platform.Close()
	client := web.NewClient()
	defer client.CloseIdleConnections()

	send := func(ctx context.Context, text string) (channel.Result, error) {
		req, err := web.NewJSON(ctx, http.MethodPost, platform.URL, map[string]string{"text": text})
		if err != nil {
			return channel.Result{}, err
		}
		response, err := web.Do(client, req)
		if err != nil {
			return channel.Result{}, err
		}
		if !response.OK() {
			return channel.Result{}, web.Classify(response, fmt.Errorf("the platform answered %d", response.Status))
		}
		return channel.Result{}, nil
	}

	answer := channel.Answer(send(context.Background(), "hello"))
	fmt.Println(answer.Status, answer.Code, answer.RetryAfterMS)
	// Output: not_dispatched rate_limited 3000
}
