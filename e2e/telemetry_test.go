package e2e

import (
	"encoding/hex"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func TestMetricsAndLogs(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOG_FORMAT": "json"})
	tn, failing := d.tenant(t), failingSink(t, 500)
	tn.endpoint(newSink(t).URL)
	dead := tn.endpoint(failing.URL, oneAttempt)
	tn.endpoint(failing.URL, longWait)
	deliveries := tn.publish("a", "1", `"id":"once"`).Deliveries
	tn.publish("a", "1", `"id":"once"`)
	var metrics string
	for _, line := range []string{
		"recapito_events_accepted_total 1", "recapito_deliveries_accepted_total 3", `recapito_attempts_total{outcome="succeeded"} 1`,
		`recapito_attempts_total{outcome="http_status"} 2`, "recapito_publish_to_delivery_seconds_count 1",
		"recapito_backlog 1", "recapito_backlog_overdue_seconds 0", "recapito_endpoints_failing 2", "recapito_dead_letters 1", "recapito_dead_letters_total 1",
	} {
		eventually(t, line, func() bool {
			metrics = tn.call("GET", "/metrics", "").is(200).body
			return strings.Contains(metrics, "\n"+line+"\n")
		})
	}
	require.NotContains(t, metrics, tn.Tenant)
	tn.patch(dead.ID, `"isActive":false`)
	metrics = tn.call("GET", "/metrics", "").is(200).body
	require.Contains(t, metrics, "\nrecapito_endpoints_failing 1\n")
	require.Regexp(t, `\nrecapito_backlog_oldest_age_seconds [\d.]*[1-9]`, metrics, "one waits for its retry")

	names := regexp.MustCompile(`recapito_\w+`).FindAllString(string(must(os.ReadFile("../docs/alerts.yml"))(t)), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		require.Contains(t, metrics, "\n"+name, "the sample alerts use it")
	}

	logged := regexp.MustCompile(`(?m)^.*"msg":"dead letter".*$`)
	eventually(t, "the log line", func() bool { return logged.MatchString(d.Output()) })
	line := gjson.Parse(logged.FindString(d.Output()))
	require.Equal(t, []string{deliveries[1].ID, tn.Tenant}, []string{line.Get("delivery").Str, line.Get("tenant").Str})
}

func TestATraceRunsFromTheCallerToTheAttempt(t *testing.T) {
	t.Parallel()
	const traceID, callerSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	otlp := newSink(t)
	tn := deploy(t, stack.Settings{
		"$OTEL_EXPORTER_OTLP_ENDPOINT": otlp.URL, "$OTEL_BSP_SCHEDULE_DELAY": "50", "$OTEL_TRACES_EXPORTER": " OTLP", "$OTEL_RESOURCE_ATTRIBUTES": "team=hooks, ",
	}).tenant(t)
	tn.endpoint(newSink(t, func(http.ResponseWriter, hit) { panic(http.ErrAbortHandler) }).URL, oneAttempt)
	accepted := decode[wire.Accepted](tn.call("POST", "/webhooks/events", `{"type":"a","data":1}`, "traceparent", "00-"+traceID+"-"+callerSpan+"-01").is(202))

	spans := map[string]*traces.Span{}
	eventually(t, "both spans", func() bool {
		for _, h := range otlp.got() {
			var export collector.ExportTraceServiceRequest
			require.NoError(t, proto.Unmarshal([]byte(h.body), &export))
			require.Contains(t, export.GetResourceSpans()[0].GetResource().String(), "hooks")
			for _, span := range export.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
				spans[span.GetName()] = span
			}
		}
		return len(spans) == 2
	})
	require.Equal(t, callerSpan, hex.EncodeToString(spans["publish"].GetParentSpanId()))
	require.Equal(t, traceID, hex.EncodeToString(spans["attempt"].GetTraceId()))
	require.Equal(t, spans["publish"].GetSpanId(), spans["attempt"].GetParentSpanId())
	require.Contains(t, spans["attempt"].String(), accepted.Deliveries[0].ID)
	require.Regexp(t, `error\.type.*NETWORK`, spans["attempt"].String())
	require.NotContains(t, spans["attempt"].String(), "status_code", "there was no answer")
}
