package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"
)

//go:embed assets
var assets embed.FS

// pages are the paths that the app draws. They are flat, so that its relative URLs also hold under a proxy's prefix.
var pages = []string{"{$}", "inbox", "messages", "outbox", "pairings", "sessions", "quarantine", "actions", "try"}

// contentTypes stands in for the system's table, which on some machines calls scripts plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// serveAssets needs no token: the files hold no data, and the sign-in form is among them.
func serveAssets(mux *http.ServeMux) {
	for _, page := range pages {
		mux.HandleFunc("GET /"+page, func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "assets/index.html") })
	}
	mux.HandleFunc("GET /assets/", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, r.URL.Path[1:]) })
}

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	data, err := fs.ReadFile(assets, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
}
