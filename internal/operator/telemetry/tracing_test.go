package telemetry_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/propagation"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

const (
	overNATS = "agents: {helper: {type: nats}}\nchannels: {shop: {main: {dm: {policy: open}}}}\n"
	// Its span id repeats the end of its trace id, as a Zipkin root's does.
	callers = "00-0af7651916cd43dd8448eb211c80319c-8448eb211c80319c-01"
)

// collector takes OTLP over HTTP.
type collector struct {
	*httptest.Server
	mu    sync.Mutex
	spans []*otlp.Span
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	c.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collect.ExportTraceServiceRequest
		body := must(io.ReadAll(r.Body))
		if err := proto.Unmarshal(body, &request); err != nil || r.URL.Path != "/v1/traces" || bytes.Contains(body, []byte(secret)) {
			t.Errorf("the collector got %q at %s (%v)", body, r.URL.Path, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, resource := range request.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				c.spans = append(c.spans, scope.Spans...)
			}
		}
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *collector) all() []*otlp.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// tree describes the trace of a traceparent by each span's parent. The span that
// the traceparent names is "caller", unless it was exported. Failed spans end in "!".
func (c *collector) tree(t *testing.T, traceparent string) map[string]string {
	ids := strings.Split(traceparent, "-")
	spans := slices.DeleteFunc(c.all(), func(s *otlp.Span) bool { return fmt.Sprintf("%x", s.TraceId) != ids[1] })
	names, parents := map[string]string{"": "nobody", ids[2]: "caller"}, map[string]string{}
	for _, span := range spans {
		names[fmt.Sprintf("%x", span.SpanId)] = span.Name
	}
	for _, span := range spans {
		name := span.Name
		if span.Status.GetCode() == otlp.Status_STATUS_CODE_ERROR {
			name += "!"
		}
		parents[name] += names[fmt.Sprintf("%x", span.ParentSpanId)]
		if took := span.EndTimeUnixNano - span.StartTimeUnixNano; took > 60e9 {
			t.Errorf("%s took %d ns", name, took)
		}
	}
	return parents
}

// answered is the tree of an event that passed every stage and got a reply.
func answered(ofEvent, ofDelivery string) map[string]string {
	parents := map[string]string{"event": ofEvent, "delivery": ofDelivery}
	for _, stage := range strings.Fields("ingest classify preflight resolve authorize assemble record dispatch finalize") {
		parents[stage] = "event"
	}
	return parents
}

// peers are an agent and a connector on NATS. passedOn returns the traceparent
// that both got for the next event, in header and field alike.
func (n *node) peers() (passedOn func() string) {
	agent, connector := must(n.nc.SubscribeSync("chatweir.agent.helper")), must(n.nc.SubscribeSync("chatweir.out.shop.main.send"))
	must(n.nc.RTT())
	return func() string {
		n.t.Helper()
		var seen []string
		for _, peer := range []*nats.Subscription{agent, connector} {
			message := must(peer.NextMsgWithContext(n.ctx))
			var request struct{ Traceparent, To string }
			must(0, json.Unmarshal(message.Data, &request))
			seen = append(seen, message.Header.Get("traceparent"), request.Traceparent)
			answer := `{"text":"` + secret + `"}`
			if request.To == "blocked" {
				answer = `{"status":"rejected","code":"blocked","error":"` + secret + `"}`
			} else if peer == connector {
				answer = `{"status":"sent"}`
			}
			must(0, message.Respond([]byte(answer)))
		}
		if len(slices.Compact(slices.Clone(seen))) != 1 {
			n.t.Errorf("the agent's header and field, and the connector's, are %q", seen)
		}
		return seen[0]
	}
}

func (n *node) expectTree(c *collector, traceparent string, want map[string]string) {
	n.t.Helper()
	wait.UntilSatisfied(n.t, func() string { return cmp.Diff(want, c.tree(n.t, traceparent)) })
}

