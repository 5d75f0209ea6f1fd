package webchat

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"embed"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"strings"
	"time"
)

//go:embed widget
var widget embed.FS

// widgetSources make up widget.js, in this order and in one scope.
var widgetSources = []string{"elements.js", "markdown.js", "conversation.js", "messages.js", "panel.js"}

// settings is what the widget's sources are told of the account.
type settings struct {
	Title    string            `json:"title"`
	Color    string            `json:"color"`
	Language string            `json:"language"`
	Words    map[string]string `json:"words"`
	// Origins is the pattern of the sites that may embed it. The widget checks it only to tell a site's developer why it doesn't work.
	Origins   string `json:"origins"`
	Anonymous bool   `json:"anonymous"`
	MaxText   int    `json:"maxText"`
	MaxFiles  int    `json:"maxFiles"`
	MaxFile   int64  `json:"maxFile"`
	Styles    string `json:"styles"`
}

func widgetFile(name string) []byte {
	data, err := widget.ReadFile("widget/" + name)
	if err != nil {
		panic(err) // the names are constants, and the files are part of the program
	}
	return data
}

// script serves widget.js, with the account's settings and the styles in it.
func (s *site) script() http.Handler {
	told := settings{
		Title: s.Title, Color: s.Color, Language: s.Language, Words: s.Words, Anonymous: s.Anonymous,
		MaxText: maxTextUnits, MaxFiles: maxFiles, MaxFile: s.files.Limit(), Styles: string(widgetFile("styles.css")),
	}
	if s.origins != nil {
		told.Origins = s.origins.String()
	}
	data, _ := json.Marshal(told) // these types always can be
	plain := fmt.Appendf(nil, "(() => {\n\"use strict\";\nconst settings = %s;\n", data)
	for _, name := range widgetSources {
		plain = append(plain, widgetFile(name)...)
	}
	plain = append(plain, "})();\n"...)

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(plain) // a buffer takes everything
	_ = packer.Close()
	version := digest(string(plain))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header, content := w.Header(), plain
		header.Set("Content-Type", "text/javascript; charset=utf-8")
		header.Set("Cache-Control", "no-cache")
		header.Set("Cross-Origin-Resource-Policy", "cross-origin")
		header.Set("ETag", `W/"`+version+`"`)
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			header.Set("Content-Encoding", "gzip")
			content = packed.Bytes()
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

// page serves the full page, which only the origins may frame.
func (s *site) page() http.Handler {
	content := fmt.Sprintf(string(widgetFile("page.html")), cmp.Or(s.Language, "en"), html.EscapeString(s.Title))
	policy := "default-src 'none'; script-src 'self'; connect-src 'self'; img-src blob: data:; media-src blob:; base-uri 'none'; form-action 'none'; " +
		"require-trusted-types-for 'script'; frame-ancestors " + strings.Join(append([]string{"'self'"}, s.Origins...), " ")
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		_, _ = w.Write([]byte(content)) // the visitor has gone
	})
}
