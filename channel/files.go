package channel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/gabriel-vasile/mimetype"

	"github.com/chatweir/chatweir/schemas"
)

// FileStore is chatweir's store of files. It can be used once the service has started.
type FileStore interface {
	// For returns the files of one account.
	For(channel, account string) Files
}

// Files are the stored files of one account. They are streamed, so no call holds a whole file in memory.
type Files interface {
	// Put stores content, and returns file with its ID and Size set, and its ContentType and Kind if they were empty.
	// The bytes are on disk when it returns. It fails with [ErrTooLarge] or [ErrNoRoom], at once if file.Size shows that it will.
	Put(ctx context.Context, file schemas.Media, content io.Reader) (schemas.Media, error)
	// Stat returns what Put returned for an id, or [ErrNoFile].
	Stat(ctx context.Context, id string) (schemas.Media, error)
	// Open returns a file's bytes, or [ErrNoFile]. ctx also bounds the reading.
	Open(ctx context.Context, id string) (io.ReadCloser, error)
	// Of returns the same files, except that those it stores belong to a conversation and a sender, by which
	// `chatweir erase` finds them. Either may be empty.
	Of(conversation, sender string) Files
	// DownloadURL returns a signed address from which anyone can GET the file for an hour.
	DownloadURL(id string) string
	// UploadURL returns a signed address to which anyone can POST files for an hour.
	UploadURL() string
	// Limit returns the size of the largest file that Put takes.
	Limit() int64
}

// The errors of [Files] that trying again does not cure.
var (
	ErrNoFile   = errors.New("this account has no file with that id; it may have expired")
	ErrTooLarge = errors.New("the file is larger than limits.file")
	ErrNoRoom   = errors.New("limits.media is used up by files that are still needed")
)

// Fetcher is an adapter that can download the files of its platform's messages. Its Ingest puts the platform's
// name for a file in [schemas.Media.Handle]. chatweir calls Fetch only for admitted messages, before their run.
type Fetcher interface {
	// Fetch returns the bytes of the file that file.Handle names. It contacts only the adapter's own platform.
	// An error made by [Rejected], with a code such as [schemas.MediaGone], is final; others are tried again.
	Fetch(ctx context.Context, file schemas.Media) (io.ReadCloser, error)
}

// FetchFile downloads a file into the store. If it can never be had, the result has its Error set.
// An error means that another try may succeed.
func FetchFile(ctx context.Context, from Fetcher, into Files, file schemas.Media) (schemas.Media, error) {
	if file.Size > into.Limit() {
		return withFailure(file, ErrTooLarge)
	}
	content, err := from.Fetch(ctx, file)
	if err != nil {
		return withFailure(file, err)
	}
	defer content.Close()
	return store(ctx, into, file, content)
}

func store(ctx context.Context, into Files, file schemas.Media, content io.Reader) (schemas.Media, error) {
	stored, err := into.Put(ctx, file, content)
	if err != nil {
		return withFailure(file, err)
	}
	return stored, nil
}

// NeedsStore reports whether [StoreFiles] has anything to do for items.
func NeedsStore(items []schemas.Media) bool {
	return slices.ContainsFunc(items, func(m schemas.Media) bool { return m.Data != "" || m.ID != "" })
}

// StoreFiles returns a copy of items that came from outside, with each Data stored and replaced by an ID, and each
// ID checked against the account and filled in. An item that can never be had gets an Error and no ID.
// An error means that another try may succeed.
func StoreFiles(ctx context.Context, into Files, items []schemas.Media) ([]schemas.Media, error) {
	items = slices.Clone(items)
	for i, item := range items {
		var err error
		switch item.DownloadURL = ""; {
		case item.Data != "":
			item, err = storeData(ctx, into, item)
		case item.ID != "":
			item, err = checkID(ctx, into, item)
		}
		if err != nil {
			return nil, err
		}
		items[i] = item
	}
	return items, nil
}

// toStandardBase64 takes the URL alphabet, line breaks and padding as they come.
var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "", " ", "", "\t", "", "\r", "", "\n", "")