func TestTraceparentIsPassedOnWithTracingOff(t *testing.T) {
	c := newCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.URL)
	n := serve(t, overNATS)
	passedOn := n.peers()
	for i, tc := range []struct{ name, value, want string }{
		{"traceparent", callers, callers},
		{"Traceparent", callers, callers},
		{"traceparent", "nonsense", ""},
		{"other", callers, ""},
	} {
		n.publish(event(fmt.Sprint(i), ""), nats.Header{tc.name: {tc.value}})
		if got := passedOn(); got != tc.want {
			t.Errorf("%s: %s came out as %q, want %q", tc.name, tc.value, got, tc.want)
		}
	}
	if n.stop(); len(c.all()) > 0 {
		t.Errorf("%d spans were exported with no endpoint in the config", len(c.all()))
	}
}

func TestSpansJoinTheCallersTrace(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	n := serve(t, overNATS+"tracing: {endpoint: "+c.URL+", sample: 0}")
	passedOn := n.peers()
	other := func(digit string) string { return "00-" + strings.Repeat(digit, 32) + "-00000000000000aa-01" }
	for _, header := range []string{"", strings.TrimSuffix(other("1"), "1") + "0", callers} {
		n.publish(event("m"+header, ""), nats.Header{"traceparent": {header}})
		passedOn()
	}
	n.publish(event("m", ""), nats.Header{"traceparent": {other("2")}})
	ctx := propagation.TraceContext{}.Extract(n.ctx, propagation.MapCarrier{"traceparent": other("3")})
	must(0, n.Client().Publish(ctx, "shop", "main", event("blocked", "")))
	passedOn()

	n.expectTree(c, callers, answered("caller", "caller"))
	duplicate := map[string]string{"event": "caller", "ingest": "event", "classify": "event", "preflight": "event", "finalize": "event"}
	n.expectTree(c, other("2"), duplicate)
	rejected := answered("caller", "")
	delete(rejected, "delivery")
	rejected["delivery!"] = "caller"
	n.expectTree(c, other("3"), rejected)
	if n.stop(); len(c.all()) != 2*len(rejected)+len(duplicate) {
		t.Errorf("%d spans were exported: some are of events that are not sampled", len(c.all()))
	}
}

func TestAnEventWithNoTraceGetsItsOwn(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	n := serve(t, overNATS+"tracing: {endpoint: "+c.URL+"}")
	passedOn := n.peers()
	n.publish(event("raw", ""), nil)
	raw := passedOn()
	returned := make(chan error)
	go func() {
		_, err := n.Client().DispatchReply(n.ctx, channel.BuildContext(channel.Facts{Channel: "shop", Account: "main", Event: schemas.Event{
			ID: "prepared", Text: secret, Conversation: schemas.Conversation{Kind: schemas.Group, ID: "g1"},
		}}))
		returned <- err
	}()
	prepared := passedOn()
	if err := <-returned; err != nil || raw == "" || prepared == "" || raw == prepared {
		t.Fatalf("the traceparents are %q and %q (%v)", raw, prepared, err)
	}
	for _, traceparent := range []string{raw, prepared} {
		n.expectTree(c, traceparent, answered("nobody", "event"))
		if !slices.ContainsFunc(c.all(), func(s *otlp.Span) bool {
			return s.Name == "event" && fmt.Sprintf("00-%x-%x-01", s.TraceId, s.SpanId) == traceparent
		}) {
			t.Errorf("the agent was given %s, which is not the event's span", traceparent)
		}
	}
}

func TestARefusingCollectorIsLoggedOnce(t *testing.T) {
	t.Parallel()
	refusals := make(chan struct{}, 9)
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		refusals <- struct{}{}
	}))
	defer refusing.Close()
	n := serve(t, "agents: {helper: {type: echo}}\nchannels: {shop: {main: {}}}\ntracing: {endpoint: "+refusing.URL+"}")
	for range 2 {
		n.run("shop", "main", event("m", ""))
		select {
		case <-refusals:
		case <-n.ctx.Done():
			t.Fatal("no spans were offered")
		}
	}
	if n.stop(); strings.Count(n.log.String(), "spans are lost") != 1 {
		t.Errorf("the log is:\n%s", n.log)
	}
}
