package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/chatweir/chatweir/channel"
)

// NewRequest builds a request with a body, which may be nil. Its error is a
// rejected [*channel.SendError] that does not quote the address.
func NewRequest(ctx context.Context, method, address, contentType string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, channel.Rejected("bad_request", errors.New("the request's address is not valid"))
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	req.Header.Set("User-Agent", "chatweir")
	return req, nil
}

// NewJSON is [NewRequest] with v as a JSON body. With a nil v there is no body.
func NewJSON(ctx context.Context, method, address string, v any) (*http.Request, error) {
	if v == nil {
		return NewRequest(ctx, method, address, "", nil)
	}
	body, err := Marshal(v)
	if err != nil {
		return nil, channel.Rejected("bad_request", err)
	}
	return NewRequest(ctx, method, address, "application/json; charset=utf-8", bytes.NewReader(body))
}

// FormFile is a file in a form.
type FormFile struct {
	// Field is the form's name for it, and Name the file's own.
	Field, Name, ContentType string
	// Content must yield Size bytes. It is read only as the request is sent.
	Content io.Reader
	Size    int64
}

// NewForm builds the POST of a form: multipart if it has files, else URL-encoded.
// The files are streamed, never held in memory.
func NewForm(ctx context.Context, address string, fields url.Values, files ...FormFile) (*http.Request, error) {
	if len(files) == 0 {
		return NewRequest(ctx, http.MethodPost, address, "application/x-www-form-urlencoded", strings.NewReader(fields.Encode()))
	}
	// The form is written without the files' bytes, which are spliced in between its pieces.
	var (
		text   bytes.Buffer // writes to it can't fail
		pieces []io.Reader
		size   int64
	)
	takeText := func() {
		pieces = append(pieces, strings.NewReader(text.String()))
		size += int64(text.Len())
		text.Reset()
	}
	form := multipart.NewWriter(&text)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		for _, value := range fields[name] {
			_ = form.WriteField(name, value)
		}
	}
	for _, file := range files {
		_, _ = form.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {multipart.FileContentDisposition(file.Field, withoutControls(file.Name))},
			"Content-Type":        {bareContentType(file.ContentType)},
		})
		takeText()
		pieces = append(pieces, io.LimitReader(file.Content, file.Size))
		size += file.Size
	}
	_ = form.Close()
	takeText()

	req, err := NewRequest(ctx, http.MethodPost, address, form.FormDataContentType(), io.MultiReader(pieces...))
	if err != nil {
		return nil, err
	}
	req.ContentLength = size
	return req, nil
}

// withoutControls keeps a file's name on its own line of a header.
func withoutControls(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name)
}

// ParseURL reads an http or https address, and reports whether text is one.
func ParseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimSpace(text))
	return u, err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// BaseURL checks the option named key and returns it with no slash at its end.
// Its error does not quote the value.
func BaseURL(key, value string) (string, error) {
	value = strings.TrimSpace(value)
	if _, ok := ParseURL(value); !ok || strings.ContainsAny(value, "?#") {
		return "", fmt.Errorf("%s: want an address such as https://host/path, with no query", key)
	}
	return strings.TrimRight(value, "/"), nil
}

// Headers checks the option `headers`. A bad one would otherwise make the server look away for good.
func Headers(option map[string]string) (http.Header, error) {
	header := http.Header{}
	for name, value := range option {
		value = strings.TrimSpace(value)
		if name == "" || strings.ContainsAny(name, " :") || strings.ContainsFunc(name+value, unicode.IsControl) {
			return nil, errors.New("headers: want names of one word, and values of one line")
		}
		header.Set(name, value)
	}
	return header, nil
}
