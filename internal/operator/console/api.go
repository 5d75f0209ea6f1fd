package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/version"
	"github.com/chatweir/chatweir/schemas"
)

// peoplesOps are all that a token of http.tokens.people may call.
var peoplesOps = []string{ops.SessionsList, ops.SessionsShow, ops.SessionsPause, ops.SessionsResume}

func (c *Console) serveOp(w http.ResponseWriter, r *http.Request, who caller) (err error) {
	op, ok := ops.Find(r.PathValue("op"))
	var request schemas.OpRequest
	switch {
	case !ok:
		return refuse(http.StatusNotFound, "there is no op %q; /api/v1/openapi.json lists them", r.PathValue("op"))
	case r.Method != http.MethodPost && op.Changes:
		w.Header().Set("Allow", http.MethodPost)
		return refuse(http.StatusMethodNotAllowed, "%s changes things, so it takes POST", op.Name)
	case r.Method != http.MethodPost:
		request, err = requestFromQuery(r.URL.RawQuery)
	case r.URL.RawQuery != "":
		return refuse(http.StatusBadRequest, "a POST takes its request as JSON in the body, not in the URL")
	default:
		request, err = readJSON[schemas.OpRequest](w, r)
	}
	switch {
	case err != nil:
		return err
	case op.Changes && !request.DryRun && who.role == readOnly, who.role == person && !slices.Contains(peoplesOps, op.Name):
		return who.forbidden(op.Name)
	case op.Changes && request.IDs != nil && len(request.IDs) == 0:
		return refuse(http.StatusBadRequest, "ids is empty; leave it out to mean every row that matches")
	}
	request.Actor = who.actor()
	page, err := c.API.Do(r.Context(), op.Name, request)
	if err != nil {
		return err
	}
	return writeJSON(w, page)
}

// requestKinds holds the kind of each field of an op request, by its JSON name.
var requestKinds = func() map[string]reflect.Kind {
	kinds := map[string]reflect.Kind{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[schemas.OpRequest]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			kinds[name] = field.Type.Kind()
		}
	}
	return kinds
}()

// requestFromQuery reads an op request from a URL, in which a list is a repeated parameter.
func requestFromQuery(query string) (schemas.OpRequest, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return schemas.OpRequest{}, refuse(http.StatusBadRequest, "the query is unreadable: %v", err)
	}
	fields := map[string]json.RawMessage{}
	for name, values := range parameters {
		switch kind, known := requestKinds[name]; {
		case !known:
			return schemas.OpRequest{}, refuse(http.StatusBadRequest, "there is no parameter %q", name)
		case kind == reflect.Slice:
			fields[name], _ = json.Marshal(values)
		case len(values) > 1:
			return schemas.OpRequest{}, refuse(http.StatusBadRequest, "%s takes one value", name)
		case kind != reflect.String && json.Valid([]byte(values[0])):
			fields[name] = json.RawMessage(values[0])
		default:
			fields[name], _ = json.Marshal(values[0])
		}
	}
	data, err := json.Marshal(fields)
	if err != nil {
		return schemas.OpRequest{}, err
	}
	return decodeJSON[schemas.OpRequest](data)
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
	Time     time.Time       `json:"time"`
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
	}
	if who.role == person {
		return writeJSON(w, info)
	}
	for channel, accounts := range cfg.Channels {
		for name, account := range accounts {
			info.Accounts = append(info.Accounts, AccountPolicy{channel, name, account.DM.Policy, account.Groups.Policy, account.Groups.RequireMention})
		}
	}
	slices.SortFunc(info.Accounts, func(a, b AccountPolicy) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Account, b.Account))
	})
	return writeJSON(w, info)
}

func (c *Console) serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(c.OpenAPI) // the client has gone
	return nil
}
