package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/version"
	"github.com/chatweir/chatweir/schemas"
)

func (c *Console) serveOp(w http.ResponseWriter, r *http.Request, who caller) error {
	op, ok := ops.Find(r.PathValue("op"))
	if !ok {
		return refuse(http.StatusNotFound, "there is no op %q; /api/v1/openapi.json lists them", r.PathValue("op"))
	}
	if who.role == person && !slices.Contains(peoplesOps, op.Name) {
		return who.forbidden(op.Name)
	}
	request, err := readOpRequest(w, r, op)
	switch {
	case err != nil:
		return err
	case op.Changes && !request.DryRun && who.role == readOnly:
		return who.forbidden(op.Name)
	case op.Changes && who.role == person && len(request.IDs) == 0:
		return refuse(http.StatusForbidden, "a person's token must name the sessions that it changes, in ids")
	}
	request.Actor = who.actor()
	if op.Name == ops.SessionsReply && (who.role == person || request.Author == "") {
		request.Author = cmp.Or(who.name, string(who.role))
	}
	page, err := c.API.Do(r.Context(), op.Name, request)
	if err != nil {
		return err
	}
	return writeJSON(w, page)
}

// readOpRequest reads a request from the body of a POST, or from the query of a GET.
func readOpRequest(w http.ResponseWriter, r *http.Request, op ops.Op) (request schemas.OpRequest, err error) {
	var data []byte
	switch {
	case r.Method != http.MethodPost && op.Changes:
		w.Header().Set("Allow", http.MethodPost)
		err = refuse(http.StatusMethodNotAllowed, "%s changes things, so it takes POST", op.Name)
	case r.Method != http.MethodPost:
		data, err = queryAsJSON(r.URL.RawQuery)
	case r.URL.RawQuery != "":
		err = refuse(http.StatusBadRequest, "a POST takes its request as JSON in the body, not in the URL")
	default:
		data, err = readBody(w, r)
	}
	if err != nil {
		return request, err
	}
	return op.Decode(data)
}

var requestKinds = kindsOf[schemas.OpRequest]()

// queryAsJSON rewrites the op request in a URL, in which a list is a repeated parameter.
func queryAsJSON(query string) ([]byte, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the query is unreadable: %v", err)
	}
	fields := map[string]json.RawMessage{}
	for name, values := range parameters {
		switch kind, known := requestKinds[name]; {
		case !known:
			return nil, refuse(http.StatusBadRequest, "there is no parameter %q", name)
		case kind == reflect.Slice:
			fields[name] = codec.Marshal(&values)
		case len(values) > 1:
			return nil, refuse(http.StatusBadRequest, "%s takes one value", name)
		case kind != reflect.String && json.Valid([]byte(values[0])):
			fields[name] = json.RawMessage(values[0])
		default:
			fields[name] = codec.Marshal(&values[0])
		}
	}
	return codec.Marshal(&fields), nil
}

// isIncomplete reports whether an error only says that some partitions' rows are missing.
func isIncomplete(err error) bool {
	_, incomplete := errors.AsType[admin.UnreachableError](err)
	return incomplete
}

// Info describes the node that answers, and the caller.
type Info struct {
	// Role is operator, read_only or person.
	Role role `json:"role"`
	// Name is that of a person.
	Name string `json:"name,omitempty"`
	// People names everyone who has a token of their own, and so can be assigned a session.
	People []string `json:"people"`
	// Tokens is false when the config has none, so that only the one in data_dir/console-token works.
	Tokens    bool   `json:"tokens"`
	Version   string `json:"version"`
	Node      string `json:"node"`
	Namespace string `json:"namespace"`
	// Time is the node's clock.
	Time time.Time `json:"time"`
	// SettledSeconds and MediaSeconds are retention.settled and retention.media, and FileLimit is limits.file in bytes.
	SettledSeconds int64 `json:"settled_seconds"`
	MediaSeconds   int64 `json:"media_seconds"`
	FileLimit      int64 `json:"file_limit"`
	// Accounts is empty for a person.
	Accounts []AccountPolicy `json:"accounts"`
}

// AccountPolicy sums up who may write to an account.
type AccountPolicy struct {
	Channel string `json:"channel"`
	// Account is * for the entry that stands for any account.
	Account        string        `json:"account"`
	DM             config.Policy `json:"dm"`
	Groups         config.Policy `json:"groups"`
	RequireMention bool          `json:"require_mention"`
}

func (c *Console) serveInfo(w http.ResponseWriter, _ *http.Request, who caller) error {
	cfg := c.Config()
	info := Info{
		Role: who.role, Name: who.name, People: append([]string{}, slices.Sorted(maps.Keys(cfg.HTTP.Tokens.People))...),
		Tokens: !cfg.HTTP.Tokens.IsZero(), Version: version.String(), Node: c.Node,
		Namespace: cfg.Namespace, Time: time.Now().UTC(), Accounts: []AccountPolicy{},
		SettledSeconds: int64(cfg.Retention.Settled.Seconds()), MediaSeconds: int64(cfg.Retention.Media.Seconds()), FileLimit: int64(cfg.Limits.File),
	}
	if who.role == person {
		return writeJSON(w, info)
	}
	for _, account := range cfg.Entries("", "") {
		info.Accounts = append(info.Accounts, AccountPolicy{account.Channel, account.Name, account.DM.Policy, account.Groups.Policy, account.Groups.RequireMention})
	}
	return writeJSON(w, info)
}

func (c *Console) serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(c.OpenAPI) // the client has gone
	return nil
}
