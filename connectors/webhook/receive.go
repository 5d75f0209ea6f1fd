package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxRequests bounds the bodies in memory.
	maxRequests = 256
	readTimeout = 15 * time.Second
	// storeTimeout ends before most senders give up, so that they see our 503.
	storeTimeout = 10 * time.Second
)

// Receive serves the listen address. The sender holds the cursor: it repeats a
// request until it gets a 2xx, which we give only for what is stored.
func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	if !a.options.Receive {
		<-ctx.Done()
		return ctx.Err()
	}
	listener, err := net.Listen("tcp", a.Listen)
	if err != nil {
		return fmt.Errorf("%w; each webhook account needs a listen address of its own", err)
	}
	server := &http.Server{
		Handler:        &handler{a.keys, inbox, make(chan struct{}, maxRequests)},
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    readTimeout,
		WriteTimeout:   2 * (readTimeout + storeTimeout),
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 32 << 10,
	}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	// Requests under way get a moment to answer. Those cut off are sent again.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = server.Shutdown(grace)
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return ctx.Err()
}

type handler struct {
	keys  []*standardwebhooks.Webhook
	inbox channel.Inbox
	slots chan struct{}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "post a signed event", http.StatusMethodNotAllowed)
		return
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	default:
		later(w, "too many requests at once")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, schemas.MaxEventBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the body is over %d KiB", schemas.MaxEventBytes>>10), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, "the body did not arrive whole", http.StatusRequestTimeout)
		return
	}
	if !slices.ContainsFunc(h.keys, func(key *standardwebhooks.Webhook) bool {
		err = key.Verify(body, r.Header)
		return err == nil
	}) {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	raw := channel.Raw{Data: body, Meta: map[string]string{metaWebhookID: r.Header.Get(standardwebhooks.HeaderWebhookID)}}
	if err := h.inbox.Accept(ctx, nil, raw); err != nil {
		later(w, "the event could not be stored")
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

func later(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "5")
	http.Error(w, why+"; send it again", http.StatusServiceUnavailable)
}
