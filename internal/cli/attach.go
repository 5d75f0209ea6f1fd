package cli

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/schemas"
)

// maxTextBytes is the longest text that the outbox takes.
const maxTextBytes = 512 << 10

// inlineBytes is how much of a command's files travels inside its request. In
// base64 and beside the longest text, that still fits a NATS message of 1 MiB.
const inlineBytes = 256 << 10

// content is the arguments of a command that says something in a chat.
type content struct {
	Text  []string `arg:"" optional:"" help:"The text, or - to read it from stdin."`
	Media []string `sep:"none" placeholder:"FILE|URL" help:"A file to upload, or an address for the platform to fetch. Repeat it for more."`
}

func (c content) text(ctx context.Context, a *app) (string, error) {
	text := strings.Join(c.Text, " ")
	if text != "-" {
		return text, nil
	}
	data, err := io.ReadAll(io.LimitReader(a.input(ctx, a.In), maxTextBytes+1))
	if err != nil {
		return "", fmt.Errorf("read stdin: %w", err)
	} else if len(data) > maxTextBytes {
		return "", usagef("a text may be 512 KiB at most; send it in pieces")
	}
	return strings.TrimRight(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n"), nil
}

// media returns the attachments for a request on an account. Small files are in
// the request itself, so they need only NATS; the others are uploaded first.
func (c content) media(ctx context.Context, a *app, account oneAccount) (items []schemas.Media, _ error) {
	room := int64(inlineBytes)
	for _, source := range c.Media {
		if strings.Contains(source, "://") {
			items = append(items, schemas.Media{URL: source})
			continue
		}
		item, err := a.attach(ctx, account, source, room)
		if err != nil {
			return nil, err
		}
		if item.Data != "" {
			room -= item.Size
		}
		items = append(items, item)
	}
	return items, nil
}

// attach returns a file with its bytes in Data if it has at most room of them, and otherwise with the id of its upload.
func (a *app) attach(ctx context.Context, account oneAccount, path string, room int64) (schemas.Media, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return schemas.Media{}, usagef("--media: %v\nName a file, or an address that starts with https://", err)
	case !info.Mode().IsRegular():
		return schemas.Media{}, usagef("--media: %s is not a file", path)
	case info.Size() == 0:
		return schemas.Media{}, usagef("--media: %s is empty", path)
	}
	item := schemas.Media{Name: filepath.Base(path), Size: info.Size(), ContentType: mime.TypeByExtension(filepath.Ext(path))}
	if item.Size <= room {
		data, err := os.ReadFile(path)
		item.Data = base64.StdEncoding.EncodeToString(data)
		return item, err
	}
	place, err := a.uploadPlace(ctx, account)
	if err != nil {
		return item, err
	}
	if item.Size > place.Limit {
		return item, fmt.Errorf("%s is %s, and limits.file is %s\nSend a link to it, or raise limits.file", path, size(item.Size), size(place.Limit))
	}
	file, err := os.Open(path)
	if err != nil {
		return item, err
	}
	defer file.Close()
	return upload(ctx, place.UploadURL, item, file)
}

// uploadPlace asks the service where an account's files go.
func (a *app) uploadPlace(ctx context.Context, account oneAccount) (place schemas.UploadAnswer, _ error) {
	api, err := a.connect()
	if err != nil {
		return place, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	answer, err := api.Conn.RequestWithContext(ctx, api.Space.Subject("upload", string(account.Channel), string(account.Account)), nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return place, admin.ErrNoService
	} else if err != nil {
		return place, err
	}
	if err := json.Unmarshal(answer.Data, &place); err != nil {
		return place, fmt.Errorf("read where to upload: %w", err)
	}
	if place.Error != "" {
		return place, fmt.Errorf("upload to %s: %s\n`chatweir status` lists the accounts", account, place.Error)
	}
	return place, nil
}

// upload streams a file to a signed address, and returns it as it was stored.
func upload(ctx context.Context, address string, item schemas.Media, content io.Reader) (stored schemas.Media, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, content)
	if err != nil {
		return stored, errors.New("the service gave an upload address that is no URL; check its http.url")
	}
	query := request.URL.Query()
	query.Set("name", item.Name)
	request.URL.RawQuery, request.ContentLength = query.Encode(), item.Size
	request.Header.Set("Content-Type", item.ContentType)
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok { // its text has the signed address
		return stored, fmt.Errorf("upload %s to %s: %w\nA large file goes over HTTP: set the service's http.url to an address that this machine reaches", item.Name, request.URL.Host, failure.Err)
	} else if err != nil {
		return stored, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil || response.StatusCode/100 != 2 || json.Unmarshal(answer, &stored) != nil || stored.ID == "" {
		return stored, fmt.Errorf("upload %s: %s: %.300s", item.Name, response.Status, strings.TrimSpace(string(answer)))
	}
	stored.DownloadURL = ""
	return stored, nil
}

// describeMedia names a file in one line.
func describeMedia(item schemas.Media) string {
	facts := []string{item.Kind, item.Name, item.URL, item.Path}
	if item.Size > 0 {
		facts = append(facts, "("+size(item.Size)+")")
	}
	if item.Error != "" {
		facts = append(facts, "not stored: "+item.Error)
	}
	return join(" ", facts...)
}
