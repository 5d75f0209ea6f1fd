package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// errFileNotStored means that a send request was not queued, and that another try may store its file.
var errFileNotStored = errors.New("a file could not be stored")

// jsonObject keeps the fields that storeFiles doesn't touch as they were written, for the outbox to read and judge.
type jsonObject map[string]json.RawMessage

// storeFiles returns a send request in which each file's data is stored and
// replaced by an id. A file that can't be had refuses the request, since its
// sender is there to be told.
func (s *Server) storeFiles(ctx context.Context, channelName, account string, body []byte) ([]byte, error) {
	var request jsonObject
	if codec.Unmarshal(body, &request) != nil || s.filesOf(channelName, account) == nil {
		return body, nil //nolint:nilerr // the outbox refuses a request that is no object, and says why
	}
	var to schemas.ID
	_ = codec.Unmarshal(request["to"], &to) // with a session key there is none
	files := s.filesOf(channelName, account).Of(string(to), "")
	if err := storeMedia(ctx, files, request, ""); err != nil {
		return nil, err
	}
	var payloads []jsonObject
	if codec.Unmarshal(request["payloads"], &payloads) == nil {
		for i, payload := range payloads {
			if err := storeMedia(ctx, files, payload, fmt.Sprintf("payloads[%d].", i)); err != nil {
				return nil, err
			}
		}
		request["payloads"] = codec.Marshal(&payloads)
	}
	return codec.Marshal(&request), nil
}

// filesOf returns nil for an account that the config lacks.
func (s *Server) filesOf(channelName, account string) channel.Files {
	if s.Config().Account(channelName, account) == nil {
		return nil
	}
	return s.Files.For(channelName, account)
}

// storeMedia stores the files of one payload. path says where that payload is in the request.
func storeMedia(ctx context.Context, files channel.Files, payload jsonObject, path string) error {
	if payload["media"] == nil {
		return nil
	}
	var items []schemas.Media
	if codec.Unmarshal(payload["media"], &items) != nil {
		return step.UsageError(path + "media must be a list of objects, with strings for data, id, name and url")
	}
	for i := range items {
		items[i].Handle, items[i].Error = "", "" // only a connector and the store may set these
	}
	items, err := channel.StoreFiles(ctx, files, items)
	if err != nil {
		return fmt.Errorf("%w: %w", errFileNotStored, err)
	}
	for i, item := range items {
		which := fmt.Sprintf("%smedia[%d]", path, i)
		switch item.Error {
		case "":
		case schemas.MediaNoRoom:
			return fmt.Errorf("%w: %w", errFileNotStored, channel.ErrNoRoom)
		case schemas.MediaTooLarge:
			return step.UsageError(which + " is larger than limits.file, which is " + humanize.IBytes(uint64(files.Limit())))
		case schemas.MediaBadData:
			return step.UsageError(which + ".data is not base64")
		default:
			return step.UsageError(which + ": " + channel.ErrNoFile.Error())
		}
	}
	payload["media"] = codec.Marshal(&items)
	return nil
}

// serveUpload tells a sender where to put a file that doesn't fit a NATS message.
func (s *Server) serveUpload(message *nats.Msg) {
	if !strings.HasPrefix(message.Subject, s.Space.Subject("upload", "")) || !s.mayAnswer(message.Reply) {
		return
	}
	answer := schemas.UploadAnswer{Error: "the config has no such account"}
	if files := s.filesOf(names.Address(message.Subject)); files != nil {
		answer = schemas.UploadAnswer{UploadURL: files.UploadURL(), Limit: files.Limit()}
	}
	_ = message.Respond(codec.Marshal(&answer)) // the caller times out instead
}
