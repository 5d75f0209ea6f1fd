package files

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/codec"
)

// Path is where a node serves its [Store].
//
// An address is Path, then a file's id or "upload", then a pass. The pass is "<channel>.<account>.<owner's tag>.<expiry>"
// and a signature over the id and all that. It is in the path so that a caller can add a query of its own.
const Path = "/files/"

const (
	uploadTarget = "upload"
	passLifetime = time.Hour
)

func (b *Bucket) sign(text string) string {
	mac := hmac.New(sha256.New, b.secret)
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

func (a accountFiles) DownloadURL(id string) string {
	if _, ok := parseID(id); !ok {
		return ""
	}
	a.owner = ""
	return a.address(id, time.Now().Add(passLifetime))
}

func (a accountFiles) UploadURL() string {
	return a.address(uploadTarget, time.Now().Add(passLifetime))
}

func (a accountFiles) address(target string, expiry time.Time) string {
	bucket, err := a.bucket()
	if err != nil {
		return ""
	}
	signed := target + "/" + strings.Join([]string{a.channel, a.account, a.owner, strconv.FormatInt(expiry.Unix(), 10)}, ".")
	return strings.TrimRight(a.store.bound.Load().BaseURL(), "/") + Path + signed + "." + bucket.sign(signed)
}

// ServeHTTP serves the signed addresses, whichever node made them. It needs no token.
func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target, account, refusal := s.checkAddress(strings.TrimPrefix(r.URL.Path, Path))
	switch uploading := target == uploadTarget; {
	case refusal != "":
		answer(w, http.StatusForbidden, failure{refusal})
	case uploading && (r.Method == http.MethodPost || r.Method == http.MethodPut):
		if file, err := web.ReceiveFile(w, r, account); err != nil {
			answer(w, web.FileStatus(err), failure{err.Error()})
		} else {
			answer(w, http.StatusOK, file)
		}
	case uploading:
		w.Header().Set("Allow", "POST, PUT")
		answer(w, http.StatusMethodNotAllowed, failure{"POST the file to this address"})
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		if err := web.ServeFile(w, r, account, target); err != nil {
			answer(w, web.FileStatus(err), failure{err.Error()})
		}
	default:
		w.Header().Set("Allow", "GET, HEAD")
		answer(w, http.StatusMethodNotAllowed, failure{"this address is for GET"})
	}
}

type failure struct {
	Error string `json:"error"`
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(codec.Marshal(&body), '\n')) // the client has gone
}

// checkAddress returns what an address gives access to, or why it gives none.
func (s *Store) checkAddress(address string) (target string, _ accountFiles, refusal string) {
	const notOurs = "this is not an address that chatweir has signed"
	target, pass, _ := strings.Cut(address, "/")
	fields := strings.Split(pass, ".")
	if len(fields) != 5 {
		return "", accountFiles{}, notOurs
	}
	account := accountFiles{store: s, channel: fields[0], account: fields[1], owner: fields[2]}
	bucket, err := account.bucket()
	signature := fields[4]
	if err != nil || !hmac.Equal([]byte(signature), []byte(bucket.sign(strings.TrimSuffix(address, "."+signature)))) {
		return "", accountFiles{}, notOurs
	}
	if expiry, err := strconv.ParseInt(fields[3], 10, 64); err != nil || time.Now().Unix() > expiry {
		return "", accountFiles{}, "this address has expired: it was good for an hour"
	}
	return target, account, ""
}
