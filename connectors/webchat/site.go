package webchat

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

// site is an account on the public port of one node.
type site struct {
	*adapter
	// ctx ends when the account leaves the port.
	ctx   context.Context
	port  channel.Port
	chats channel.ChatLog

	sockets                     sockets
	newVisitors, reads          limiter
	messages, uploads, receipts allowance
}

// maxRequestBytes has room for the longest message, however it is escaped.
const maxRequestBytes = 128 << 10

// Mount implements [channel.Mounter].
func (a *adapter) Mount(ctx context.Context, port channel.Port) channel.Mount {
	s := &site{adapter: a, ctx: ctx, port: port, chats: port.ChatLog()}
	s.sockets.byVisitor, s.sockets.byAddress = map[string][]*socket{}, map[netip.Prefix]int{}
	s.newVisitors.perMinute, s.reads.perMinute = a.PerMinute.NewVisitors, readsPerMinute
	s.messages.set(a.PerMinute.Messages)
	s.uploads.set(a.PerMinute.Uploads)
	s.receipts.set(receiptsPerMinute)
	if err := port.Listen(s.hear); err != nil {
		a.log.Warn("web chat can't hear of new replies, so its visitors get them late", "error", err)
	}
	a.site.Store(s)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.page())
	mux.Handle("GET /widget.js", s.script())
	mux.HandleFunc("GET /socket", s.serveSocket)
	mux.Handle("POST /history", s.forVisitor(s.serveHistory))
	mux.Handle("POST /messages", s.forVisitor(s.serveMessage))
	mux.Handle("POST /read", s.forVisitor(s.serveReceipt))
	mux.Handle("POST /files", s.forVisitor(s.serveUpload))
	mux.Handle("GET /files/{position}/{id}", s.forVisitor(s.serveDownload))
	return channel.Mount{Area: "chat", Handler: s.guard(mux), MaxBody: func(r *http.Request) int64 {
		if strings.HasSuffix(r.URL.Path, "/files") {
			return a.files.Limit()
		}
		return maxRequestBytes
	}}
}

// guard turns away the pages of sites that are not among the origins, and lets the others' browsers read the answers.
func (s *site) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Vary", "Origin, Accept-Encoding")
		if origin := r.Header.Get("Origin"); origin != "" {
			if !s.allows(origin, r) {
				writeError(w, refusal{http.StatusForbidden, "this site is not among the account's origins"})
				return
			}
			header.Set("Access-Control-Allow-Origin", origin)
			header.Set("Access-Control-Expose-Headers", "Retry-After")
		}
		switch {
		case r.Method == http.MethodOptions:
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
			header.Set("Access-Control-Max-Age", "7200")
			w.WriteHeader(http.StatusNoContent)
		case r.URL.Path == "": // the page's own addresses are relative to its folder
			path, _, _ := strings.Cut(r.RequestURI, "?")
			header.Set("Location", "./"+path[strings.LastIndex(path, "/")+1:]+"/")
			w.WriteHeader(http.StatusTemporaryRedirect)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// allows reports whether an origin is one of the account's, or that of its own full page.
func (s *site) allows(origin string, r *http.Request) bool {
	if s.origins != nil && s.origins.MatchString(origin) {
		return true
	}
	parsed, err := url.Parse(origin)
	return err == nil && parsed.Host != "" &&
		(parsed.Host == r.Host || r.Header.Get("Sec-Fetch-Site") == "same-origin" || strings.HasPrefix(s.port.URL(), origin+"/"))
}

// refusal is an error that is the visitor's to see.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

// writeError tells a visitor nothing of an error that is not about their request.
func writeError(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[refusal](err)
	if wait, isTooFast := errors.AsType[tooFast](err); isTooFast {
		w.Header().Set("Retry-After", strconv.Itoa(wait.seconds()))
		refused = refusal{http.StatusTooManyRequests, wait.Error()}
	} else if !ok {
		refused = refusal{http.StatusServiceUnavailable, "the chat can't be reached now; try again"}
	}
	writeJSON(w, refused.status, map[string]string{"error": refused.message})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the visitor has gone
}

func readJSON[T any](r *http.Request) (value T, _ error) {
	data, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || len(data) > maxRequestBytes {
		return value, refusal{http.StatusRequestEntityTooLarge, "the request is too long"}
	} else if err != nil {
		return value, err
	}
	if json.Unmarshal(data, &value) != nil {
		return value, refusal{http.StatusBadRequest, "the request is not the JSON that this address takes"}
	}
	return value, nil
}

// forVisitor serves a request to whoever its credential stands for. No request names a conversation, so none can name another's.
func (s *site) forVisitor(serve func(http.ResponseWriter, *http.Request, visitor) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now := time.Now()
		who, err := s.identify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), now)
		if err != nil {
			writeError(w, err)
			return
		}
		if wait := s.reads.take(who.id, now, 1); wait > 0 {
			writeError(w, tooFast(wait))
			return
		}
		if err := serve(w, r, who); err != nil {
			writeError(w, err)
		}
	})
}

func (s *site) serveHistory(w http.ResponseWriter, r *http.Request, who visitor) error {
	request, err := readJSON[historyRequest](r)
	if err != nil {
		return err
	}
	page, err := s.history(r.Context(), who.id, request)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}

func (s *site) serveUpload(w http.ResponseWriter, r *http.Request, who visitor) error {
	if err := s.admit(r, who, &s.uploads, s.uploadWeight(r)); err != nil {
		return err
	}
	// The port's time for the answer starts with the request's head, and a slow upload outlasts it.
	connection := http.NewResponseController(w)
	_ = connection.SetWriteDeadline(time.Time{}) // if the connection is closed, the read says so
	media, err := web.ReceiveFile(w, r, s.files.Of(who.id, who.id))
	_ = connection.SetWriteDeadline(time.Now().Add(writeTime))
	if err != nil {
		return fileError(err)
	}
	writeJSON(w, http.StatusOK, storedFile(media))
	return nil
}

// serveDownload serves a file only if the visitor's own entry at that position has it.
func (s *site) serveDownload(w http.ResponseWriter, r *http.Request, who visitor) error {
	position, _ := strconv.ParseUint(r.PathValue("position"), 10, 64) // no entry has the position 0
	for e, err := range s.entries(r.Context(), who.id, position) {
		if err != nil {
			return err
		}
		for _, attached := range e.Files {
			if e.Position == position && attached.ID == r.PathValue("id") {
				return fileError(web.ServeFile(w, r, s.files, attached.ID))
			}
		}
		break
	}
	return fileError(channel.ErrNoFile)
}

func fileError(err error) error {
	if err == nil || web.FileStatus(err) == http.StatusServiceUnavailable {
		return err
	}
	return refusal{web.FileStatus(err), err.Error()}
}
