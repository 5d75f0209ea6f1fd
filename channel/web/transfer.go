package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// transferPatience is how long a client may move no bytes of a file before it is cut off.
const transferPatience = 30 * time.Second

// errBrokenUpload marks an upload whose client stopped sending.
var errBrokenUpload = errors.New("the upload broke off")

// ServeFile answers a request with a stored file, or a range of it. The answer is a download, so a file
// can't run in the server's origin, though a page may show it as an image or play it. If ServeFile
// returns an error it has written nothing, and [FileStatus] gives the status to answer with.
func ServeFile(w http.ResponseWriter, r *http.Request, files channel.Files, id string) error {
	file, err := files.Stat(r.Context(), id)
	if err != nil {
		return err
	}
	header := w.Header()
	header.Set("Content-Type", cmp.Or(file.ContentType, "application/octet-stream"))
	header.Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": cmp.Or(file.Name, "file")}), "attachment"))
	header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store") // or an erased file would live on in browsers
	content := &storedContent{ctx: r.Context(), files: files, file: file, connection: http.NewResponseController(w)}
	defer content.close()
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

// storedContent lets a stored file, which can be read only from its start, serve a range.
type storedContent struct {
	ctx        context.Context
	files      channel.Files
	file       schemas.Media
	connection *http.ResponseController
	// reader has reached readerAt, and the next Read starts at wanted.
	reader           io.ReadCloser
	readerAt, wanted int64
}

func (c *storedContent) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += c.wanted
	case io.SeekEnd:
		offset += c.file.Size
	}
	c.wanted = offset
	return offset, nil
}

func (c *storedContent) Read(into []byte) (n int, err error) {
	if c.reader == nil {
		if c.reader, err = c.files.Open(c.ctx, c.file.ID); err != nil {
			return 0, err
		}
	}
	if c.wanted < c.readerAt {
		return 0, errors.New("ranges must be in ascending order")
	}
	if _, err := io.CopyN(io.Discard, c.reader, c.wanted-c.readerAt); err != nil {
		return 0, err
	}
	n, err = c.reader.Read(into)
	c.wanted += int64(n)
	c.readerAt = c.wanted
	_ = c.connection.SetWriteDeadline(time.Now().Add(transferPatience)) // if the connection is closed, the write says so
	return n, err
}

func (c *storedContent) close() {
	if c.reader != nil {
		c.reader.Close()
	}
}

// ReceiveFile stores the body of a request as a file, with the name in its parameter `name` and the type in
// its Content-Type. Of a form it stores the first file. [FileStatus] gives the status that answers an error.
func ReceiveFile(w http.ResponseWriter, r *http.Request, files channel.Files) (schemas.Media, error) {
	connection := http.NewResponseController(w)
	defer func() { _ = connection.SetReadDeadline(time.Time{}) }()
	body := &uploadBody{ReadCloser: r.Body, connection: connection}
	r = r.WithContext(r.Context()) // a copy, whose body may be replaced
	r.Body = body

	file := schemas.Media{Name: r.URL.Query().Get("name"), ContentType: r.Header.Get("Content-Type"), Size: max(r.ContentLength, 0)}
	var content io.Reader = body
	if form, err := r.MultipartReader(); err == nil {
		for content == io.Reader(body) {
			part, err := form.NextPart()
			if err != nil {
				return schemas.Media{}, fmt.Errorf("%w: the form holds no file", errBrokenUpload)
			}
			if part.FileName() != "" {
				file, content = schemas.Media{Name: cmp.Or(file.Name, part.FileName()), ContentType: part.Header.Get("Content-Type")}, part
			}
		}
	}
	stored, err := files.Put(r.Context(), file, content)
	switch {
	case errors.Is(err, channel.ErrTooLarge):
		return stored, fmt.Errorf("%w, which is %d bytes", channel.ErrTooLarge, files.Limit())
	case err != nil && body.failure != nil:
		return stored, fmt.Errorf("%w: %w", errBrokenUpload, body.failure)
	}
	return stored, err
}

// uploadBody gives up on a client that has stopped sending, and remembers that the fault was the client's.
type uploadBody struct {
	io.ReadCloser
	connection *http.ResponseController
	ended      bool
	failure    error
}

func (b *uploadBody) Read(into []byte) (int, error) {
	if !b.ended {
		_ = b.connection.SetReadDeadline(time.Now().Add(transferPatience)) // if the connection is closed, the read says so
	}
	n, err := b.ReadCloser.Read(into)
	if errors.Is(err, io.EOF) {
		b.ended = true
		_ = b.connection.SetReadDeadline(time.Time{}) // left on, it would cancel a slow store
	} else if err != nil {
		b.failure = err
	}
	return n, err
}

// FileStatus returns the HTTP status that answers an error of [ServeFile] or [ReceiveFile].
func FileStatus(err error) int {
	switch {
	case errors.Is(err, channel.ErrNoFile):
		return http.StatusNotFound
	case errors.Is(err, channel.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, channel.ErrNoRoom):
		return http.StatusInsufficientStorage
	case errors.Is(err, errBrokenUpload):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}
