package outbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// slowestTransfer, in bytes a second, is the speed that a call with a file is given time for.
	slowestTransfer = 256 << 10
	// uploadLifetime is how long an upload is taken to last on the platform if no attempt has used it.
	uploadLifetime = 10 * time.Minute
)

// upload is the file of part Next, once the platform has it. It shows nothing, so a crash may repeat it.
type upload struct {
	Handle string `json:"h,omitempty"`
	// FileID is that of a copy, for a reply that leaves through another account than the one that has the file.
	FileID string `json:"f,omitempty"`
	At     millis `json:"n"`
}

// addTo passes an upload, which may be nil, on to the connector.
func (u *upload) addTo(part *schemas.Part) {
	if u == nil || len(part.Media) == 0 {
		return
	}
	part.Upload = u.Handle
	if u.FileID != "" {
		part.Media = slices.Clone(part.Media)
		part.Media[0].ID = u.FileID
	}
}

// filesOf returns an account's stored files, or nil where there is no store.
func filesOf(r *roster.Roster, channelName, account string) channel.Files {
	if r.Files == nil {
		return nil
	}
	return r.Files.For(channelName, account)
}

// layOutFiles gives a part to each file that can be sent, or that has a link to send in its place.
func (d *delivery) layOutFiles(a *account) {
	for i, item := range d.Payload.Media {
		switch {
		case !a.can(schemas.CanMedia):
			d.leaveOutFile(a, i, schemas.ReasonUnsupported)
		case item.Error != "":
			d.leaveOutFile(a, i, safeCode(item.Error))
		}
		if omitted := d.omittedFile(i); omitted != nil && omitted.Link == "" {
			d.Partless = append(d.Partless, i)
		} else {
			d.Parts++
		}
	}
}

func (d *delivery) leaveOutFile(a *account, item int, code string) {
	link := renderLink(a, d.Payload.Media[item])
	d.LeftOut = append(d.LeftOut, omission{What: schemas.CanMedia, Item: item, Code: code, Link: link})
}

func hasLink(item schemas.Media) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(item.URL), "://")
	return (scheme == "https" || scheme == "http") && !strings.ContainsAny(item.URL, "\t\r\n<>")
}

// renderLink returns a file's address in the account's markup, or "" if it has none that fits one part.
func renderLink(a *account, item schemas.Media) string {
	if !hasLink(item) {
		return ""
	}
	dialect, link := a.settings.Delivery.Markup, strings.ReplaceAll(item.URL, " ", "%20")
	if readsMarkdown(dialect) {
		link = "<" + link + ">"
	}
	chunks, _ := render(dialect, link, a.settings.Delivery.MaxLength)
	if len(chunks) != 1 {
		return ""
	}
	return chunks[0]
}

// fitsCaption reports whether a text can go with the last file, and with its link if the file is refused.
func (d *delivery) fitsCaption(a *account, text string) bool {
	p := &d.Payload
	last := len(p.Media) - 1
	if last < 0 || d.omittedFile(last) != nil || len(p.Buttons)+len(p.Mentions) > 0 || d.Preview != nil {
		return false
	}
	return markup.Length(text+renderLink(a, p.Media[last])) < maxCaption(a.settings.Adapter, p.Media[last])
}

// nextFile returns the file that part Next sends, or nil.
func (d *delivery) nextFile() *schemas.Media {
	if s := d.slot(d.Next); s.kind == filePart && d.omittedFile(s.index) == nil {
		return &d.Payload.Media[s.index]
	}
	return nil
}

// transferTime returns how much longer than other calls one may take that carries a file, which may be nil.
func transferTime(file *schemas.Media) time.Duration {
	if file == nil || file.ID == "" {
		return 0
	}
	return time.Duration(max(file.Size, 0)/slowestTransfer) * time.Second
}

// needsUpload reports whether a step that shows nothing must come before the attempt of part Next.
func (d *delivery) needsUpload(a *account, now time.Time) bool {
	file := d.nextFile()
	if file == nil || (d.Upload != nil && now.Sub(d.Upload.At.time()) < uploadLifetime) {
		return false
	}
	_, uploads := a.settings.Adapter.(channel.Uploader)
	return uploads || (d.Origin != "" && file.ID != "")
}

// uploadFile hands the file of part Next to the platform. It is no attempt, so it is safe to repeat.
func (m *machine) uploadFile(tx step.Tx, a *account, d *delivery) {
	d.Upload = nil
	deadline := tx.Now().Add(a.settings.Delivery.Timeout + transferTime(d.nextFile()))
	part, adapter := newPart(tx, a, d, sendPart, deadline), a.settings.Adapter
	own, origin := filesOf(a.roster, d.Channel, d.Account), filesOf(a.roster, d.Channel, cmp.Or(d.Origin, d.Account))
	needsCopy, conversation, sender := d.Origin != "" && own != nil && part.Media[0].ID != "", d.Plan.To, d.SenderID
	f := m.startFlight(tx, a, d, uploadFile)
	m.write(tx, d)

	setDeadline(tx, f.key, deadline, m.answered(f, channel.Result{}, errTimedOut))
	tx.Go(f.key, func(ctx context.Context, _ func(step.Step) error) step.Step {
		var done upload
		err := guard.Call(func() (err error) {
			if needsCopy {
				done.FileID, err = copyFile(ctx, origin, own.Of(conversation, sender), part.Media[0])
				done.addTo(&part)
			}
			if uploader, ok := adapter.(channel.Uploader); ok && err == nil {
				done.Handle, err = uploader.Upload(ctx, part)
			}
			return err
		})
		if err != nil {
			return m.answered(f, channel.Result{}, err)
		}
		return m.endFlight(f, func(tx step.Tx, d *delivery) error {
			done.At = toMillis(tx.Now())
			d.Upload = &done
			m.requeue(tx, d)
			return nil
		})
	})
}

func copyFile(ctx context.Context, from, to channel.Files, file schemas.Media) (id string, err error) {
	source, err := from.Open(ctx, file.ID)
	if err != nil {
		return "", err
	}
	defer source.Close()
	file.ID = ""
	copied, err := to.Put(ctx, file, source)
	return copied.ID, err
}

// classifyStoreError makes a refusal of an error that an adapter passed on from the store of files.
func classifyStoreError(err error) error {
	if _, classified := errors.AsType[*channel.SendError](err); classified {
		return err
	}
	switch {
	case errors.Is(err, channel.ErrNoFile):
		return channel.Rejected(schemas.MediaGone, err)
	case errors.Is(err, channel.ErrNoRoom):
		return channel.Rejected(schemas.MediaNoRoom, err)
	}
	return err
}

// neededFiles names the files of every delivery that is under way or can be replayed.
func neededFiles(r step.Reader, need func([]schemas.Media)) error {
	for id, stored := range step.Under(r, bodyPrefix) {
		if !bytes.Contains(stored, []byte(`"media":`)) {
			continue
		}
		d, err := parse(id, stored, r.Get(statePrefix+id))
		switch {
		case errors.Is(err, step.ErrLaterFormat):
			return err
		case err != nil || d.settled():
			continue
		}
		need(d.Payload.Media)
		if d.Upload != nil && d.Upload.FileID != "" {
			need([]schemas.Media{{ID: d.Upload.FileID}})
		}
	}
	return nil
}
