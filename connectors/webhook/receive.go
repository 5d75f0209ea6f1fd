package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// maxRequests bounds the bodies in memory.
	maxRequests = 256
	// maxBody allows for the data of files. With the headers that are stored beside it, it fits a NATS message.
	maxBody     = 1000 << 10
	readTimeout = 15 * time.Second
	// storeTimeout ends before most senders give up, so that they see our 503.
	storeTimeout = 10 * time.Second
)

// Receive serves the listen address. The sender holds the cursor: it repeats a
// request until it gets a 2xx, which we give only for what is stored.
func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	if !a.options.Receive || a.Listen == onPublicPort {
		<-ctx.Done()
		return ctx.Err()
	}
	listener, err := net.Listen("tcp", a.Listen)
	if err != nil {
		return fmt.Errorf("%w; each webhook account needs a listen address of its own, or listen: ingress", err)
	}
	server := &http.Server{
		Handler:        a.newHandler(func(ctx context.Context, events ...channel.Raw) error { return inbox.Accept(ctx, nil, events...) }),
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

// Mount serves the account's path on the public port, if the config asks for that.
func (a *adapter) Mount(_ context.Context, port channel.Port) channel.Mount {
	if !a.options.Receive || a.Listen != onPublicPort {
		return channel.Mount{}
	}
	return channel.Mount{Handler: a.newHandler(port.Accept)}
}

type handler struct {
	keys  []*standardwebhooks.Webhook
	store func(context.Context, ...channel.Raw) error
	slots chan struct{}
}

func (a *adapter) newHandler(store func(context.Context, ...channel.Raw) error) *handler {
	return &handler{keys: a.keys, store: store, slots: make(chan struct{}, maxRequests)}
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
		askToResend(w, "too many requests at once")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuseSize(w)
		return
	} else if err != nil {
		http.Error(w, "the body did not arrive whole", http.StatusRequestTimeout)
		return
	}
	if err := h.verify(body, r.Header); err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	if len(body) > schemas.MaxEventBytes && len(body)-fileBytes(body) > schemas.MaxEventBytes {
		refuseSize(w)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	raw := channel.Raw{Data: body, Meta: map[string]string{metaWebhookID: r.Header.Get(standardwebhooks.HeaderWebhookID)}}
	if err := h.store(ctx, raw); err != nil {
		askToResend(w, "the event could not be stored")
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

func askToResend(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "5")
	http.Error(w, why+"; send it again", http.StatusServiceUnavailable)
}

// verify returns nil if any of the keys signed the request.
func (h *handler) verify(body []byte, header http.Header) (err error) {
	for _, key := range h.keys {
		err = key.Verify(body, header)
		if err == nil {
			break
		}
	}
	return err
}

// fileBytes returns how much of a body is the data of files.
func fileBytes(body []byte) (size int) {
	event, _, _ := readBody(body) // What can't be read counts as no file.
	files := event.Media
	if s := event.Supplemental; s != nil {
		for _, excerpt := range []*schemas.Excerpt{s.Quote, s.Forwarded, s.ThreadStarter} {
			if excerpt != nil {
				files = append(files, excerpt.Media...)
			}
		}
	}
	for _, file := range files {
		size += len(file.Data)
	}
	return size
}

func refuseSize(w http.ResponseWriter) {
	why := fmt.Sprintf("an event may have %d KiB, and %d KiB with the data of its files", schemas.MaxEventBytes>>10, maxBody>>10)
	http.Error(w, why, http.StatusRequestEntityTooLarge)
}
