package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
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
func OpenFile(ctx context.Context, files channel.Files, mediaDir string, m schemas.Media, limit int64) (file *File, err error) {
	if m.ID != "" {
		file, err = openStored(ctx, files, m)
	} else {
		file, err = openPath(mediaDir, m)
	}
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

// openPath opens the regular file that m.Path names, either relative to mediaDir or as an absolute path
// inside it. Neither ".." nor a symbolic link leads outside, and with no mediaDir there are no local files.
func openPath(mediaDir string, m schemas.Media) (*File, error) {
	if mediaDir == "" {
		return nil, channel.Rejected("media_denied", errors.New("local files are off: set media_dir to the folder that they may come from"))
	}
	content, size, err := openIn(mediaDir, m.Path)
	if err != nil {
		code := "media_denied"
		if errors.Is(err, os.ErrNotExist) {
			code = "media_missing"
		}
		return nil, channel.Rejected(code, fmt.Errorf("open a file in media_dir: %w", err))
	}
	return &File{content, cmp.Or(m.Name, filepath.Base(m.Path)), ContentType(m), size}, nil
}

func openIn(dir, name string) (content *os.File, size int64, err error) {
	if dir, err = filepath.Abs(dir); err == nil && filepath.IsAbs(name) {
		name, err = filepath.Rel(dir, name)
	}
	if err != nil {
		return nil, 0, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	// Stat comes first because opening a named pipe would block.
	info, err := root.Stat(name)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%q is not a regular file", name)
	}
	content, err = root.Open(name)
	return content, info.Size(), err
}

// Source is where a platform serves a file.
type Source struct {
	Address string
	// Token, if set, is sent to Address as a bearer token, and to no address that it redirects to.
	Token string
	// Secret is kept out of errors, as Token is. It is for one that is part of Address.
	Secret string
	// Trusted accepts the addresses that may be contacted, the first included.
	Trusted func(*url.URL) bool
	// Check, if set, returns an error if the header of a successful answer shows that it is not the file.
	Check func(http.Header) error
}

// Download opens a file for a [channel.Fetcher]. Its error is a [*channel.SendError]:
// rejected with the code gone, too_large or refused if that is final.
func Download(ctx context.Context, client *http.Client, from Source) (io.ReadCloser, error) {
	const maxRedirects = 5
	for redirects := range maxRedirects + 1 {
		req, err := NewRequest(ctx, http.MethodGet, from.Address, "", nil)
		if err != nil {
			return nil, err
		}
		if !from.Trusted(req.URL) || req.URL.User != nil {
			return nil, channel.Rejected(schemas.MediaRefused, fmt.Errorf("the file is at %.100q, which is not the platform", req.URL.Host))
		}
		if from.Token != "" && redirects == 0 {
			req.Header.Set("Authorization", "Bearer "+from.Token)
		}
		answer, err := Stream(client, req, from.Token, from.Secret)
		if err != nil {
			return nil, err
		}
		if answer.StatusCode == http.StatusOK {
			return from.content(answer)
		}
		answer.Body.Close()
		next, err := answer.Location()
		if err != nil || answer.StatusCode/100 != 3 {
			return nil, downloadFailure(answer)
		}
		from.Address = next.String()
	}
	return nil, channel.Rejected(schemas.MediaRefused, errors.New("the file is behind too many redirects"))
}

func (from Source) content(answer *http.Response) (io.ReadCloser, error) {
	if from.Check != nil {
		if err := from.Check(answer.Header); err != nil {
			answer.Body.Close()
			return nil, channel.Rejected(schemas.MediaRefused, err)
		}
	}
	return answer.Body, nil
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
