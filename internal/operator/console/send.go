package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/mcptool"
	"github.com/chatweir/chatweir/schemas"
)

// Send is a send request with the account that it goes out on.
type Send struct {
	// Channel and Account name the account. Account alone may be "channel.account". Without
	// them, it is the account of the session's last route, or the only one that there is.
	Channel string `json:"channel,omitempty"`
	Account string `json:"account,omitempty"`
	schemas.SendRequest
}

var sendFields = kindsOf[Send]()

// serveSend passes a send request on as it was written, so that it means the same as over NATS.
func (c *Console) serveSend(w http.ResponseWriter, r *http.Request, who caller) error {
	fields, err := readJSON[map[string]json.RawMessage](w, r)
	if err != nil {
		return err
	}
	// A misspelt not_before would send at once, and a misspelt idempotency_key twice.
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if _, known := sendFields[name]; !known {
			return refuse(http.StatusBadRequest, "a send request has no field %q; it takes %s", name, strings.Join(slices.Sorted(maps.Keys(sendFields)), ", "))
		}
	}
	if len(fields) == 0 {
		return refuse(http.StatusBadRequest, `want a send request, such as {"account":"telegram.main","to":"42","text":"Hello"}`)
	}
	var target struct {
		Channel    string `json:"channel"`
		Account    string `json:"account"`
		SessionKey string `json:"session_key"`
	}
	if codec.Unmarshal(codec.Marshal(&fields), &target) != nil {
		return refuse(http.StatusBadRequest, "channel, account and session_key must be strings")
	}
	target.Channel, target.Account = cmp.Or(target.Channel, r.URL.Query().Get("channel")), cmp.Or(target.Account, r.URL.Query().Get("account"))
	if target.Channel+target.Account == "" && target.SessionKey != "" && who.role != sender {
		session, err := c.findSession(r, ops.SessionsList, target.SessionKey)
		if err != nil {
			return err
		}
		target.Channel, target.Account = session.Channel, session.Account
	}
	channelName, account, err := c.findAccount(who, target.Channel, target.Account)
	if err != nil {
		return err
	}

	delete(fields, "channel")
	delete(fields, "account")
	if key := r.Header.Get("Idempotency-Key"); key != "" && fields["idempotency_key"] == nil {
		fields["idempotency_key"] = codec.Marshal(&key)
	}
	answer := c.API.Send(r.Context(), channelName, account, codec.Marshal(&fields), who.actor())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(statusOfSend(answer))
	return writeJSON(w, answer)
}

// statusOfSend is 200 for a request that the outbox took, whatever then became of it.
func statusOfSend(answer *schemas.SendAnswer) int {
	taken := slices.ContainsFunc(answer.PayloadOutcomes, func(outcome schemas.PayloadOutcome) bool { return outcome.DeliveryID != "" })
	switch {
	case taken || (answer.Status != schemas.Failed && answer.Status != schemas.Unknown):
		return http.StatusOK
	case answer.Reason == "unavailable":
		return http.StatusServiceUnavailable
	case answer.Reason == schemas.ReasonInvalid:
		return http.StatusBadRequest
	}
	return http.StatusUnprocessableEntity
}

// findAccount returns the account that a caller names, if the config has it and the caller may use it.
// What the caller leaves out is filled in when only one account fits.
func (c *Console) findAccount(who caller, channelName, account string) (string, string, error) {
	channelName, account, err := ops.SplitAccount(channelName, account)
	if err != nil {
		return "", "", err
	}
	cfg := c.Config()
	mayUse := who.accounts(cfg)
	if channelName == "" || account == "" {
		fitting := slices.DeleteFunc(cfg.Entries(channelName, account), func(e config.Entry) bool { return !mayUse(e.Channel, e.Name) })
		if len(fitting) != 1 || fitting[0].Name == config.AnyAccount {
			return "", "", refuse(http.StatusBadRequest, "account: want one of the config's accounts, as CHANNEL.ACCOUNT")
		}
		channelName, account = fitting[0].Channel, fitting[0].Name
	}
	if !mayUse(channelName, account) {
		return "", "", refuse(http.StatusForbidden, "this token's accounts don't include %s.%s", channelName, account)
	}
	if !config.ValidName(account) || cfg.Account(channelName, account) == nil {
		return "", "", refuse(http.StatusBadRequest, "the config has no account %s.%s", channelName, account)
	}
	return channelName, account, nil
}

// accounts returns the test of whether a caller may use an account.
func (c caller) accounts(cfg *config.Config) func(channel, account string) bool {
	return func(channelName, account string) bool {
		return c.role != sender || cfg.HTTP.Tokens.Senders[c.name].Covers(channelName, account)
	}
}

// serveMCP takes a bearer token and no cookie. So no page can use it through a signed-in
// browser, and it needs no check of the name by which an agent knows this node.
func (c *Console) serveMCP(w http.ResponseWriter, r *http.Request) error {
	r.Header.Del("Cookie")
	if http.NewCrossOriginProtection().Check(r) != nil {
		return refuse(http.StatusForbidden, "requests from another origin are refused")
	}
	return c.allow(func(w http.ResponseWriter, r *http.Request, who caller) error {
		cfg := c.Config()
		mcptool.Serve(w, r, c.API, cfg, mcptool.Caller{Actor: who.actor(), MayUse: who.accounts(cfg)})
		return nil
	}, operator, sender)(w, r)
}

// filesOf returns the files of the account that a request's query names.
func (c *Console) filesOf(r *http.Request, who caller) (channel.Files, error) {
	channelName, account, err := c.findAccount(who, r.URL.Query().Get("channel"), r.URL.Query().Get("account"))
	if err != nil {
		return nil, err
	}
	return c.Files.For(channelName, account), nil
}

func (c *Console) serveUpload(w http.ResponseWriter, r *http.Request, who caller) error {
	files, err := c.filesOf(r, who)
	if err != nil {
		return err
	}
	file, err := web.ReceiveFile(w, r, files.Of(r.URL.Query().Get("to"), ""))
	if err != nil {
		return refuse(web.FileStatus(err), "%v", err)
	}
	return writeJSON(w, file)
}

func (c *Console) serveDownload(w http.ResponseWriter, r *http.Request, who caller) error {
	files, err := c.filesOf(r, who)
	if err != nil {
		return err
	}
	if err := web.ServeFile(w, r, files, r.PathValue("id")); err != nil {
		return refuse(web.FileStatus(err), "%v", err)
	}
	return nil
}

// kindsOf returns the kind of each field of a struct, by its JSON name.
func kindsOf[T any]() map[string]reflect.Kind {
	kinds := map[string]reflect.Kind{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			kinds[name] = field.Type.Kind()
		}
	}
	return kinds
}
