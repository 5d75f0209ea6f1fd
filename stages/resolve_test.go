package stages

import (
	"context"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
)

func TestResolveKeepsSendersApart(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontDM("m1", "ana", "of ana"), frontDM("m2", "bo", "of bo"))
	runs := f.runs()
	frontWant(t, "sessions and bodies", []string{runs[0].SessionKey, runs[1].SessionKey, runs[1].Body},
		[]string{"agent:helper:demo:main:direct:ana", "agent:helper:demo:main:direct:bo", "[demo bo Mon 2026-03-09T08:10:00Z] bo: of bo"})
}

func TestResolveFollowsAReload(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontDM("m1", "ana", "hi"))
	f.load(t, frontConfig(frontOpen, "bindings: [{agent: desk, observers: [helper], match: {channel: demo}}]"))
	f.send(frontDM("m2", "ana", "hi"))
	frontWant(t, "agents", []string{f.runs()[0].Agent, f.runs()[1].Agent}, []string{"helper", "desk"})
	frontWant(t, "observers", f.facts(f.last()).Observers, []record.Observer{{Agent: "helper", SessionKey: "agent:helper:demo:main:direct:ana"}})
}

func TestRouteOverrides(t *testing.T) {
	config := frontConfig(frontOpen+", trust_routes: true", "    sales: {}")
	f := startFront(t, config)
	f.send(frontDM("m1", "ana", "hi", `"route":{"agent":"desk","account":"sales","dispatch_session_key":"d","persisted_session_key":"p",
		"parent_session_key":"pa","model_parent_session_key":"mo","main_session_key":"ma","create_if_missing":false,"update_last_route":false}`))
	frontWant(t, "route", f.runs()[0].Route, schemas.Route{
		Agent: "desk", Account: "sales", SessionKey: "agent:desk:demo:main:direct:ana", DispatchSessionKey: "d", PersistedSessionKey: "p",
		ParentSessionKey: "pa", ModelParentSessionKey: "mo", MainSessionKey: "ma", CreateIfMissing: new(false), UpdateLastRoute: new(false),
	})

	for _, tc := range []struct{ partitions, route, cause string }{
		{"1", `"agent":"nobody"`, "route.agent: the config has no such agent"},
		{"1", `"agent":"dispatcher:own"`, "route.agent: the config has no such agent"},
		{"1", `"account":"gone"`, "route.account: the channel demo has no such account"},
		{"1", `"session_key":"agent:desk:demo:sales:direct:bo"`, ""},
		{"2", `"account":"main","session_key":"ticket-7"`, ""},
		{"2", `"account":"sales"`, "route.account: it reaches into another account, which needs partitions: 1"},
		{"2", `"persisted_session_key":"agent:desk:demo:sales:direct:bo"`, "route.persisted_session_key: it reaches into another account, which needs partitions: 1"},
	} {
		f := startFront(t, config+"\npartitions: "+tc.partitions)
		f.send(frontDM("m1", "ana", "hi", `"route":{`+tc.route+`}`))
		if frontWant(t, "cause for "+tc.route, f.last().Error, tc.cause); tc.cause != "" {
			f.wantOutcomes("m1 drop invalid")
			frontWant(t, "quarantined", len(f.failed()), 1)
		}
	}
}

type frontResolver struct{ frontAdapter }

func (frontResolver) Resolve(_ context.Context, e schemas.Event, decided channel.Resolution) (channel.Resolution, error) {
	decided.Route.Agent, decided.Reply.Mode = e.Text, "CHANNEL"
	return decided, nil
}

func TestResolver(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", connector: go"), frontResolver{})
	f.send(frontGroup("m1", "ana", "desk", frontMention, `"conversation":{"thread_id":"t9"}`), frontGroup("m2", "ana", "nobody", frontMention))
	f.wantOutcomes("m1 dispatch", "m2 drop adapter_error")
	run := f.runs()[0]
	frontWant(t, "route", run.Route, schemas.Route{
		Agent: "desk", Account: "main", SessionKey: "agent:desk:demo:main:group:g1:thread:t9", ParentSessionKey: "agent:desk:demo:main:group:g1",
	})
	frontWant(t, "reply", run.Reply, schemas.ReplyPlan{To: "g1", Mode: schemas.ReplyInChannel})
}
