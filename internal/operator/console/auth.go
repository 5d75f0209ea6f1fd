package console

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// role is what a token allows.
type role string

const (
	operator role = "operator"
	readOnly role = "read_only"
	// person is someone of http.tokens.people, who may read and answer sessions.
	person role = "person"
	// sender is a program of http.tokens.senders, which may send on its own accounts.
	sender role = "sender"
)

// caller is who makes a request.
type caller struct {
	role role
	// name is set for a token that the config lists under a name.
	name string
}

// actor is how the record of actions names the caller.
func (c caller) actor() string { return "console:" + cmp.Or(c.name, string(c.role)) }

const (
	// signInLifetime is how long a browser stays signed in, and how long an unused link works.
	signInLifetime = 12 * time.Hour
	// cookieLifetime is longer, so that the sign-in page can say that a sign-in has expired.
	cookieLifetime = 7 * 24 * time.Hour
	// ticketGrace is how long a link still works after its first use. Browsers fetch a pasted address ahead of the click.
	ticketGrace = time.Minute
)

// Why a browser that was signed in no longer is, as the Reason of a [Problem].
const (
	reasonExpired      = "expired"
	reasonTokenChanged = "token_changed"
)

// SignIn is the request that signs a browser in.
type SignIn struct {
	Token string `json:"token"`
}

// A signature is made for one purpose, so that a link's ticket is no cookie and a cookie no ticket.
const (
	forCookie = "console"
	forTicket = "link"
)

// sign returns an expiry, signed with a token. So the browser never keeps the
// token, any node with that token accepts the result, and a changed token ends it.
func sign(purpose, token string, expires time.Time) string {
	until := strconv.FormatInt(expires.UnixMilli(), 36)
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("chatweir " + purpose + " until " + until))
	return until + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

// expiryOf returns the time that a signed value claims. What it makes of nonsense has no matching signature.
func expiryOf(signed string) time.Time {
	until, _, _ := strings.Cut(signed, ".")
	millis, _ := strconv.ParseInt(until, 36, 64)
	return time.UnixMilli(millis)
}

// bySignature finds the credential that signed a value, if it has not expired.
func bySignature(credentials []credential, purpose, signed string) (credential, bool) {
	expires := expiryOf(signed)
	for _, candidate := range credentials {
		if time.Now().Before(expires) && hmac.Equal([]byte(signed), []byte(sign(purpose, candidate.token, expires))) {
			return candidate, true
		}
	}
	return credential{}, false
}

// byToken compares hashes, so that the time taken tells neither a token's bytes nor its length.
func byToken(credentials []credential, token string) (credential, bool) {
	have := sha256.Sum256([]byte(strings.TrimSpace(token)))
	for _, candidate := range credentials {
		want := sha256.Sum256([]byte(strings.TrimSpace(candidate.token)))
		if hmac.Equal(have[:], want[:]) {
			return candidate, true
		}
	}
	return credential{}, false
}

// cookieFor names the cookie after the port, since browsers share cookies between the ports of a host.
func cookieFor(r *http.Request) *http.Cookie {
	_, port, _ := net.SplitHostPort(r.Host) // a default port is left out
	proxyEndsTLS := strings.HasPrefix(r.Header.Get("Origin"), "https://") || r.Header.Get("X-Forwarded-Proto") == "https"
	return &http.Cookie{Name: "chatweir" + port, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil || proxyEndsTLS}
}

// identify returns who makes a request, or a refusal that says why nobody does.
func (c *Console) identify(r *http.Request) (caller, error) {
	credentials, err := c.keyring.of(c.Config())
	if err != nil {
		return caller{}, err
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if found, ok := byToken(credentials, token); ok {
			return found.caller, nil
		}
	}
	// A wrong bearer token doesn't end the search, since a proxy in front may send one of its own.
	cookie, err := r.Cookie(cookieFor(r).Name)
	if err != nil {
		return caller{}, refuse(http.StatusUnauthorized, "send one of http.tokens, or the token in data_dir/%s, as `Authorization: Bearer TOKEN`", TokenFile)
	}
	if found, ok := bySignature(credentials, forCookie, cookie.Value); ok {
		return found.caller, nil
	}
	if time.Now().After(expiryOf(cookie.Value)) {
		return caller{}, refusal{status: http.StatusUnauthorized, message: "the sign-in has expired", reason: reasonExpired}
	}
	return caller{}, refusal{status: http.StatusUnauthorized, message: "the token that you signed in with was changed or removed", reason: reasonTokenChanged}
}

// allow serves a route to the callers of some roles.
func (c *Console) allow(serve func(http.ResponseWriter, *http.Request, caller) error, roles ...role) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		who, err := c.identify(r)
		if err != nil {
			return err
		}
		if !slices.Contains(roles, who.role) {
			return who.forbidden(r.Method + " " + r.URL.Path)
		}
		return serve(w, r, who)
	}
}

// forbidden is the refusal of something that the caller's token doesn't allow.
func (c caller) forbidden(what string) error {
	allowed := map[role]string{
		readOnly: "a read-only token may read, and ask for dry runs",
		person:   "a person's token may only read and answer sessions",
		sender:   "a sender's token may only send",
	}
	return refuse(http.StatusForbidden, "%s needs the operator token; %s", what, allowed[c.role])
}

func setCookie(w http.ResponseWriter, r *http.Request, token string) {
	cookie := cookieFor(r)
	cookie.Value = sign(forCookie, token, time.Now().Add(signInLifetime))
	cookie.MaxAge = int(cookieLifetime.Seconds())
	http.SetCookie(w, cookie)
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[SignIn](w, r)
	if err != nil {
		return err
	}
	credentials, err := c.keyring.of(c.Config())
	if err != nil {
		return err
	}
	found, ok := byToken(credentials, request.Token)
	if !ok {
		return refuse(http.StatusUnauthorized, "that is not one of this service's tokens")
	}
	if found.role == sender {
		return found.forbidden("the console")
	}
	setCookie(w, r, found.token)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// followLink signs in by the ticket of a [SignInLink]. It redirects, so that the ticket leaves the address bar.
func (c *Console) followLink(w http.ResponseWriter, r *http.Request) error {
	credentials, err := c.keyring.of(c.Config())
	if err != nil {
		return err
	}
	ticket := r.URL.Query().Get("ticket")
	found, ok := bySignature(credentials, forTicket, ticket)
	if ok {
		ok = c.tickets.use(ticket, time.Now())
	}
	next := "./?link=expired"
	if ok {
		setCookie(w, r, found.token)
		next = "./"
	}
	w.Header().Set("Location", next) // http.Redirect would make it absolute, which fails under a proxy's prefix
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// usedTickets holds when each link was first followed, until the link expires. Only a token's holder can add to it.
type usedTickets struct {
	mu    sync.Mutex
	first map[string]time.Time
}

// use notes that a valid ticket is used, and reports whether it still may be.
func (u *usedTickets) use(ticket string, now time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.first, func(old string, _ time.Time) bool { return now.After(expiryOf(old)) })
	if first, used := u.first[ticket]; used {
		return now.Sub(first) < ticketGrace
	}
	u.first[ticket] = now
	return true
}

func signOut(w http.ResponseWriter, r *http.Request) error {
	cookie := cookieFor(r)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
	return nil
}
