package telemetry

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/version"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Tracing exports spans. They are made after the fact, from the times in a
// committed record, so a trace is whole across restarts and takeovers.
type Tracing struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	sample   float64
}

// NewTracing returns an exporter to the configured collector.
func NewTracing(ctx context.Context, settings config.Tracing, node string, log *slog.Logger) (*Tracing, error) {
	endpoint, err := url.Parse(settings.Endpoint)
	if err != nil {
		return nil, err
	}
	endpoint.Path = cmp.Or(strings.TrimSuffix(endpoint.Path, "/"), "/v1/traces")
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(endpoint.String()))
	if err != nil {
		return nil, fmt.Errorf("tracing.endpoint: %w", err)
	}
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(&reporting{SpanExporter: exporter, log: log}, sdk.WithBatchTimeout(time.Second), sdk.WithMaxQueueSize(16384)),
		sdk.WithIDGenerator(ids{}), sdk.WithSampler(sdk.ParentBased(sdk.AlwaysSample())),
		sdk.WithResource(resource.NewSchemaless(
			attribute.String("service.name", "chatweir"), attribute.String("service.version", version.String()), attribute.String("service.instance.id", node))),
	)
	return &Tracing{provider, provider.Tracer("chatweir"), settings.Sample}, nil
}

// reporting logs an outage once, in the service's log. OpenTelemetry would print each failed batch on stderr.
type reporting struct {
	sdk.SpanExporter
	log     *slog.Logger
	failing bool // the batcher exports one batch at a time
}

func (r *reporting) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := r.SpanExporter.ExportSpans(ctx, spans)
	if err != nil && !r.failing {
		r.log.Warn("spans are lost until the collector takes them again", "error", err)
	}
	r.failing = err != nil
	return nil
}

// Close sends the spans that are left, if the collector takes them soon.
func (t *Tracing) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // spans are not worth holding up a stop
}

// Traceparent returns given if that is a W3C trace context, else that of the span in ctx, else "".
func Traceparent(ctx context.Context, given string) string {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{names.TraceHeader: given})
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[names.TraceHeader]
}

// Sample changes ingest so that a share of the events with no trace context get one.
func (t *Tracing) Sample(ingest *step.Unit) {
	ingest.Machine = sampledMachine{ingest.Machine, t}
	prepare := ingest.Commands[ops.Prepare]
	ingest.Commands[ops.Prepare] = func(tx step.Tx, call step.Call) (step.Page, error) { return prepare(sampledTx{tx, t}, call) }
}

type sampledMachine struct {
	step.Machine
	tracing *Tracing
}

func (s sampledMachine) Record(tx step.Tx, r *record.Record) error {
	s.tracing.draw(tx, r)
	return s.Machine.Record(tx, r)
}

// sampledTx catches a prepared event, which is no input record of ingest.
type sampledTx struct {
	step.Tx
	tracing *Tracing
}

func (s sampledTx) Emit(r *record.Record) {
	s.tracing.draw(s.Tx, r)
	s.Tx.Emit(r)
}

func (t *Tracing) draw(tx step.Tx, r *record.Record) {
	if r.Traceparent == "" && tx.Rand().Float64() < t.sample {
		high, low := tx.Rand().Uint64(), tx.Rand().Uint64()|1
		r.Traceparent = fmt.Sprintf("00-%016x%016x-%016x-01", high, low, low^rootMark)
	}
}

// rootMark is the difference between the end of a trace id that chatweir drew and
// its span id, which marks that span as ours to export. It is not 0, since
// Zipkin's and Jaeger's clients give their own roots equal ids; it is even, so the span id is never 0.
const rootMark = 0x6368617477656972

func isOwnRoot(span trace.SpanContext) bool {
	traceID, spanID := span.TraceID(), span.SpanID()
	return binary.BigEndian.Uint64(traceID[8:])^binary.BigEndian.Uint64(spanID[:]) == rootMark
}

// ids gives a root span the ids that its event has carried all along.
type ids struct{}

type rootKey struct{}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	root := ctx.Value(rootKey{}).(trace.SpanContext)
	return root.TraceID(), root.SpanID()
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

// Observe exports an event's spans at its outcome, and a delivery's at its end.
func (t *Tracing) Observe(stage record.Stage, r *record.Record) {
	if r.Traceparent == "" || stage < record.Finalize {
		return
	}
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{names.TraceHeader: r.Traceparent})
	parent := trace.SpanContextFromContext(ctx)
	if !parent.IsSampled() {
		return
	}
	status := schemas.DeliveryStatus(r.Outcome)
	if stage == record.Outbox {
		if status.Ended() && r.Outcome != schemas.EventReplayed && len(r.Deliveries) > 0 {
			failed := status == schemas.Failed || status == schemas.PartialFailed || status == schemas.Unknown
			t.span(ctx, "delivery", r, failed, r.Accepted, r.Passed[stage], attribute.String("chatweir.delivery_id", r.Deliveries[0]), attribute.String("chatweir.code", r.Code))
		}
		return
	}

	if isOwnRoot(parent) {
		ctx = context.WithValue(context.Background(), rootKey{}, parent)
	}
	ctx = t.span(ctx, "event", r, r.Outcome == schemas.EventError, r.Accepted, r.Passed[stage],
		attribute.String("chatweir.agent", r.Agent), attribute.String("chatweir.admission", string(r.Admission)))
	from := r.Accepted
	for each := range record.Finalize + 1 {
		if each <= r.EndedBy || each == record.Finalize {
			_, span := t.tracer.Start(ctx, each.String(), trace.WithTimestamp(time.UnixMicro(from)))
			span.End(trace.WithTimestamp(time.UnixMicro(max(from, r.Passed[each]))))
		}
		from = max(from, r.Passed[each])
	}
}

func (t *Tracing) span(ctx context.Context, name string, r *record.Record, failed bool, from, to int64, more ...attribute.KeyValue) context.Context {
	ctx, span := t.tracer.Start(ctx, name, trace.WithTimestamp(time.UnixMicro(from)), trace.WithAttributes(append(more,
		attribute.String("chatweir.ref", r.Ref), attribute.String("chatweir.channel", r.Channel), attribute.String("chatweir.account", r.Account),
		attribute.String("chatweir.outcome", r.Outcome), attribute.String("chatweir.reason", r.Reason))...))
	if failed {
		span.SetStatus(codes.Error, r.Reason)
	}
	span.End(trace.WithTimestamp(time.UnixMicro(max(from, to))))
	return ctx
}
