package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/gabriel-vasile/mimetype"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// File is a file on its way to a platform. The caller closes it.
type File struct {
	io.ReadCloser
	Name, ContentType string
	Size              int64
}

// InField returns the file as [NewForm] takes it.
func (f *File) InField(field string) FormFile {
	return FormFile{Field: field, Name: f.Name, ContentType: f.ContentType, Content: f, Size: f.Size}
}

// IsLocal reports whether chatweir has m's bytes, so that [OpenFile] can open it. Any other item has only a URL.
func IsLocal(m schemas.Media) bool { return m.ID != "" || m.Path != "" }

// OpenFile opens a stored file by its ID, or else one in mediaDir by its Path.
// files may be nil. A file that is empty or over limit bytes is rejected; a
// limit of 0 is none. Its error is a [*channel.SendError] that leaves no doubt.
func OpenFile(ctx context.Context, files channel.Files, mediaDir string, m schemas.Media, limit int64) (*File, error) {
	open := func() (*File, error) { return openPath(mediaDir, m) }
	if m.ID != "" {
		open = func() (*File, error) { return openStored(ctx, files, m) }
	}
	file, err := open()
	switch {
	case errors.Is(err, channel.ErrNoFile):
		return nil, channel.Rejected("media_missing", err)
	case err != nil:
		return nil, Invisible(err)
	case file.Size == 0:
		err = channel.Rejected("bad_media", errors.New("the file is empty"))
	case limit > 0 && file.Size > limit:
		err = channel.Rejected(schemas.MediaTooLarge, fmt.Errorf("the file is over the platform's limit of %d MiB", limit>>20))
	default:
		return file, nil
	}
	file.Close()
	return nil, err
}

func openStored(ctx context.Context, files channel.Files, m schemas.Media) (*File, error) {
	if files == nil {
		return nil, channel.ErrNoFile
	}
	stored, err := files.Stat(ctx, m.ID)
	if err != nil {
		return nil, err
	}
	content, err := files.Open(ctx, m.ID)
	if err != nil {
		return nil, err
	}
	contentType := bareContentType(m.ContentType, stored.ContentType)
	return &File{content, cmp.Or(m.Name, stored.Name, nameFor(contentType)), contentType, stored.Size}, nil
}

// nameFor names a file that has no name. Platforms choose how to show a file by its extension.
func nameFor(contentType string) string {
	if known := mimetype.Lookup(contentType); known != nil {
		return "file" + known.Extension()
	}
	return "file"
}

func openPath(mediaDir string, m schemas.Media) (*File, error) {
	content, err := OpenMedia(mediaDir, m)
	if err != nil {
		return nil, err
	}
	info, err := content.Stat()
	if err != nil {
		content.Close()
		return nil, err
	}
	return &File{content, cmp.Or(m.Name, filepath.Base(m.Path)), ContentType(m), info.Size()}, nil
}

// Download makes a GET for a [channel.Fetcher], and returns the answer, whose
// body the caller closes. It contacts only addresses that trusted accepts, the
// first included, and a redirect is followed with none of the request's headers.
// Its error is a [*channel.SendError]: rejected with the code gone, too_large
// or refused if that is final.
func Download(client *http.Client, req *http.Request, trusted func(*url.URL) bool, secrets ...string) (*http.Response, error) {
	const maxRedirects = 5
	for range maxRedirects + 1 {
		if !trusted(req.URL) || req.URL.User != nil {
			return nil, channel.Rejected(schemas.MediaRefused, fmt.Errorf("the file is at %.100q, which is not the platform", req.URL.Host))
		}
		answer, err := Stream(client, req, secrets...)
		if err != nil || answer.StatusCode == http.StatusOK {
			return answer, err
		}
		answer.Body.Close()
		next, err := answer.Location()
		if err != nil || answer.StatusCode/100 != 3 {
			return nil, downloadFailure(answer)
		}
		if req, err = NewRequest(req.Context(), http.MethodGet, next.String(), "", nil); err != nil {
			return nil, err
		}
	}
	return nil, channel.Rejected(schemas.MediaRefused, errors.New("the file is behind too many redirects"))
}

func downloadFailure(answer *http.Response) error {
	status := answer.StatusCode
	failure := Classify(&Response{Status: status, Header: answer.Header}, fmt.Errorf("download a file: %s answered %d", answer.Request.URL.Host, status))
	switch {
	case status == http.StatusNotFound, status == http.StatusGone:
		failure.Code = schemas.MediaGone
	case status == http.StatusUnauthorized, IsRejected(failure) && failure.Code != schemas.MediaTooLarge:
		return channel.Rejected(schemas.MediaRefused, failure.Err)
	}
	return failure
}

// SameOrigin reports whether address has the scheme, host and port of base.
func SameOrigin(address *url.URL, base string) bool {
	other, err := url.Parse(base)
	return err == nil && address.Scheme == other.Scheme && address.Host == other.Host
}
