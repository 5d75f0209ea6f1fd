package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config"
)

// role is what a token allows.
type role string

const (
	operator role = "operator"
	readOnly role = "read_only"
)

// signInLifetime is how long a browser stays signed in.
const signInLifetime = 12 * time.Hour

// SignIn is the request that signs a browser in.
type SignIn struct {
	Token string `json:"token"`
}

// roleBy returns the role of the configured token that passes a test, and that token.
func roleBy(tokens config.Tokens, passes func(token string) bool) (role, string) {
	switch {
	case tokens.Operator != "" && passes(tokens.Operator):
		return operator, tokens.Operator
	case tokens.ReadOnly != "" && passes(tokens.ReadOnly):
		return readOnly, tokens.ReadOnly
	}
	return "", ""
}

// isToken compares hashes, so that the time taken tells neither a token's bytes nor its length.
func isToken(given string) func(string) bool {
	have := sha256.Sum256([]byte(strings.TrimSpace(given)))
	return func(token string) bool {
		want := sha256.Sum256([]byte(strings.TrimSpace(token)))
		return hmac.Equal(have[:], want[:])
	}
}

// pass is the value of the cookie: its expiry, signed with the token. So the
// browser never keeps the token, any node accepts it, and a changed token ends it.
func pass(token string, expires int64) string {
	until := strconv.FormatInt(expires, 10)
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("chatweir console until " + until))
	return until + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func isPass(given string, now time.Time) func(string) bool {
	until, _, _ := strings.Cut(given, ".")
	expires, _ := strconv.ParseInt(until, 10, 64) // whatever it makes of nonsense has no matching signature
	return func(token string) bool {
		return now.Unix() < expires && hmac.Equal([]byte(given), []byte(pass(token, expires)))
	}
}

// cookieFor names the cookie after the port, since browsers share cookies between the ports of a host.
func cookieFor(r *http.Request) *http.Cookie {
	_, port, _ := net.SplitHostPort(r.Host) // a default port is left out
	return &http.Cookie{
		Name: "chatweir" + port, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"), // a proxy may end TLS
	}
}

// roleOf returns what a request may do, or "". With no tokens, which the config allows only on loopback, it may do all.
func (c *Console) roleOf(r *http.Request) (found role) {
	tokens := c.Config().HTTP.Tokens
	if tokens.IsZero() {
		return operator
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		found, _ = roleBy(tokens, isToken(token))
	}
	if cookie, err := r.Cookie(cookieFor(r).Name); found == "" && err == nil { // a proxy in front may send a bearer token of its own
		found, _ = roleBy(tokens, isPass(cookie.Value, time.Now()))
	}
	return found
}

func (c *Console) withRole(serve func(http.ResponseWriter, *http.Request, role) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		who := c.roleOf(r)
		if who == "" {
			return refuse(http.StatusUnauthorized, "send one of http.tokens as `Authorization: Bearer TOKEN`, or sign in")
		}
		return serve(w, r, who)
	}
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[SignIn](w, r)
	if err != nil {
		return err
	}
	who, token := roleBy(c.Config().HTTP.Tokens, isToken(request.Token))
	if who == "" {
		return refuse(http.StatusUnauthorized, "that is not one of http.tokens")
	}
	cookie := cookieFor(r)
	cookie.Value, cookie.MaxAge = pass(token, time.Now().Add(signInLifetime).Unix()), int(signInLifetime.Seconds())
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func signOut(w http.ResponseWriter, r *http.Request) error {
	cookie := cookieFor(r)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
	return nil
}