func storeData(ctx context.Context, into Files, file schemas.Media) (schemas.Media, error) {
	data := strings.TrimSpace(file.Data)
	file.Data, file.ID, file.Size = "", "", 0
	if head, body, found := strings.Cut(data, ";base64,"); found && strings.HasPrefix(head, "data:") {
		data, file.ContentType = body, cmp.Or(file.ContentType, strings.TrimPrefix(head, "data:"))
	}
	content, err := base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(data))
	if err != nil {
		return withFailure(file, Rejected(schemas.MediaBadData, err))
	}
	return StoreBytes(ctx, into, file, content)
}

// StoreBytes puts a file whose bytes are at hand into the store. If the store will never
// take it, the result has its Error set. An error means that another try may succeed.
func StoreBytes(ctx context.Context, into Files, file schemas.Media, content []byte) (schemas.Media, error) {
	file.Size = int64(len(content))
	return store(ctx, into, file, bytes.NewReader(content))
}

func checkID(ctx context.Context, in Files, file schemas.Media) (schemas.Media, error) {
	stored, err := in.Stat(ctx, file.ID)
	if err != nil {
		return withFailure(file, err)
	}
	file.Size, file.Name = stored.Size, cmp.Or(file.Name, stored.Name)
	file.ContentType, file.Kind = cmp.Or(file.ContentType, stored.ContentType), cmp.Or(file.Kind, stored.Kind)
	return file, nil
}

// withFailure notes a final failure in the file, and returns any other as the error.
func withFailure(file schemas.Media, err error) (schemas.Media, error) {
	refusal, isSendError := errors.AsType[*SendError](err)
	switch {
	case errors.Is(err, ErrTooLarge):
		file.Error = schemas.MediaTooLarge
	case errors.Is(err, ErrNoRoom):
		file.Error = schemas.MediaNoRoom
	case errors.Is(err, ErrNoFile):
		file.Error = schemas.MediaGone
	case isSendError && refusal.Status == schemas.AttemptRejected:
		file.Error = schemas.MediaRefused
		if slices.Contains([]string{schemas.MediaTooLarge, schemas.MediaGone, schemas.MediaBadData}, refusal.Code) {
			file.Error = refusal.Code
		}
	default:
		return file, err
	}
	file.ID = ""
	return file, nil
}

// WithDownloadURLs returns a copy of items as an agent, a hook or an outside connector gets them:
// each stored file has a fresh DownloadURL, and none has its platform's Handle. files may be nil.
func WithDownloadURLs(files Files, items []schemas.Media) []schemas.Media {
	items = slices.Clone(items)
	for i := range items {
		items[i].Handle, items[i].DownloadURL = "", ""
		if items[i].ID != "" && files != nil {
			items[i].DownloadURL = files.DownloadURL(items[i].ID)
		}
	}
	return items
}

// maxFileName is in bytes, as most file systems have it.
const maxFileName = 255

// DescribeFile returns file as a store keeps it, given its first bytes: its name is one line with no folders,
// and a type or kind that was missing follows from the content.
func DescribeFile(file schemas.Media, head []byte) schemas.Media {
	file.Name = plainFileName(file.Name)
	file.Data, file.Error = "", ""
	// The last is what curl sends when it is told no type.
	vague := []string{"", "application/octet-stream", "application/x-www-form-urlencoded"}
	kind, _, err := mime.ParseMediaType(file.ContentType)
	if err != nil || !strings.Contains(kind, "/") || len(file.ContentType) > maxFileName || slices.Contains(vague, kind) {
		file.ContentType = bareMIME(mimetype.Detect(head).String())
	}
	if file.Kind == "" || file.Kind == "unknown" {
		file.Kind = cmp.Or(classOfMIME(bareMIME(file.ContentType)), mediaDocument)
	}
	return file
}

func plainFileName(name string) string {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	name = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, name))
	if len(name) > maxFileName {
		extension := path.Ext(name)
		if len(extension) > 16 {
			extension = ""
		}
		name = strings.ToValidUTF8(name[:maxFileName-len(extension)], "") + extension
	}
	if name == "." || name == ".." {
		return ""
	}
	return name
}
