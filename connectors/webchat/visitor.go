package webchat

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/chatweir/chatweir/schemas"
)

// visitor is who makes a request. Their id is both the sender's and the conversation's.
type visitor struct{ id, name string }

// The two kinds of id can't meet, so no anonymous visitor can be taken for one of the site's users.
const (
	anonymousPrefix = "visitor-"
	userPrefix      = "user-"
	maxIDBytes      = 200
)

var (
	anonymousID = regexp.MustCompile(`^` + anonymousPrefix + `[0-9a-f]{24}$`)
	// An anonymous credential is random, and made by the browser. Only its digest is ever stored or shown.
	anonymousCredential = regexp.MustCompile(`^[0-9a-f]{32,128}$`)
)

func isVisitorID(id string) bool {
	user, isUser := strings.CutPrefix(id, userPrefix)
	return anonymousID.MatchString(id) || (isUser && user != "" && len(user) <= maxIDBytes && !strings.ContainsFunc(user, unicode.IsControl))
}

// identify returns the visitor whom a credential stands for.
func (a *adapter) identify(credential string, now time.Time) (visitor, error) {
	switch {
	case strings.Contains(credential, "."):
		return a.signedIdentity(credential, now)
	case !anonymousCredential.MatchString(credential):
		return visitor{}, refusal{http.StatusUnauthorized, "send a credential as `Authorization: Bearer CREDENTIAL`"}
	case !a.Anonymous:
		return visitor{}, refusal{http.StatusUnauthorized, "this chat is only for the site's own users"}
	}
	id := digest("credential", credential)
	return visitor{id: anonymousPrefix + id, name: "Visitor " + strings.ToUpper(id[:4])}, nil
}

// signedIdentity reads a JSON Web Token. It checks HS256 whatever the token's header claims, so no header can weaken it.
func (a *adapter) signedIdentity(token string, now time.Time) (visitor, error) {
	refuse := func(why string) (visitor, error) {
		return visitor{}, refusal{http.StatusUnauthorized, "the identity " + why}
	}
	parts := strings.Split(token, ".")
	if a.IdentitySecret == "" {
		return refuse("can't be checked, since the account has no identity_secret")
	} else if len(parts) != 3 {
		return refuse("is not a JSON Web Token")
	}
	mac := hmac.New(sha256.New, []byte(a.IdentitySecret))
	mac.Write([]byte(parts[0] + "." + parts[1]))
	if !hmac.Equal([]byte(strings.TrimRight(parts[2], "=")), []byte(base64.RawURLEncoding.EncodeToString(mac.Sum(nil)))) {
		return refuse("is not signed with HS256 and the account's identity_secret")
	}

	var claims struct {
		Subject   schemas.ID `json:"sub"`
		Name      string     `json:"name"`
		Expires   float64    `json:"exp"`
		NotBefore float64    `json:"nbf"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err == nil {
		err = json.Unmarshal(payload, &claims)
	}
	const clockSkew = 60
	id, seconds := userPrefix+string(claims.Subject), float64(now.Unix())
	switch {
	case err != nil || !isVisitorID(id) || claims.Expires == 0:
		return refuse("needs the claims sub, of at most 200 bytes, and exp")
	case seconds > claims.Expires+clockSkew:
		return refuse("has expired")
	case seconds < claims.NotBefore-clockSkew:
		return refuse("is not valid yet")
	}
	return visitor{id: id, name: claims.Name}, nil
}
