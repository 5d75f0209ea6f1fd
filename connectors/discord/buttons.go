package discord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	maxLabel, perRow = 80, 5
	// clickDeadline is how long Discord waits for the answer to a click.
	clickDeadline = 3 * time.Second

	interactionClick = 3
	// These are the answers to an interaction: a message, and a silent acknowledgement.
	answerMessage, answerNothing = 4, 6
)

func buttonRows(buttons []schemas.PartButton) (rows []component) {
	const plainStyle = 2
	styles := map[schemas.ButtonStyle]int{schemas.ButtonPrimary: 1, schemas.ButtonDanger: 4}
	for chunk := range slices.Chunk(buttons, perRow) {
		row := component{Type: componentRow}
		for _, button := range chunk {
			row.Components = append(row.Components, component{
				Type: componentButton, Label: markup.Label(button.Label, maxLabel), Style: cmp.Or(styles[button.Style], plainStyle), CustomID: button.Token,
			})
		}
		rows = append(rows, row)
	}
	return rows
}

type interaction struct {
	position
	ID            snowflake `json:"id"`
	Type          int       `json:"type"`
	ApplicationID snowflake `json:"application_id"`
	Token         string    `json:"token"`
	Channel       place     `json:"channel"`
	// User is set in a direct chat, and Member in a guild.
	User   user   `json:"user"`
	Member member `json:"member"`
	Data   struct {
		CustomID string `json:"custom_id"`
	} `json:"data"`
}

func (in ingester) interaction(data []byte, meta map[string]string) ([]schemas.Event, error) {
	var i interaction
	if err := web.Unmarshal(data, &i); err != nil {
		return nil, fmt.Errorf("not a Discord interaction: %w", err)
	}
	i.ChannelID = cmp.Or(i.ChannelID, i.Channel.ID)
	clicker := cmp.Or(i.Member.User, i.User)
	if i.ID == 0 || i.ChannelID == 0 || clicker.ID == 0 {
		return nil, errors.New("an interaction needs id, channel_id and a user")
	}
	if i.Channel.isThread() && i.Channel.ParentID != 0 {
		meta = map[string]string{metaParent: i.Channel.ParentID.String(), metaLabel: i.Channel.Name}
	}
	event := schemas.Event{ID: i.ID.String(), Kind: schemas.KindUnknown, Conversation: i.conversation(meta), Sender: in.sender(clicker, i.Member)}
	if i.Type == interactionClick {
		event.Kind = schemas.KindInteraction
		event.Interaction = &schemas.Interaction{Token: i.Data.CustomID, Handle: i.ApplicationID.String() + " " + i.Token}
	}
	return []schemas.Event{event}, nil
}

// takeClick stores an interaction and then acknowledges it. It runs beside the
// other dispatches, which may wait far longer than Discord does while history is read.
func (r *receiver) takeClick(ctx context.Context, f frame) {
	i := web.Lenient[interaction](f.Data)
	lookUp, cancel := context.WithTimeout(ctx, clickDeadline/3)
	meta, _ := r.describe(lookUp, i.position) // the interaction names its channel too
	cancel()
	err := r.inbox.Accept(ctx, nil, channel.Raw{Data: f.whole, Meta: meta})
	f.stored <- err
	if err != nil || i.Type != interactionClick {
		return
	}
	ctx, cancel = context.WithTimeout(ctx, clickDeadline)
	defer cancel()
	err = r.answer(ctx, i.ID, i.Token, web.Object{"type": answerNothing})
	if err != nil && !refusedWith(err, codeAcknowledged) && !refusedWith(err, codeTooLate) {
		r.log.Warn("a click on Discord is stored, but could not be acknowledged", "error", err)
	}
}

func (c *client) answer(ctx context.Context, id snowflake, token string, body web.Object) error {
	return c.callWithToken(ctx, fmt.Sprintf("/interactions/%d/%s/callback", id, url.PathEscape(token)), token, body)
}

// callWithToken posts to a path that holds an interaction's token. The bot's own token and rate limits play no part.
func (c *client) callWithToken(ctx context.Context, path, token string, body any) error {
	req, err := web.NewJSON(ctx, http.MethodPost, c.base+path, body)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", userAgent)
	response, err := web.Do(c.HTTP, req, token)
	if err != nil || response.OK() {
		return err
	}
	return web.Redact(classify(response), token)
}

// AnswerClick shows a refusal to the clicker alone.
func (a *adapter) AnswerClick(ctx context.Context, result channel.ClickResult) error {
	if result.Refusal == "" {
		return nil
	}
	application, token, _ := strings.Cut(result.Handle, " ")
	id, err := parseSnowflake(result.ID)
	if err != nil {
		return err
	}
	notice := &outgoing{Content: result.Refusal, Flags: ephemeral}
	followUp := func() error {
		return a.callWithToken(ctx, "/webhooks/"+url.PathEscape(application)+"/"+url.PathEscape(token), token, notice)
	}
	// A follow-up needs the acknowledgement before it. If the verdict has overtaken that, the notice takes its place.
	if err := followUp(); !web.IsRejected(err) {
		return err
	}
	if err := a.answer(ctx, id, token, web.Object{"type": answerMessage, "data": notice}); !refusedWith(err, codeAcknowledged) {
		return err
	}
	return followUp()
}
