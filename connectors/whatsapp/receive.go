package whatsapp

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// maxUnreadable is how much of a signed body that is no webhook is kept for the quarantine.
const maxUnreadable = 64 << 10

// webhook is the body of Meta's call. Its messages and statuses stay as they came, so that each can be stored alone.
type webhook struct {
	Object string  `json:"object"`
	Entry  []entry `json:"entry"`
}

type entry struct {
	ID      schemas.ID `json:"id"`
	Changes []change   `json:"changes"`
}

type change struct {
	Field string `json:"field"`
	Value value  `json:"value"`
}

type value struct {
	Metadata struct {
		DisplayNumber schemas.ID `json:"display_phone_number"`
		PhoneNumberID schemas.ID `json:"phone_number_id"`
	} `json:"metadata"`
	Contacts []contact         `json:"contacts,omitempty"`
	Messages []json.RawMessage `json:"messages,omitempty"`
	Statuses []json.RawMessage `json:"statuses,omitempty"`
}

type contact struct {
	Phone   schemas.ID `json:"wa_id,omitempty"`
	UserID  string     `json:"user_id,omitempty"`
	Profile struct {
		Name     string `json:"name,omitempty"`
		Username string `json:"username,omitempty"`
	} `json:"profile"`
}

// isAboutMessages reports whether a change has messages or statuses. Those of other fields may hold old or echoed ones.
func (c *change) isAboutMessages() bool { return c.Field == "messages" || c.Field == "" }

// numbers holds the accounts that this node serves. Meta has one callback
// URL for all the numbers of an app, so each account passes on what is another's.
type numbers struct {
	// ports holds the [channel.Port] of each *adapter.
	ports sync.Map
}

// find returns the port of a number of the app that has this secret, or nil.
func (n *numbers) find(appSecret, phoneNumberID string) channel.Port {
	for mounted, port := range n.ports.Range {
		if a := mounted.(*adapter); a.PhoneNumberID == phoneNumberID && a.AppSecret == appSecret {
			return port.(channel.Port)
		}
	}
	return nil
}

func (a *adapter) Mount(ctx context.Context, port channel.Port) channel.Mount {
	a.mounted.ports.Store(a, port)
	context.AfterFunc(ctx, func() { a.mounted.ports.Delete(a) })
	return channel.Mount{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Trim(r.URL.Path, "/") != "":
			http.NotFound(w, r)
		case r.Method == http.MethodGet:
			a.verify(w, r)
		case r.Method == http.MethodPost:
			a.take(w, r, port)
		default:
			w.Header().Set("Allow", "GET, POST")
			http.Error(w, "only GET and POST are served here", http.StatusMethodNotAllowed)
		}
	})}
}

// verify answers the call by which Meta checks a new callback URL.
func (a *adapter) verify(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("hub.mode") != "subscribe" || !hmac.Equal([]byte(query.Get("hub.verify_token")), []byte(a.VerifyToken)) {
		http.Error(w, "the verify token is not this account's verify_token", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = io.WriteString(w, query.Get("hub.challenge")) // Meta reports a failed check itself
}

// take answers 200 once all of a webhook is on disk. After anything else Meta calls again, and repeats are dropped as duplicates.
func (a *adapter) take(w http.ResponseWriter, r *http.Request, own channel.Port) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "the body is too large", http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil {
		http.Error(w, "the body did not arrive", http.StatusBadRequest)
		return
	}
	if !a.signed(body, r.Header.Get("X-Hub-Signature-256")) {
		http.Error(w, "the signature is not that of this account's app_secret", http.StatusUnauthorized)
		return
	}
	for phoneNumberID, raws := range split(body) {
		port := own
		if other := a.mounted.find(a.AppSecret, phoneNumberID); other != nil && phoneNumberID != a.PhoneNumberID {
			port = other
		}
		if err := port.Accept(r.Context(), raws...); err != nil {
			a.account.Log.Warn("a webhook was not stored, so Meta will send it again", "error", err)
			http.Error(w, "not stored; send it again", http.StatusServiceUnavailable)
			return
		}
	}
}

func (a *adapter) signed(body []byte, header string) bool {
	digits, named := strings.CutPrefix(strings.ToLower(strings.TrimSpace(header)), "sha256=")
	signature, err := hex.DecodeString(digits)
	mac := hmac.New(sha256.New, []byte(a.AppSecret))
	mac.Write(body)
	return named && err == nil && hmac.Equal(signature, mac.Sum(nil))
}

// split makes a webhook of each message and status, by the id of its phone number. A
// batch can be larger than an event may be, and one bad message must not cost the others.
func split(body []byte) map[string][]channel.Raw {
	var batch webhook
	if web.Unmarshal(body, &batch) != nil {
		return map[string][]channel.Raw{"": {{Data: body[:min(len(body), maxUnreadable)]}}}
	}
	raws := map[string][]channel.Raw{}
	for _, e := range batch.Entry {
		for _, c := range e.Changes {
			if !c.isAboutMessages() {
				continue
			}
			for _, single := range c.Value.singles() {
				data := web.JSON(&webhook{batch.Object, []entry{{e.ID, []change{{"messages", single}}}}})
				id := string(single.Metadata.PhoneNumberID)
				raws[id] = append(raws[id], channel.Raw{Data: data})
			}
		}
	}
	return raws
}

// singles returns a value for each message and each status, with the contact that it is about and no other.
func (v *value) singles() (all []value) {
	about := func(item json.RawMessage) value {
		var who struct {
			From            schemas.ID `json:"from"`
			FromUserID      string     `json:"from_user_id"`
			RecipientID     schemas.ID `json:"recipient_id"`
			RecipientUserID string     `json:"recipient_user_id"`
		}
		_ = web.Unmarshal(item, &who) // Ingest reports an item that is unreadable
		single := value{Metadata: v.Metadata}
		userID, phone := who.FromUserID+who.RecipientUserID, who.From+who.RecipientID
		isTheirs := func(c contact) bool { return (userID != "" && c.UserID == userID) || (phone != "" && c.Phone == phone) }
		if i := slices.IndexFunc(v.Contacts, isTheirs); i >= 0 {
			single.Contacts = v.Contacts[i : i+1]
		} else if len(v.Messages)+len(v.Statuses) == 1 {
			single.Contacts = v.Contacts
		}
		return single
	}
	for _, item := range v.Messages {
		single := about(item)
		single.Messages = []json.RawMessage{item}
		all = append(all, single)
	}
	for _, item := range v.Statuses {
		single := about(item)
		single.Statuses = []json.RawMessage{item}
		all = append(all, single)
	}
	return all
}
