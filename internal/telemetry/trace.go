package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const traceparent = "traceparent"

// tracer is nil while tracing is off, and then each function here returns at once.
var tracer trace.Tracer

// StartTracing follows the standard OTEL_* variables. Tracing is off unless they name an endpoint or the otlp exporter.
func StartTracing(ctx context.Context) (flush func(), err error) {
	chosen, endpoint := strings.ToLower(variable("OTEL_TRACES_EXPORTER")), variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
	if chosen == "none" || strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") || chosen+endpoint == "" {
		return func() {}, nil
	}
	if chosen != "" && chosen != "otlp" {
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER: %q is not one of otlp none", chosen)
	}
	exporter, err := newExporter(ctx, endpoint)
	if err != nil {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_ENDPOINT: %w", err)
	}
	service, err := describeService(ctx)
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("could not export traces", "error", err) }))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	tracer = provider.Tracer("github.com/recapito-dev/recapito")
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx) // the error handler has it
	}, nil
}

// variable returns the first of names that is set.
func variable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, strings.TrimSpace(os.Getenv(name)))
	}
	return value
}

func newExporter(ctx context.Context, endpoint string) (sdktrace.SpanExporter, error) {
	if endpoint != "" && !strings.Contains(endpoint, "://") {
		slog.Warn("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://, or no trace will arrive")
	}
	// The standard's default is a local collector without TLS, and the library's is one with it.
	var grpcOptions []otlptracegrpc.Option
	var httpOptions []otlptracehttp.Option
	if endpoint+variable("OTEL_EXPORTER_OTLP_TRACES_INSECURE", "OTEL_EXPORTER_OTLP_INSECURE", "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "OTEL_EXPORTER_OTLP_CERTIFICATE") == "" {
		grpcOptions, httpOptions = append(grpcOptions, otlptracegrpc.WithInsecure()), append(httpOptions, otlptracehttp.WithInsecure())
	}
	if strings.EqualFold(variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"), "grpc") {
		return otlptracegrpc.New(ctx, grpcOptions...)
	}
	return otlptracehttp.New(ctx, httpOptions...)
}

func describeService(ctx context.Context) (*resource.Resource, error) {
	// The library reads the variable itself, and refuses a stray comma.
	const attributes = "OTEL_RESOURCE_ATTRIBUTES"
	pairs := slices.DeleteFunc(strings.Split(os.Getenv(attributes), ","), func(pair string) bool { return strings.TrimSpace(pair) == "" })
	if err := os.Setenv(attributes, strings.Join(pairs, ",")); err != nil {
		return nil, err
	}
	return resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "recapito")), resource.WithFromEnv())
}

// ContinueTrace joins the caller's trace.
func ContinueTrace(ctx context.Context, header http.Header) context.Context {
	if tracer == nil {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
}

// TracePublish starts a publish's span, and notes it on the events so that their attempts can join it.
func TracePublish(ctx context.Context, tenant string, events []*webhook.Event) (end func(error)) {
	if tracer == nil {
		return func(error) {}
	}
	ctx, span := tracer.Start(ctx, "publish", trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(
		attribute.String("recapito.tenant", tenant), attribute.String("recapito.event.id", events[0].PublicID()),
		attribute.Int("recapito.events", len(events))))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for _, event := range events {
		event.Trace = carrier[traceparent]
	}
	return func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

// traceAttempt leaves out the URL, whose query may hold a token.
func traceAttempt(ctx context.Context, d *webhook.Delivery, outcome webhook.Outcome) {
	if tracer == nil {
		return
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparent: d.Event.Trace})
	_, span := tracer.Start(ctx, "attempt", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(outcome.StartedAt), trace.WithAttributes(
		attribute.String("recapito.tenant", d.Event.Tenant), attribute.String("recapito.endpoint.id", d.EndpointID),
		attribute.String("recapito.delivery.id", d.ID.String()), attribute.Int("recapito.attempt", d.Attempts+1)))
	errorType := string(outcome.ErrorCode)
	if outcome.StatusCode != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", outcome.StatusCode))
	}
	if outcome.ErrorCode == wire.HTTPStatus { // as the conventions for HTTP have it
		errorType = strconv.Itoa(outcome.StatusCode)
	}
	if errorType != "" {
		span.SetAttributes(attribute.String("error.type", errorType))
		span.SetStatus(codes.Error, string(outcome.ErrorCode))
	}
	span.End(trace.WithTimestamp(outcome.FinishedAt))
}
