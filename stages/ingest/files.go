package ingest

import (
	"context"
	"slices"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// bringsFiles reports whether an event has bytes to store, or ids of stored files to check.
func bringsFiles(e *schemas.Event) bool {
	return slices.ContainsFunc(fit.MediaLists(e), func(list *[]schemas.Media) bool { return channel.NeedsStore(*list) })
}

// forgetHandles removes what only a connector inside the service may set, since chatweir would fetch by it.
func forgetHandles(e *schemas.Event) {
	for _, list := range fit.MediaLists(e) {
		*list = channel.WithDownloadURLs(nil, *list)
	}
}

// storeFiles puts an event's files on disk, and leaves their ids in its media. It
// runs beside the machine. A file that can't be stored gets an error, and the event goes on.
func (m *ingest) storeFiles(ctx context.Context, r *record.Record, e *schemas.Event) {
	store := m.Roster.Load().Files
	for _, list := range fit.MediaLists(e) {
		for i, file := range *list {
			one := []schemas.Media{file}
			if !channel.NeedsStore(one) {
				continue
			}
			file.Data, file.ID, file.Error = "", "", schemas.MediaUnavailable
			if store != nil {
				files := store.For(r.Channel, r.Account).Of(e.Conversation.ID, e.Sender.ID)
				if stored, err := channel.StoreFiles(ctx, files, one); err == nil {
					file = stored[0]
				}
			}
			(*list)[i] = file
		}
	}
}
