package natsserve

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// This file does for an event what chatweir asks of an adapter in its own process. The protocol
// has no request by which chatweir could ask later, so it is done before the event is published.

const (
	// maxInline is how much of an event's files travels inside it. The rest is uploaded.
	maxInline = 256 << 10
	// fetchTimeout bounds all tries at one file, and answerTimeout a request to chatweir.
	fetchTimeout, answerTimeout = 2 * time.Minute, 5 * time.Second
)

// prepare returns a message after Preflight, with the messages that it refers to and its files. Only a failed Preflight is an error.
func (in *inbox) prepare(ctx context.Context, event schemas.Event) (_ schemas.Event, err error) {
	isMessage := event.Kind == "" || event.Kind == schemas.KindMessage || event.Kind == schemas.KindCommand
	if !isMessage || event.Sender.IsSelf {
		return event, nil
	}
	if preflighter, ok := in.adapter.(channel.Preflighter); ok {
		if event, err = preflighter.Preflight(ctx, event); err != nil {
			return event, fmt.Errorf("preflight: %w", err)
		}
	}
	if verdict := event.Admission; verdict != nil && (verdict.Kind == schemas.Drop || verdict.Kind == schemas.Handled) {
		return event, nil
	}
	if fetcher, ok := in.adapter.(channel.ContextFetcher); ok && fetcher.NeedsContext(event) {
		in.fetchContext(ctx, fetcher, &event)
	}
	if fetcher, ok := in.adapter.(channel.Fetcher); ok {
		in.fetchFiles(ctx, fetcher, &event)
	}
	return event, nil
}

func (in *inbox) fetchContext(ctx context.Context, fetcher channel.ContextFetcher, event *schemas.Event) {
	fetched, err := fetcher.FetchContext(ctx, *event)
	if err != nil {
		in.log.Warn("the messages that an event refers to could not be fetched, so it goes on without them")
		return
	}
	own := cmp.Or(event.Supplemental, new(schemas.Supplemental))
	event.Supplemental = &schemas.Supplemental{
		Quote: cmp.Or(fetched.Quote, own.Quote), Forwarded: cmp.Or(fetched.Forwarded, own.Forwarded), ThreadStarter: cmp.Or(fetched.ThreadStarter, own.ThreadStarter),
	}
}

// fetchFiles gives each file of an event its data, its id or an error.
func (in *inbox) fetchFiles(ctx context.Context, fetcher channel.Fetcher, event *schemas.Event) {
	sink := &fileSink{inbox: in, room: maxInline}
	for _, list := range fit.MediaLists(event) {
		for i, file := range *list {
			if !file.NeedsFetch() {
				continue
			}
			ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
			err := web.Retry(ctx, func() (err error) {
				(*list)[i], err = channel.FetchFile(ctx, fetcher, sink, file)
				return web.Invisible(err) // so that an error with no class is tried again too
			})
			cancel()
			if err != nil {
				(*list)[i].Error = schemas.MediaUnavailable
				in.log.Warn("a file could not be fetched, so its event goes on without it", "code", web.Failure(err).Code)
			}
		}
	}
}

// fileSink passes the files of one event to chatweir.
type fileSink struct {
	*inbox
	// room is how many more bytes fit inside the event.
	room int64
}

// Limit is none, since chatweir refuses a file over limits.file itself.
func (s *fileSink) Limit() int64 { return math.MaxInt64 }

func (s *fileSink) Put(ctx context.Context, file schemas.Media, content io.Reader) (schemas.Media, error) {
	head, err := io.ReadAll(io.LimitReader(content, s.room+1))
	if err != nil {
		return file, err
	}
	if size := int64(len(head)); size > 0 && size <= s.room {
		s.room -= size
		file.Data = base64.StdEncoding.EncodeToString(head)
		return file, nil
	}
	file.ID, err = s.upload(ctx, file.Name, io.MultiReader(bytes.NewReader(head), content))
	return file, err
}

// upload stores a file in chatweir, and returns its id.
func (in *inbox) upload(ctx context.Context, name string, content io.Reader) (id string, err error) {
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := in.nc.RequestWithContext(asking, in.namespace+".upload."+in.key, nil)
	if err != nil {
		return "", channel.NotDispatched("no_upload_url", err)
	}
	place := web.Lenient[schemas.UploadAnswer](answer.Data)
	if place.UploadURL == "" {
		return "", channel.NotDispatched("no_upload_url", errors.New(place.Error))
	}
	req, err := web.NewRequest(ctx, http.MethodPost, place.UploadURL+"?name="+url.QueryEscape(name), "", content)
	if err != nil {
		return "", err
	}
	response, err := web.Do(in.client, req)
	switch {
	case err != nil:
		return "", err
	case response.Status == http.StatusInsufficientStorage:
		return "", channel.ErrNoRoom
	}
	if id = web.Lenient[schemas.Media](response.Body).ID; !response.OK() || id == "" {
		return "", web.Classify(response, fmt.Errorf("chatweir answered %d to an upload", response.Status))
	}
	return id, nil
}
