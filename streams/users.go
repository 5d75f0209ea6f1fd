package streams

import (
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/streams/names"
)

// users returns the embedded server's logins: none, so that it is open, unless the config has some.
func users(cfg *config.Config, servicePassword string) []*server.User {
	if len(cfg.NATS.Users) == 0 {
		return nil
	}
	all := []*server.User{{Username: config.ServiceUser, Password: servicePassword}}
	for _, user := range cfg.NATS.Users {
		all = append(all, &server.User{Username: user.Name, Password: user.Password, Permissions: permissions(names.Space(cfg.Namespace), user)})
	}
	return all
}

// permissions returns what a role may reach. An operator may reach everything.
func permissions(space names.Space, user config.User) *server.Permissions {
	publish := []string{} // nil would allow all
	subscribe := []string{"_INBOX_" + user.Name + ".>"}
	var answers *server.ResponsePermission

	switch user.Role {
	case config.RoleOperator:
		return nil
	case config.RoleConnector:
		for _, account := range user.Accounts {
			publish = append(publish, space.Subject("raw", account), space.Subject("upload", account))
			subscribe = append(subscribe, space.Subject("out", account, "*"))
		}
		answers = &server.ResponsePermission{MaxMsgs: 1, Expires: time.Minute}
	case config.RoleSender:
		for _, account := range user.Accounts {
			publish = append(publish, space.Subject("send", account), space.Subject("upload", account))
		}
	case config.RoleAgent:
		for _, agent := range user.Agents {
			subscribe = append(subscribe, space.Subject("agent", agent), space.Subject("ping", agent), space.Subject("cancel", agent))
		}
		answers = &server.ResponsePermission{MaxMsgs: -1, Expires: time.Hour} // a run streams any number of deltas
	case config.RoleHook:
		subscribe = append(subscribe, space.Subject("hook", "*"))
		answers = &server.ResponsePermission{MaxMsgs: 1, Expires: time.Minute}
	case config.RoleDashboard:
		subscribe = append(subscribe, space.Subject("events", ">"))
		for _, api := range []string{"STREAM.INFO.%", "STREAM.MSG.GET.%", "CONSUMER.CREATE.%", "CONSUMER.CREATE.%.>", "CONSUMER.INFO.%.*", "CONSUMER.DELETE.%.*", "CONSUMER.MSG.NEXT.%.*"} {
			publish = append(publish, "$JS.API."+strings.Replace(api, "%", space.EventStream(), 1))
		}
		publish = append(publish, "$JS.ACK."+space.EventStream()+".>")
	}

	// The service's own calls are answered by a standing permission. The server's permission to answer, which
	// `connector check` needs, costs memory for each request and is forgotten at a reload.
	if answers != nil {
		publish = append(publish, space.Subject("answer", "*", "*"))
	}
	return &server.Permissions{Publish: &server.SubjectPermission{Allow: publish}, Subscribe: &server.SubjectPermission{Allow: subscribe}, Response: answers}
}
