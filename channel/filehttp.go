package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// transferStall is how long the far side of an upload or download may move no byte.
const transferStall = time.Minute

// ServeFile answers a GET with a stored file, or a range of it. The caller has checked who may have it. It is served
// as a download that can't run in the server's origin, which a page can still show as an image or play as audio.
func ServeFile(w http.ResponseWriter, r *http.Request, from Files, id string) {
	file, err := from.Stat(r.Context(), id)
	if err != nil {
		refuseFile(w, from, err)
		return
	}
	header := w.Header()
	header.Set("Content-Type", file.ContentType)
	header.Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": cmp.Or(file.Name, "file")}), "attachment"))
	if strings.Contains(strings.ToLower(file.ContentType), "script") || bareMIME(file.ContentType) == "text/css" {
		header.Set("Content-Type", "application/octet-stream") // or a script tag of this origin could load it
	}
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "private, max-age=3600")
	if strings.Contains(r.Header.Get("Range"), ",") { // each range could cost a reading of the whole file
		r = r.Clone(r.Context())
		r.Header.Del("Range")
	}
	content := &seekableFile{ctx: r.Context(), from: from, file: file, client: http.NewResponseController(w)}
	defer content.close()
	http.ServeContent(w, r, "", time.Time{}, content)
}

// seekableFile opens its file at the first Read, and skips to where it was told to seek. That is all that one range needs.
type seekableFile struct {
	ctx     context.Context
	from    Files
	file    schemas.Media
	client  *http.ResponseController
	offset  int64
	content io.ReadCloser
}

func (s *seekableFile) Seek(offset int64, whence int) (int64, error) {
	if s.content != nil {
		return 0, errors.New("the file is already being read")
	}
	s.offset = offset + map[int]int64{io.SeekCurrent: s.offset, io.SeekEnd: s.file.Size}[whence]
	return s.offset, nil
}

func (s *seekableFile) Read(p []byte) (int, error) {
	if s.content == nil {
		content, err := s.from.Open(s.ctx, s.file.ID)
		if err != nil {
			return 0, err
		}
		s.content = content
		if _, err := io.CopyN(io.Discard, content, s.offset); err != nil {
			return 0, err
		}
	}
	n, err := s.content.Read(p)
	_ = s.client.SetWriteDeadline(time.Now().Add(transferStall)) // not every writer has deadlines
	return n, err
}

func (s *seekableFile) close() {
	if s.content != nil {
		s.content.Close()
		_ = s.client.SetWriteDeadline(time.Time{})
	}
}

// ReceiveFile stores the body of a POST, under the query's `name` and the request's Content-Type, and answers with
// its [schemas.Media] as JSON. Of a form, it stores the first file. The caller has checked who may upload.
func ReceiveFile(w http.ResponseWriter, r *http.Request, into Files) {
	client := http.NewResponseController(w)
	file := schemas.Media{Name: r.URL.Query().Get("name"), ContentType: r.Header.Get("Content-Type"), Size: max(0, r.ContentLength)}
	r.Body = &uploadBody{r.Body, client}
	content := io.Reader(r.Body)
	if form, err := r.MultipartReader(); err == nil {
		part, err := form.NextPart()
		for skipped := 0; err == nil && part.FileName() == "" && skipped < 16; skipped++ {
			part, err = form.NextPart()
		}
		if err != nil || part.FileName() == "" {
			refuseFile(w, into, errBadUpload)
			return
		}
		file, content = schemas.Media{Name: cmp.Or(file.Name, part.FileName()), ContentType: part.Header.Get("Content-Type")}, part
	}
	stored, err := into.Put(r.Context(), file, content)
	_ = client.SetWriteDeadline(time.Time{}) // a server's own deadline was meant for a short request
	if err != nil {
		refuseFile(w, into, err)
		return
	}
	_ = client.SetReadDeadline(time.Time{})
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(stored) // the client has gone, and the file expires
}

var errBadUpload = errors.New("the request holds no whole file")

// uploadBody lets an upload take as long as it keeps moving.
type uploadBody struct {
	io.ReadCloser
	client *http.ResponseController
}

func (u *uploadBody) Read(p []byte) (int, error) {
	_ = u.client.SetReadDeadline(time.Now().Add(transferStall)) // not every request has deadlines
	n, err := u.ReadCloser.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		_ = u.client.SetReadDeadline(time.Time{}) // or its passing would end the request's context
	case err != nil:
		err = fmt.Errorf("%w: %w", errBadUpload, err)
	}
	return n, err
}

func refuseFile(w http.ResponseWriter, files Files, cause error) {
	status, code, text := http.StatusServiceUnavailable, schemas.MediaUnavailable, "the store of files is not available; try again"
	switch {
	case errors.Is(cause, ErrNoFile):
		status, code, text = http.StatusNotFound, schemas.MediaGone, ErrNoFile.Error()
	case errors.Is(cause, ErrTooLarge):
		status, code, text = http.StatusRequestEntityTooLarge, schemas.MediaTooLarge, fmt.Sprintf("%v, which allows %d bytes", ErrTooLarge, files.Limit())
	case errors.Is(cause, ErrNoRoom):
		status, code, text = http.StatusInsufficientStorage, schemas.MediaNoRoom, ErrNoRoom.Error()
	case errors.Is(cause, errBadUpload):
		status, code, text = http.StatusBadRequest, schemas.MediaBadData, errBadUpload.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": text, "code": code}) // the client has gone
}
