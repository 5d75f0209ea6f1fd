package webchat

import (
	"context"
	"errors"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// replyID is the same on every attempt of a part.
func replyID(part schemas.Part) string { return "r" + digest(part.Key) }

// siteFor returns the site on which a part can be shown now.
func (a *adapter) siteFor(ctx context.Context, to string) (*site, error) {
	site := a.site.Load()
	switch {
	case site == nil:
		return nil, channel.AccountDown("not_mounted", errNotMounted)
	case !isVisitorID(to):
		return nil, channel.Rejected("no_such_visitor", errors.New(`a destination is "user-" and the site's own id of a user, or the id of a visitor who has written`))
	case ctx.Err() != nil:
		return nil, channel.NotDispatched("past_deadline", ctx.Err())
	}
	return site, nil
}

// append adds an entry for a part. A failure is unknown, which the outbox settles by itself: it may repeat the part, or ask Reconcile.
func (a *adapter) append(ctx context.Context, part schemas.Part, e entry) (channel.Result, error) {
	site, err := a.siteFor(ctx, part.To)
	if err != nil {
		return channel.Result{}, err
	}
	if err := site.add(ctx, part.To, e); err != nil {
		return channel.Result{}, channel.Unknown("chat_log", err)
	}
	return channel.Result{MessageIDs: []string{e.ID}}, nil
}

// Send implements [channel.Adapter].
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	e := entry{Kind: replied, ID: replyID(part), Text: part.Text, Buttons: part.Buttons}
	if part.Author.Kind == schemas.AuthorHuman {
		e.Author = part.Author.Name
	}
	for _, media := range part.Media {
		attached, err := a.fileFor(ctx, part.To, media)
		if err != nil {
			return channel.Result{}, err
		}
		e.Files = append(e.Files, attached)
	}
	return a.append(ctx, part, e)
}

// fileFor returns what a visitor is given for a media item. One from media_dir is stored first, since any node may serve it.
func (a *adapter) fileFor(ctx context.Context, visitor string, media schemas.Media) (file, error) {
	if !web.IsLocal(media) {
		address, err := web.MediaURL(media)
		return file{URL: address, Name: media.Name}, err
	}
	opened, err := web.OpenFile(ctx, a.files, a.MediaDir, media, a.files.Limit())
	if err != nil {
		return file{}, err
	}
	defer opened.Close()
	media.Name, media.ContentType, media.Size = opened.Name, opened.ContentType, opened.Size
	if media.ID == "" {
		if media, err = a.files.Of(visitor, "").Put(ctx, media, opened); err != nil {
			return file{}, channel.NotDispatched("file_store", err)
		}
	}
	return storedFile(media), nil
}

// MaxCaption implements [channel.Captioner].
func (*adapter) MaxCaption(schemas.Media) int { return maxTextUnits }

// Edit implements [channel.Editor].
func (a *adapter) Edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	return a.append(ctx, part, entry{Kind: edited, ID: part.MessageID, Text: part.Text, Buttons: part.Buttons})
}

// Delete implements [channel.Deleter].
func (a *adapter) Delete(ctx context.Context, part schemas.Part) error {
	_, err := a.append(ctx, part, entry{Kind: deleted, ID: part.MessageID})
	return err
}

// React implements [channel.Reactor].
func (a *adapter) React(ctx context.Context, part schemas.Part) error {
	_, err := a.append(ctx, part, entry{Kind: reacted, ID: part.MessageID, Text: part.Emoji})
	return err
}

// Reconcile implements [channel.Reconciler]. An append that it misses because it lands late does no harm, since the repeat has its id.
func (a *adapter) Reconcile(ctx context.Context, part schemas.Part) (channel.Result, error) {
	site := a.site.Load()
	if site == nil {
		return channel.Result{}, errNotMounted
	}
	for e, err := range site.entries(ctx, part.To, 0) {
		if err != nil {
			return channel.Result{}, err
		}
		if e.Kind == replied && e.ID == replyID(part) {
			return channel.Result{MessageIDs: []string{e.ID}}, nil
		}
	}
	return channel.Result{}, channel.NotDispatched("not_found", errors.New("the chat does not show it"))
}

// Probe implements [channel.Prober].
func (a *adapter) Probe(ctx context.Context) error {
	if a.site.Load() == nil {
		return errNotMounted
	}
	return a.Check(ctx)
}

// Typing implements [channel.Typer].
func (a *adapter) Typing(_ context.Context, typing schemas.Typing) error {
	if site := a.site.Load(); site != nil {
		site.announce(note{Visitor: typing.To, Signal: signal{Typing: &typing.Active}})
	}
	return nil
}

// AnswerClick implements [channel.ClickAnswerer].
func (a *adapter) AnswerClick(_ context.Context, result channel.ClickResult) error {
	if site := a.site.Load(); site != nil && result.Refusal != "" {
		site.announce(note{Visitor: result.ConversationID, Signal: signal{Notice: result.Refusal}})
	}
	return nil
}
